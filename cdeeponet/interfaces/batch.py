"""Functions as the standardised tensors that networks see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.mesh import Mesh


@dataclass(frozen=True, eq=False)
class MeshPlaces:
    """Which point of which mesh each row of `Points.distinct` is."""

    meshes: Sequence[Mesh]
    """In the data's own units."""
    runs: Array
    """`(U,)` into `meshes`, ascending."""
    points: Array
    """`(U,)` into that mesh's points."""

    def among(self, used: Tensor) -> "MeshPlaces":
        """Those of these rows."""
        rows = used.cpu().numpy()
        return MeshPlaces(self.meshes, self.runs[rows], self.points[rows])

    def __iter__(self) -> Iterator[tuple[Mesh, Array]]:
        """Each mesh that has any rows, with their points, in the order of the rows."""
        runs, starts = np.unique(self.runs, return_index=True)
        for run, points in zip(runs, np.split(self.points, starts[1:]), strict=True):
            yield self.meshes[run], points


@dataclass(frozen=True, eq=False)
class Points:
    """Coordinates without repeats, so that a trunk runs once for each."""

    distinct: Tensor
    """`(U, d)`, or what the model's `encode_points` makes of that."""
    index: Tensor | None = None
    """`(N, P)` into `distinct`, or None when every function has all of them, in order."""
    present: Tensor | None = None
    """`(N, P)`: false where a function's own points are padding; None if there is no padding.
    A network that pools over points should leave the padding out."""
    places: MeshPlaces | None = None
    """Where each function has its own mesh. Only `study` and `encode_points` get them."""

    def among(self, used: Tensor) -> "Points":
        """Just these rows of `distinct`, as if one function had them all."""
        return Points(self.distinct[used], places=self.places and self.places.among(used))

    def spread(self, values: Tensor) -> Tensor:
        """From one row per distinct point, `(U, ...)`, to `(N, P, ...)` or `(1, P, ...)`."""
        if self.index is None:
            return values[None]
        # index_select has a deterministic gradient on the CPU, which indexing does not.
        return values.index_select(0, self.index.flatten()).unflatten(0, self.index.shape)

    def take(self, rows: Tensor | slice, columns: Tensor | slice) -> "Points":
        """Those of some functions, at some of their points."""
        if self.index is None:
            return Points(self.distinct[columns])
        used, index = torch.unique(self.index[rows][:, columns], return_inverse=True)
        present = None if self.present is None else self.present[rows][:, columns]
        return replace(self.among(used), index=index, present=present)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Points":
        """On this device, with coordinates in this precision."""
        index = None if self.index is None else self.index.to(device)
        present = None if self.present is None else self.present.to(device)
        return Points(self.distinct.to(device, dtype), index, present, self.places)


@dataclass(frozen=True, eq=False)
class Batch:
    """N functions with F input values each, at P points, with C channels."""

    inputs: Tensor
    """`(N, F)`, or what the model's `encode` makes of that."""
    shapes: dict[str, tuple[int, ...]]
    """The name and shape of each input, in the order in which they lie side by side in `F`."""
    points: Points
    channels: int
    base: Tensor | None = None
    """`(N, P, C, K)`: if the network corrects another operator, that one's centre and then its
    error features."""
    targets: Tensor | None = None
    """`(N, P, C)`, in training."""
    weights: Tensor | None = None
    """`(N, P, C)`, for masked training data: 0 where unobserved, with mean 1 in each function."""

    def __len__(self) -> int:
        return self.inputs.shape[0]

    @property
    def size(self) -> int:
        """`P`, the number of points of each function."""
        index = self.points.index
        return self.points.distinct.shape[0] if index is None else index.shape[1]

    @property
    def tensors(self) -> list[Tensor]:
        """Every tensor that it holds, in a fixed order."""
        points = self.points.distinct, self.points.index, self.points.present
        found = self.inputs, *points, self.base, self.targets, self.weights
        return [tensor for tensor in found if tensor is not None]

    def take(self, rows: Tensor | slice, columns: Tensor | slice = slice(None)) -> "Batch":
        """Some functions at some of their points."""
        values = self._changed(lambda own: _cut(own, rows, columns))
        points = self.points.take(rows, columns)
        return Batch(self.inputs[rows], self.shapes, points, self.channels, *values)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Batch":
        """On this device, and in this precision."""
        values = self._changed(lambda own: own.to(device, dtype))
        inputs, points = self.inputs.to(device, dtype), self.points.to(device, dtype)
        return Batch(inputs, self.shapes, points, self.channels, *values)

    def means(self, losses: Tensor) -> Tensor:
        """For each function, the mean of `(N, P, C)` losses over its observed values."""
        return (losses if self.weights is None else losses * self.weights).mean((1, 2))

    def map_values(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """With `change` applied to each of `base`, `targets` and `weights` that it has."""
        return Batch(self.inputs, self.shapes, self.points, self.channels, *self._changed(change))

    def _changed(self, change: Callable[[Tensor], Tensor]) -> list[Tensor | None]:
        held = self.base, self.targets, self.weights
        return [None if values is None else change(values) for values in held]


def _cut(values: Tensor, rows: Tensor | slice, columns: Tensor | slice) -> Tensor:
    if isinstance(rows, slice) or isinstance(columns, slice):
        return values[rows][:, columns]
    return values[rows[:, None], columns]  # without a copy of the whole rows
