"""Nodes, cells and fields as a user passes them, in the forms that the rest takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.data.meshes.cell_tables import cells_from
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.collection import Meshes
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.errors import DataError

NO_PARAMETERS = "no parameters"
"""The name of an input of zeros, which stands in where a run's mesh is all its input."""

Shape = Mesh | Sequence[Mesh]


def times_and_space(coords: Any) -> tuple[Any, Any]:
    """From `(times, nodes)`. The times are None for any other `coords`."""
    if isinstance(coords, tuple) and len(coords) == 2 and not isinstance(coords[0], Mesh):
        times, space = coords
        is_vector = not is_ragged(times) and np.ndim(times) == 1
        if is_vector and (holds_meshes(space) or is_ragged(space) or np.ndim(space) > 1):
            return coords
    return None, coords


def holds_meshes(coords: Any) -> bool:
    is_list = isinstance(coords, list | tuple) and len(coords) > 0 and isinstance(coords[0], Mesh)
    return is_list or isinstance(coords, Mesh | Meshes)


def is_list_of_arrays(values: Any) -> bool:
    is_objects = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
    if not (isinstance(values, list) or is_objects) or not len(values):
        return False
    return hasattr(values[0], "__len__") and not isinstance(values[0], str | bytes | Mapping)


def is_ragged(values: Any) -> bool:
    """Whether it is a list of arrays that differ in length."""
    return is_list_of_arrays(values) and len({np.shape(own) for own in values}) > 1


def shape_from(space: Any, cells: Any) -> Shape:
    """One mesh, or one for each run, from nodes and any cells."""
    if holds_meshes(space):
        if cells is not None:
            raise DataError("coords holds meshes, which have their cells. Leave out cells=.")
        return space
    if space is None:
        raise DataError("cells= needs the nodes as coords.")
    if not is_ragged(space) and np.ndim(space) < 3:
        return Mesh(_points_first(space), cells)
    nodes = [_without_padding(_points_first(own)) for own in space]
    if not _is_for_each_run(cells):
        cells = [None if cells is None else cells_from(cells, nodes[0])] * len(nodes)
    if len(cells) != len(nodes):
        raise DataError(f"There are {len(nodes)} arrays of nodes, but {len(cells)} of cells.")
    return [_mesh_of_run(row, *own) for row, own in enumerate(zip(nodes, cells, strict=True))]


def apart_from_fields(inputs: Any, meshes: Sequence[Mesh]) -> tuple[Any, dict[str, Any]]:
    """The parameters, and those inputs that have a value for each node or cell of each run."""
    named = inputs if isinstance(inputs, Mapping) else {"inputs": inputs}
    fields = {str(key): own for key, own in named.items() if _is_field(own, meshes)}
    if not fields:
        return inputs, fields
    return {key: own for key, own in named.items() if str(key) not in fields}, fields


def with_fields(meshes: Sequence[Mesh], fields: Mapping[str, Any], at: str) -> Meshes:
    """Each with its row of these fields beside its own, and with its outputs there."""
    if isinstance(meshes, Meshes) and not fields and meshes[0].at == at:
        return meshes
    if wrong := [name for name, own in fields.items() if len(own) != len(meshes)]:
        raise DataError(f"{wrong[0]} needs an array for each of the {len(meshes)} meshes.")
    return Meshes(
        [
            mesh.with_fields(mesh.fields | {name: own[row] for name, own in fields.items()}, at)
            for row, mesh in enumerate(meshes)
        ]
    )


def or_no_parameters(inputs: Any, runs: int) -> Any:
    is_empty = inputs is None or (isinstance(inputs, Mapping) and not inputs)
    return {NO_PARAMETERS: np.zeros(runs)} if is_empty else inputs


def _is_for_each_run(cells: Any) -> bool:
    if cells is None or isinstance(cells, Cells):
        return False
    is_list_of_cells = isinstance(cells, list) and any(isinstance(own, Cells) for own in cells)
    return is_list_of_cells or is_ragged(cells) or np.ndim(cells) > 2


def _mesh_of_run(row: int, nodes: Array, cells: Any) -> Mesh:
    try:
        return Mesh(nodes, cells)
    except DataError as error:
        raise DataError(f"Mesh {row}: {error}") from None


def _points_first(nodes: Any) -> Array:
    array = as_array(nodes, "nodes")
    return array.T if array.ndim == 2 and len(array) <= 3 < array.shape[1] else array


def _without_padding(nodes: Array) -> Array:
    real = np.flatnonzero(~np.isnan(nodes).reshape(len(nodes), -1).all(axis=1))
    return nodes[: real[-1] + 1] if len(real) else nodes


def _is_field(values: Any, meshes: Sequence[Mesh]) -> bool:
    """Arrays of different lengths can be nothing else."""
    if is_ragged(values):
        return True
    if not (is_list_of_arrays(values) or getattr(values, "ndim", 0) > 1):
        return False
    length = np.shape(values)[1]
    return not hasattr(values, "columns") and all(
        length in (len(mesh.nodes), len(mesh.cells or ())) for mesh in meshes
    )
