"""One run, from its mesh file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.layout import times_in_words
from cdeeponet.data.meshes.mesh import CELLS, NODES, Mesh
from cdeeponet.errors import DataError, FileError
from cdeeponet.files.meshes.formats import MeshFile
from cdeeponet.files.meshes.state import WHOLE, Field, State, names_of
from cdeeponet.paths import reading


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
class Header:
    """All that is known of a run but its large arrays."""

    form: str
    """Its fields, cells and times in words. All runs must agree in this."""
    widths: tuple[tuple[str, int], ...]
    """The key of each output, and its number of components."""
    components: dict[str, tuple[str, ...]]
    """By key, for the inputs and outputs whose components have names."""
    times: Array | None
    """Of its outputs, if they have several."""
    file_times: list[float]
    numbers: dict[str, Array]
    """Those inputs that belong to the whole run, or are the same all over its mesh."""
    field_data: dict[str, float]
    """Its single numbers, whether or not they are inputs."""
    missing: int
    """How many of its outputs are NaN."""


@dataclass(frozen=True, eq=False)
class Run:
    header: Header
    mesh: Mesh
    """With the inputs that lie on it."""
    outputs: Array
    """`(points, channels)`, after an axis of any times. Empty if none were wanted."""


@dataclass(frozen=True)
class Overview:
    """What a file holds, for people."""

    mesh: str
    arrays: dict[str, str]
    """The shape and type of each, by the keys of `State.fields`."""
    times: list[float]

    @property
    def names(self) -> list[str]:
        return names_of(self.arrays)


def overview_of(path: Path) -> Overview:
    """At its last time. Raises `FileError` if it cannot be read."""
    with reading(path, "a mesh file"):
        file = MeshFile(path)
        try:
            state = State(file.blocks(max(file.times, default=None)), (), None)
            mesh = Mesh(*state.nodes_and_cells())
        except DataError as error:
            raise FileError(f"{path}: {str(error).rstrip('.')}.") from None
    arrays = {key: f"{own.values.shape} {own.values.dtype}" for key, own in state.fields.items()}
    return Overview(mesh.description, arrays, file.times)


def read_run(path: Path, wanted: Wanted) -> Run:
    """Inputs come from its first time. Raises `FileError` or `DataError` with the cause."""
    with reading(path, "a mesh file"):
        file, kind = MeshFile(path), wanted.kind or {}
        needed = wanted.outputs or tuple(kind.get("fields", ()))
        first = State(file.blocks(min(file.times, default=None)), needed, kind.get("dimension"))
        nodes, cells = first.nodes_and_cells()
        inputs = {key: first.field(key, kind.get("at")) for key in wanted.inputs}
        times, states = _outputs_over_time(file, first, nodes, wanted)
    outputs = states[0] if states else {}
    at = next((own.place for own in outputs.values()), kind.get("at", NODES))
    on_mesh = {key: own.values for key, own in inputs.items() if own.place != WHOLE}
    mesh = Mesh(_with_coordinates(nodes, kind.get("coordinates", 3)), cells, on_mesh, at)
    if not mesh.measure.any():
        raise DataError(f"its cells have no {mesh.measure_name}")
    values, fields = _side_by_side(states), inputs | outputs
    numbers = {key: own.values.ravel() for key, own in inputs.items() if own.place == WHOLE}
    numbers |= {key: own[0] for key, own in on_mesh.items() if (own == own[0]).all()}
    only_the_start = bool(wanted.outputs) and file.times == [0]
    header = Header(
        _form_of(list(fields.values()), mesh, times, first.blocks_left_out, only_the_start),
        tuple((key, own.values.shape[1]) for key, own in outputs.items()),
        {key: own.components for key, own in fields.items() if own.components},
        times,
        file.times,
        numbers,
        first.single_numbers(),
        int(np.isnan(values).sum()),
    )
    return Run(header, mesh, values)


def _outputs_over_time(
    file: MeshFile, first: State, nodes: Array, wanted: Wanted
) -> tuple[Array | None, list[dict[str, Field]]]:
    """The times, if there are several, and the outputs at each."""
    if not wanted.outputs:
        return None, []
    kind = wanted.kind or {}
    if len(file.times) < 2:
        return None, [_outputs_in(first, wanted.outputs, kind.get("at"))]
    times, found = file.times[-1:] if wanted.last_only else file.times, []
    if len(times) > 1 and not all(map(first.has, wanted.outputs)):
        times = times[1:]  # a solver may write no results for the start
    for time in times:
        state = State(file.blocks(time), wanted.outputs, kind.get("dimension"))
        found.append(_outputs_in(state, wanted.outputs, kind.get("at")))
        if not np.array_equal(state.nodes_and_cells()[0], nodes):
            raise DataError("its mesh changes with time, which is not supported")
    return np.array(times) if len(times) > 1 else None, found


def _outputs_in(state: State, keys: tuple[str, ...], at: str | None) -> dict[str, Field]:
    at_cells = any(state.field(key, at).place == CELLS for key in keys)
    found = {key: state.field(key, CELLS if at_cells else NODES) for key in keys}
    places = {own.place for own in found.values()}
    if WHOLE in places:
        raise DataError("outputs must be fields at the nodes or cells, and no single numbers")
    if len(places) > 1 or (at and places != {at}):
        raise DataError("the outputs must all be at the nodes or all at the cells, in every run")
    return found


def _side_by_side(states: list[dict[str, Field]]) -> Array:
    if not states:
        return np.empty(0)
    values = np.array([np.hstack([own.values for own in state.values()]) for state in states])
    if np.isinf(values).any() or np.isnan(values).all():
        raise DataError("its outputs are not finite")
    return values if len(states) > 1 else values[0]


def _form_of(
    fields: list[Field], mesh: Mesh, times: Array | None, blocks_left_out: int, only_the_start: bool
) -> str:
    names = []
    for field in fields:
        count = field.values.size if field.place == WHOLE else field.values.shape[1]
        components = ", ".join(field.components) or f"{count} components"
        names.append(field.name if count == 1 else f"{field.name} of {components}")
    when = "only the time 0" if only_the_start else times_in_words(times)
    if times is not None and np.ptp(np.diff(times)) > 1e-4 * np.ptp(times):
        when += f", with a mean of {times.mean():.5g}"
    blocks = f" in all blocks but {blocks_left_out}" if blocks_left_out else ""
    cells = f"cells of {mesh.dimension} dimensions"
    return f"{', '.join(names) or 'a mesh'} at the {mesh.at}{blocks}, {cells} and {when}"


def _with_coordinates(nodes: Array, count: int) -> Array:
    """VTK has three, even for a model that was made from arrays with two."""
    return nodes if nodes[:, count:].any() else nodes[:, :count]
