"""A few numbers for each mesh, by which it is recognised and compared with others."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.geometry import keys_of
from cdeeponet.data.meshes.mesh import Mesh


class Summary(NamedTuple):
    """Of one mesh, or with a row for each of several. None depends on the order of the nodes."""

    points: Array
    """How many it has."""
    fingerprint: Array
    """A hash of its points and fields, rounded to single precision."""
    measure: Array
    boundary: Array
    """The length or area of that."""
    low: Array
    high: Array
    """The corners of the box around it."""
    traits: Array
    """Its sizes, and moments of its shape and its fields, for telling unfamiliar ones."""

    @classmethod
    def of(cls, mesh: Mesh) -> "Summary":
        low, high = mesh.nodes.min(axis=0), mesh.nodes.max(axis=0)
        size = float((high - low).max()) or 1.0
        measure, boundary = mesh.measure, mesh.boundary
        fields = [mesh.fields[name] for name in sorted(mesh.fields)]
        points, rim = ((own - (low + high) / 2) / size for own in (mesh.points, boundary.centres))
        rim_share = boundary.sizes.sum() / size ** (mesh.dimension - 1)
        # Shifted away from 0, so that rounding is not taken for variation where a moment vanishes.
        shape = 2 + np.r_[low / size, high / size, rim_share, _moments(points, measure)]
        traits = [np.log([size, len(mesh), measure.sum()]), shape]
        traits += [2 + _moments(rim, boundary.sizes)]
        traits += [_moments_of_field(points, measure, field) for field in fields]
        values = np.column_stack([mesh.points, *fields]).astype(np.float32)
        return cls(
            np.array(len(mesh)),
            keys_of(values.astype(np.float64)).sum(),
            measure.sum(),
            boundary.sizes.sum(),
            low,
            high,
            np.concatenate(traits),
        )


def _moments(points: Array, weights: Array) -> Array:
    """The weighted means of all products of one, two or three coordinates."""
    axes = range(points.shape[1])
    products = [own for degree in (1, 2, 3) for own in combinations_with_replacement(axes, degree)]
    sums = np.array([weights @ points[:, own].prod(axis=1) for own in products])
    return np.asarray(sums / (weights.sum() or 1.0))


def _moments_of_field(points: Array, weights: Array, field: Array) -> Array:
    """The size of each component, and its means with weights that lean along each axis."""
    shares = weights / weights.sum()
    leaning = np.column_stack([np.ones(len(points)), 1 + 2 * points]) * shares[:, None]
    return np.r_[shares @ np.abs(field), (leaning.T @ field).ravel()]
