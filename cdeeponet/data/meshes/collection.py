"""The meshes of runs that each have their own."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.ids import Ids
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.meshes.summary import Summary
from cdeeponet.errors import DataError


class Meshes(Sequence[Mesh]):
    """A mesh for each run. It is the `coords` of such data, and a list of `Mesh` does as well.

    As an array it is `(N, P, d)`, with NaN after each run's last point.
    """

    def __init__(self, meshes: Sequence[Mesh], on_disk: bool = False) -> None:
        if not len(meshes):
            raise DataError("There are no meshes.")
        self._source, self._rows, self.on_disk = meshes, np.arange(len(meshes)), on_disk
        first, summaries, same_cells = meshes[0], [], True
        for row, mesh in enumerate(meshes):
            if problem := mesh.unlike(first):
                raise DataError(f"Mesh {row} {problem}.")
            if not mesh.measure.any():
                raise DataError(f"Mesh {row} has no {mesh.measure_name}: its cells are flat.")
            summaries.append(Summary.of(mesh))
            same_cells = same_cells and mesh.has_cells_of(first)
        self.summary = Summary(*map(np.stack, zip(*summaries, strict=True)))
        self.size = int(self.summary.points.max())
        """`P`, to which arrays are padded. A part keeps that of the whole."""
        self.shared_cells: Cells | None = first.cells if same_cells else None
        """If only the nodes move, in the whole data set: the cells that all runs have."""
        self.ids: Ids | None = None
        """What the runs are called, if they came from files."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> Any:
        """One mesh for a number, and `Meshes` for a slice, indices or a boolean mask."""
        if isinstance(rows, int | np.integer):
            return self._source[int(self._rows[rows])]
        return self.take(rows)

    def __iter__(self) -> Iterator[Mesh]:
        return (self._source[row] for row in self._rows.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(padded((mesh.points for mesh in self), self.size), dtype)

    @property
    def shape(self) -> tuple[int, int, int]:
        """As an array."""
        return len(self), self.size, self.summary.low.shape[1]

    def take(self, rows: Rows) -> "Meshes":
        """Those of some runs, without reading any."""
        part = copy.copy(self)
        part._rows, part.ids = self._rows[rows], self.ids and self.ids.take(rows)
        part.summary = Summary(*(column[rows] for column in self.summary))
        return part

    def loaded(self) -> "Meshes":
        """In memory, and with no hold on any others."""
        part = copy.copy(self)
        part._source, part._rows, part.on_disk = list(self), np.arange(len(self)), False
        return part

    def __repr__(self) -> str:
        counts = self.summary.points
        return f"Meshes({len(self)} runs, {counts.min():,} to {counts.max():,} {self[0].at})"


def padded(arrays: Iterable[Array], size: int, axis: int = 0, fill: Any = np.nan) -> Array:
    """Stacked, with this axis of each lengthened to `size`."""
    arrays = list(arrays)
    shape = list(arrays[0].shape)
    shape[axis] = size
    kind = (
        bool if isinstance(fill, bool) else np.result_type(np.float32, *{a.dtype for a in arrays})
    )
    found = np.full((len(arrays), *shape), fill, kind)
    for row, array in zip(found, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return found
