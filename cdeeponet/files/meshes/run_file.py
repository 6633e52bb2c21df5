"""One run, from its mesh file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.matching import Finder, listed
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.mesh import CELLS, NODES, Mesh
from cdeeponet.errors import DataError, FileError
from cdeeponet.files.meshes.formats import MeshFile
from cdeeponet.files.meshes.vtk_objects import arrays_in, as_one_grid, nodes_and_cells
from cdeeponet.paths import reading

WHOLE = "run"
"""The place of VTK's field data, which belongs to no node or cell."""
_BOOKKEEPING = ("TIME", "TimeValue", "CYCLE", "ElementBlockIds", "ispatch", "issurface")


@dataclass(frozen=True)
class Wanted:
    """What to take from each file."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """Empty where only inputs are read."""
    last_only: bool
    """Of several times."""
    kind: dict[str, Any] | None
    """The `Mesh.kind` of a model that exists already."""


@dataclass(frozen=True, eq=False)
class Run:
    mesh: Mesh
    """With the inputs that lie on it."""
    numbers: dict[str, Array]
    """The inputs that belong to the whole run."""
    outputs: Array | None
    """`(points, channels)`, after an axis of any times."""
    fields: tuple[tuple[str, int], ...]
    """The name of each output, and its number of components."""
    times: Array | None


class State:
    """The blocks of a file at one time as one mesh, with its arrays by their keys.

    Of several blocks, it takes those of the largest dimension among those that have the fields.
    """

    def __init__(self, blocks: list[Any], fields: tuple[str, ...], dimension: int | None) -> None:
        if not blocks:
            raise DataError("it holds no mesh")
        arrays = [_arrays_of(block) for block in blocks]
        has = [all(_key_among(own, name) for name in fields) for own in arrays]
        blocks = [block for block, own in zip(blocks, has, strict=True) if own or not any(has)]
        dimensions = [block.GetMaxSpatialDimension() for block in blocks]
        chosen = dimension if dimension in dimensions else max(dimensions)
        blocks = [block for block, own in zip(blocks, dimensions, strict=True) if own == chosen]
        self._grid = as_one_grid(blocks)
        self.arrays = _arrays_of(self._grid) | _of_the_whole(blocks[0])
        """By keys such as "nodes/p", "cells/p" and "run/load"."""

    def nodes_and_cells(self) -> tuple[Array, Cells | None]:
        return nodes_and_cells(self._grid)

    def field(self, name: str, at: str | None = None) -> tuple[str, Array]:
        """Its place and its values. Raises `DataError` if there is none that fits the mesh."""
        key = (at and _key_among(self.arrays, f"{at}/{name}")) or _key_among(self.arrays, name)
        if key is None:
            raise DataError(
                f"it has no field {name!r}, only {listed(_names_of(self.arrays), 30) or 'a mesh'}"
            )
        place, values = key.partition("/")[0], self.arrays[key]
        counts = {NODES: self._grid.GetNumberOfPoints(), CELLS: self._grid.GetNumberOfCells()}
        if len(values) != counts.get(place, len(values)):
            raise DataError(
                f"its field {name!r} has {len(values)} values for {counts[place]} {place}"
            )
        return place, values


@dataclass(frozen=True)
class Overview:
    """What a file holds, for people."""

    mesh: str
    arrays: dict[str, str]
    """The shape and type of each, by the keys of `State.arrays`."""
    times: list[float]

    @property
    def names(self) -> list[str]:
        return _names_of(self.arrays)


def overview_of(path: Path) -> Overview:
    """At its last time. Raises `FileError` if it cannot be read."""
    with reading(path, "a mesh file"):
        file = MeshFile(path)
        try:
            state = State(file.blocks(max(file.times, default=None)), (), None)
            mesh = Mesh(*state.nodes_and_cells())
        except DataError as error:
            raise FileError(f"{path}: {str(error).rstrip('.')}.") from None
    arrays = {key: f"{own.shape} {own.dtype}" for key, own in state.arrays.items()}
    return Overview(mesh.description, arrays, file.times)


def read_run(path: Path, wanted: Wanted) -> Run:
    """Inputs come from its first time. Raises `FileError` or `DataError` with the cause."""
    with reading(path, "a mesh file"):
        file, kind = MeshFile(path), wanted.kind or {}
        all_times: list[Any] = file.times or [None]

        def state(time: float | None, fields: tuple[str, ...]) -> State:
            return State(file.blocks(time), fields, kind.get("dimension"))

        first = state(all_times[0], wanted.outputs or tuple(kind.get("fields", ())))
        nodes, cells = first.nodes_and_cells()
        inputs = {name: first.field(name, kind.get("at")) for name in wanted.inputs}
        times = all_times[-1:] if wanted.last_only else all_times
        if len(times) > 1 and not all(_key_among(first.arrays, own) for own in wanted.outputs):
            times = times[1:]  # a solver may write no results for the start
        at, fields, outputs = kind.get("at", NODES), (), []
        for time in times if wanted.outputs else ():
            later = first if time == all_times[0] else state(time, wanted.outputs)
            if later is not first and not np.array_equal(later.nodes_and_cells()[0], nodes):
                raise DataError("its mesh changes with time, which is not supported")
            at, fields, values = _outputs_in(later, wanted.outputs, kind.get("at"))
            outputs.append(values)
    on_mesh = {name: values for name, (place, values) in inputs.items() if place != WHOLE}
    numbers = {name: values.ravel() for name, (place, values) in inputs.items() if place == WHOLE}
    mesh = Mesh(_with_coordinates(nodes, kind.get("coordinates", 3)), cells, on_mesh, at)
    if len(outputs) < 2:
        return Run(mesh, numbers, outputs[0] if outputs else None, fields, None)
    return Run(mesh, numbers, np.stack(outputs), fields, np.array(times))


def _outputs_in(state: State, names: tuple[str, ...], at: str | None) -> tuple[str, Any, Array]:
    """Their place, their names and widths, and their values side by side."""
    places = {state.field(name, at)[0] for name in names}
    found = [state.field(name, CELLS if CELLS in places else NODES) for name in names]
    places = {place for place, _ in found}
    if WHOLE in places:
        raise DataError("outputs must be fields at the nodes or cells, and no single numbers")
    if len(places) > 1 or (at and places != {at}):
        raise DataError("the outputs must all be at the nodes or all at the cells, in every run")
    widths = tuple((name, own.shape[1]) for name, (_, own) in zip(names, found, strict=True))
    return places.pop(), widths, np.concatenate([values for _, values in found], axis=1)


def _with_coordinates(nodes: Array, count: int) -> Array:
    """VTK has three, even for a model that was made from arrays with two."""
    return nodes if nodes[:, count:].any() else nodes[:, :count]


def _arrays_of(block: Any) -> dict[str, Array]:
    parts = {NODES: block.GetPointData(), CELLS: block.GetCellData()}
    return {
        f"{at}/{name}": own for at, part in parts.items() for name, own in arrays_in(part).items()
    }


def _of_the_whole(block: Any) -> dict[str, Array]:
    arrays = arrays_in(block.GetFieldData())
    return {
        f"{WHOLE}/{name}": own
        for name, own in arrays.items()
        if name not in _BOOKKEEPING and own.dtype != np.int8  # which VTK uses for text
    }


def _names_of(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(key.partition("/")[2] for key in keys))


def _key_among(arrays: dict[str, Array], name: str) -> str | None:
    """In any letter case. Without a place in front, the nodes come before the cells."""
    finder = Finder(arrays)
    keys = (name, *(f"{place}/{name}" for place in (NODES, CELLS, WHOLE)))
    return next(filter(None, map(finder.get, keys)), None)
