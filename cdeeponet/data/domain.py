"""Where the outputs are sampled: every form of `coords`, in one layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows, as_array, require_finite
from cdeeponet.data.meshes.collection import Meshes, padded
from cdeeponet.data.meshes.intake import holds_meshes, times_and_space
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.errors import DataError

Coords = Array | Mesh | Meshes | tuple[Any, ...] | None

_NUMBERS_FOR_A_NODE = 12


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
    mesh: Mesh | None = None
    """The one that all functions share, if their points are those of a mesh."""
    meshes: Meshes | None = None
    """That of each function, if they have their own. It is then part of the function's input."""
    times: Array | None = None
    """If the outputs are times by the points of a mesh. The time is the first coordinate."""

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
        times, space = times_and_space(coords)
        if holds_meshes(space):
            return cls._on_meshes(None if times is None else _axis(times, "times"), space)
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

    @classmethod
    def _on_meshes(cls, times: Array | None, space: Any) -> "Domain":
        if not isinstance(space, Mesh):
            return _OwnMeshes(space if isinstance(space, Meshes) else Meshes(space), times)
        if times is None:
            return replace(cls.of(space.points), coords=space, mesh=space)
        plain = cls.of((times, space.points))
        return replace(plain, coords=(times, space), mesh=space, times=times)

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

    @property
    def box(self) -> tuple[Array, Array]:
        """The lowest and the highest value of each coordinate."""
        return self.points.min(axis=(0, 1)), self.points.max(axis=(0, 1))

    @property
    def mesh_size(self) -> int:
        """About how many numbers a function's own mesh holds; 0 if it has none."""
        return _NUMBERS_FOR_A_NODE * self.meshes.size if self.meshes else 0

    @property
    def first_mesh(self) -> Mesh | None:
        """The shared mesh, or that of the first function."""
        return self.meshes[0] if self.meshes else self.mesh

    @property
    def measure(self) -> Array | None:
        """`(N or 1, P)`: the length, area or volume that each point stands for, and 0 at padding.
        None unless there are cells."""
        if not ((first := self.first_mesh) and first.dimension):
            return None
        each = padded((mesh.measure for mesh in self.meshes or [first]), self.shape[-1], fill=0.0)
        return np.tile(each, self.size // self.shape[-1])

    def loaded(self) -> "Domain":
        """With any meshes in memory."""
        return self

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


class _OwnMeshes(Domain):
    """Its points are gathered only when they are needed, since the meshes may be on a disk."""

    meshes: Meshes

    def __init__(self, meshes: Meshes, times: Array | None) -> None:
        coords = meshes if times is None else (times, meshes)
        shape = (meshes.size,) if times is None else (len(times), meshes.size)
        vars(self).update(coords=coords, shape=shape, shared=False, meshes=meshes, times=times)

    @cached_property
    def points(self) -> Array:
        points = _fill_padding(np.asarray(self.meshes))
        if self.times is None:
            return points
        return np.concatenate([_mesh((self.times, own)) for own in points])

    @property
    def dimension(self) -> int:
        return self.meshes.shape[2] + (self.times is not None)

    @cached_property
    def real(self) -> Array:
        real = np.arange(self.meshes.size) < self.meshes.summary.points[:, None]
        return np.tile(real, self.size // self.meshes.size)

    @property
    def box(self) -> tuple[Array, Array]:
        low, high = self.meshes.summary.low.min(axis=0), self.meshes.summary.high.max(axis=0)
        if self.times is None:
            return low, high
        return np.r_[self.times.min(), low], np.r_[self.times.max(), high]

    def loaded(self) -> Domain:
        return _OwnMeshes(self.meshes.loaded(), self.times)

    def take(self, rows: Rows) -> Domain:
        return _OwnMeshes(self.meshes.take(rows), self.times)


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
