"""Where the outputs are sampled: every form of `coords`, in one layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows, as_array, require_finite
from cdeeponet.errors import DataError

Coords = Array | tuple[Array, ...] | None


@dataclass(frozen=True, eq=False)
class Domain:
    """The points at which outputs are known or wanted. Make one with `Domain.of(coords)`."""

    coords: Coords
    """As the user gave them."""
    points: Array
    """Float64: `(1, P, d)` when shared, `(N, P, d)` when each function has its own."""
    shape: tuple[int, ...]
    """The axes that the points take up in one function's output."""
    axes: tuple[Array, ...] | None = None
    """The axis vectors, when the points form a tensor grid."""
    shared: bool = True

    @classmethod
    def of(cls, coords: Any, unit_grid: tuple[int, ...] = ()) -> "Domain":
        """Read `coords`; None stands for a regular unit grid of shape `unit_grid`."""
        if isinstance(coords, Domain):
            return coords
        if isinstance(coords, tuple) and not coords:
            return replace(cls.of(None), coords=())
        if coords is None:
            axes = tuple(np.linspace(0.0, 1.0, size) for size in unit_grid or (1,))
            return cls(None, _mesh(axes), unit_grid, axes)
        if isinstance(coords, tuple) and np.ndim(coords[0]):
            axes = tuple(_axis(axis, f"coords[{i}]") for i, axis in enumerate(coords))
            if sum(axis.ndim == 2 for axis in axes) > 1:
                raise DataError("coords holds several matrices, but a grid needs its axis vectors.")
            vectors = all(axis.ndim == 1 for axis in axes)
            return cls(axes, _mesh(axes), tuple(map(len, axes)), axes if vectors else None)
        given = as_array(coords, "coords")
        if given.ndim == 3:
            return cls(given, _fill_padding(given), given.shape[1:2], shared=False)
        if given.ndim not in (1, 2):
            raise DataError(
                f"coords has shape {given.shape}, but must be (P,), (P, d), (N, P, d) "
                "or a tuple of axis vectors."
            )
        require_finite(given, "coords")
        points = given.astype(np.float64).reshape(1, len(given), -1)
        line = (points[0, :, 0],) if points.shape[2] == 1 else None
        return cls(given, points, given.shape[:1], line)

    @property
    def size(self) -> int:
        """`P`, the number of points of each function."""
        return prod(self.shape)

    @property
    def dimension(self) -> int:
        """`d`, the number of coordinates of a point."""
        return int(self.points.shape[2])

    @cached_property
    def real(self) -> Array:
        """`(N or 1, P)`: false where a function's own coordinates are padding."""
        if self.shared:
            return np.ones(self.points.shape[:2], dtype=bool)
        return np.asarray(np.isfinite(np.asarray(self.coords)).all(axis=2))

    def take(self, rows: Rows) -> "Domain":
        """That of some of the functions."""
        if self.shared:
            return self
        return replace(self, coords=np.asarray(self.coords)[rows], points=self.points[rows])

    def same_grid(self, other: "Domain") -> bool:
        """Whether both are the same shared points, up to rounding to single precision."""
        if self is other:
            return self.shared
        if not (self.shared and other.shared and self.points.shape == other.points.shape):
            return False
        tolerance = 1e-6 * np.ptp(self.points, axis=1, keepdims=True)
        return bool((np.abs(self.points - other.points) <= tolerance).all())


def _axis(values: Any, name: str) -> Array:
    """A vector, or the `(P, d)` nodes of a mesh."""
    axis = as_array(values, name)
    if axis.ndim not in (1, 2):
        raise DataError(f"{name} has shape {axis.shape}, but an axis of a grid must be a vector.")
    require_finite(axis, name)
    return axis


def _mesh(axes: tuple[Array, ...]) -> Array:
    places = np.meshgrid(*(np.arange(len(axis)) for axis in axes), indexing="ij")
    columns = [axis[own.ravel()] for axis, own in zip(axes, places, strict=True)]
    return np.column_stack(columns).astype(np.float64, copy=False)[None]


def _fill_padding(coords: Array) -> Array:
    """Ragged coordinates may be padded with NaN; each function's first point stands in."""
    real = np.asarray(np.isfinite(coords).all(axis=2))
    first = coords[np.arange(len(coords)), np.argmax(real, axis=1)]
    require_finite(coords, "coords", where=~real[..., None].any(axis=1, keepdims=True))
    return np.where(real[..., None], coords, first[:, None]).astype(np.float64)
