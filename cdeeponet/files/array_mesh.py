"""The mesh among the arrays of a file: its table of cells, and the nodes that go with it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.cell_tables import WIDTHS, as_table
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.collection import Meshes
from cdeeponet.data.meshes.intake import shape_from
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.errors import DataError
from cdeeponet.files import coordinates
from cdeeponet.files.contents import Contents
from cdeeponet.files.options import Options, as_list

_CELLS = (
    *("cells", "elements", "connectivity", "faces", "triangles", "triang", "tri", "tris"),
    *("quads", "tetrahedra", "tets", "hexahedra"),
)
_NODES = ("coords", "nodes", "points", "vertices", "coordinates")
_GRAPH = ("edge_index", "edges")


@dataclass(frozen=True, eq=False)
class ArrayMesh:
    cells: Array | Cells
    node_arrays: list[Array]
    """One with all coordinates, or one for each."""
    node_keys: tuple[str, ...]
    keys: tuple[str, ...]
    """Of all the file's arrays that describe the mesh."""

    @classmethod
    def find(cls, file: Contents, options: Options) -> "ArrayMesh | None":
        """As the options name it, or by the names of the arrays if their sizes agree."""
        schema = options.schema
        if schema and not schema.mesh_kind:
            return None
        cells: Array | Cells | None
        cell_keys, cells = _cells_in(file, options)
        if cells is None and schema and schema.meshes:
            cells = schema.meshes.cells
        if cells is None:
            return None
        last = int((cells.lists.nodes if isinstance(cells, Cells) else cells).max())
        node_keys, arrays = _nodes_in(file, options)
        fits = bool(arrays) and all({last, last + 1} & set(own.shape) for own in arrays)
        if options.cells and not arrays:
            raise DataError("The cells need their nodes too. Name them with coords= or --coords.")
        if not (fits or options.cells):
            return None
        return cls(cells, arrays, node_keys, (*cell_keys, *node_keys, *file.called(*_GRAPH)))

    @property
    def count(self) -> int:
        """Of the nodes."""
        cells = self.cells
        last = (cells.lists.nodes if isinstance(cells, Cells) else cells).max()
        shape = self.node_arrays[0].shape
        return min((size for size in shape if size >= last), default=max(shape))

    def space(self, runs: int) -> Mesh | Meshes:
        """One mesh, unless the nodes differ between the runs."""
        arrays = [self._by_run(own, runs) for own in self.node_arrays]
        nodes = np.concatenate(np.broadcast_arrays(*arrays), axis=2)
        if len(nodes) == 1 or (runs > 1 and (nodes == nodes[0]).all()):
            return Mesh(nodes[0], self.cells)
        found = shape_from(nodes, self.cells)
        return found if isinstance(found, Mesh) else Meshes(found)

    def _by_run(self, array: Array, runs: int) -> Array:
        """As `(runs or 1, nodes, coordinates)`, whatever the order of its axes."""
        given = array.shape
        # Of two axes as long as the nodes, the first counts the runs.
        array = np.moveaxis(array, np.flatnonzero(np.array(given) == self.count)[-1:], [0])
        if len(self.node_arrays) > 1:
            array = array.reshape(self.count, -1, 1)
        elif array.ndim < 3:
            array = array.reshape(self.count, 1, -1)
        elif array.shape[1] != runs:
            array = array.swapaxes(1, 2)
        if array.ndim != 3 or array.shape[1] not in (1, runs) or array.shape[2] > 3:
            raise DataError(f"Nodes of shape {given} fit neither one mesh nor {runs} runs.")
        return array.swapaxes(0, 1)


def _cells_in(file: Contents, options: Options) -> tuple[tuple[str, ...], Array | None]:
    if (key := options.cells) and not file.called(key) and Path(key).is_file():
        return (), as_table(coordinates.read(key, options.for_files)[0])
    if key:
        return (file.spelled(key),), as_table(file.in_memory(key))
    for key in file.called(*_CELLS):
        if len(file.shape(key)) == 2 and WIDTHS & set(file.shape(key)):
            with suppress(DataError):
                return (key,), as_table(file.in_memory(key))
    return (), None


def _nodes_in(file: Contents, options: Options) -> tuple[tuple[str, ...], list[Array]]:
    keys = as_list(options.coords)
    if keys and not any(map(file.called, keys)) and all(Path(key).is_file() for key in keys):
        return (), [own for key in keys for own in coordinates.read(key, options.for_files)]
    if not keys:
        taken = file.called(*as_list(options.inputs), *as_list(options.outputs))
        axes = [key for key in file.called("x", "y", "z") if key not in taken]
        keys = file.called(*_NODES)[:1] or (axes if len(axes) > 1 else [])
    found = file.keys(keys)
    return found, [file.in_memory(key) for key in found]
