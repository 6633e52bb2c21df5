"""Where other points lie on the calibration grid, and how a band gets there from its nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from cdeeponet.conformal.rule import Ends
from cdeeponet.conformal.scoring import EPSILON
from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.domain import Domain
from cdeeponet.errors import GuaranteeError

_STENCIL = 4
"""Cubic interpolation."""


@dataclass(frozen=True, eq=False)
class Location:
    """Of `(N or 1, P)` points. Scattered nodes count as one axis, with no point between them."""

    axes: tuple[Array, ...]
    """The ascending coordinates of the nodes along each axis."""
    order: Array
    """The number of the grid's point at each node, in the order of those axes."""
    positions: Array
    """`(d, N or 1, P)`: the coordinates, moved onto a node if at one or beyond the last."""
    inside: Array

    @classmethod
    def of(cls, grid: Domain, asked: Domain) -> "Location":
        axes, places = zip(
            *(np.unique(column, return_inverse=True) for column in grid.points[0].T), strict=True
        )
        if prod(map(len, axes)) == grid.size:
            nodes = np.ravel_multi_index(places, tuple(map(len, axes)))
            if len(np.unique(nodes)) == grid.size:
                snapped = [_snapped(axis, asked.points[..., i]) for i, axis in enumerate(axes)]
                positions, inside = map(np.array, zip(*snapped, strict=True))
                return cls(axes, np.argsort(nodes), positions, np.asarray(inside.all(axis=0)))
        return cls._among_scattered(grid, asked)

    @classmethod
    def _among_scattered(cls, grid: Domain, asked: Domain) -> "Location":
        from scipy.spatial import KDTree  # slow to import

        nodes = grid.points[0]
        extent = np.where(np.ptp(nodes, axis=0) > 0, np.ptp(nodes, axis=0), 1.0)
        distances, nearest = KDTree(nodes / extent).query(asked.points / extent)
        if (distances > 1e-6).any():
            raise GuaranteeError(
                "The calibration points form no tensor grid, so the error of going between them "
                "cannot be measured. Ask at those points or some of them, or calibrate on these. "
                f"The farthest is off by {distances.max():.1g} of their extent."
            )
        numbers = np.arange(grid.size)
        return cls((numbers,), numbers, nearest[None], np.ones(nearest.shape, dtype=bool))

    @property
    def between(self) -> Array:
        """Whether each point lies between nodes."""
        return self.inside & np.any([left < right for left, right in self._sides()], axis=0)

    @property
    def on_nodes(self) -> Array:
        return self.inside & ~self.between

    def take(self, rows: Rows) -> "Location":
        if len(self.inside) == 1:
            return self
        return replace(self, positions=self.positions[:, rows], inside=self.inside[rows])

    def all_around(self, flags: Array) -> Array:
        """`(N or 1, P, C)`: whether `(P, C)` flags of the grid hold at all surrounding nodes."""
        around = np.all([flags[corner] for corner, _ in self._corners()], axis=0)
        return around & self.inside[..., None]

    def node_weights(self, counted: Array) -> Array:
        """How much of these `(N or 1, P)` points falls to each point of the grid."""
        return np.sum(
            [
                np.bincount(corner.ravel(), (weight * counted).ravel(), len(self.order))
                for corner, weight in self._corners()
            ],
            axis=0,
        )

    def band(self, on_grid: Ends, center: Array | None) -> Ends:
        """The band at these points. `center` is the model's own, needed only off the nodes.

        Between nodes the band does not trust that centre. It reaches from the interpolated one
        as far as the widest band around, plus the error of interpolating, and holds both centres.
        """
        corners = [corner for corner, _ in self._corners()]
        at_nodes = tuple(_at(end, corners[0]) for end in on_grid)
        if center is None:
            return at_nodes
        middle, lower, upper = on_grid
        below = np.max([_at(middle - lower, corner) for corner in corners], axis=0)
        above = np.max([_at(upper - middle, corner) for corner in corners], axis=0)
        interpolated = self._interpolated(middle)
        margin = self._interpolation_error(middle, corners) + 16 * EPSILON * np.abs(interpolated)
        elsewhere = (
            center,
            np.minimum(interpolated - below - margin, center),
            np.maximum(interpolated + above + margin, center),
        )
        on_nodes = self.on_nodes[..., None]
        return tuple(np.where(on_nodes, *pair) for pair in zip(at_nodes, elsewhere, strict=True))

    def _sides(self) -> list[tuple[Array, Array]]:
        """Along each axis: the nodes before and after each point, which at a node are the same."""
        return [
            (axis.searchsorted(x, "right") - 1, axis.searchsorted(x, "left"))
            for axis, x in zip(self.axes, self.positions, strict=True)
        ]

    def _point(self, nodes: tuple[Array, ...]) -> Array:
        return self.order[np.ravel_multi_index(nodes, tuple(map(len, self.axes)))]

    def _corners(self) -> Iterator[tuple[Array, Array]]:
        """The grid's points around each point, with their weights in linear interpolation."""
        choices = []
        for axis, x, (left, right) in zip(self.axes, self.positions, self._sides(), strict=True):
            share = (x - axis[left]) / np.where(left < right, axis[right] - axis[left], 1)
            choices.append([(left, 1 - share), (right, share)])
        for corner in product(*choices):
            nodes, weights = zip(*corner, strict=True)
            yield self._point(nodes), np.prod(weights, axis=0)

    def _interpolated(self, values: Array) -> Array:
        choices = []
        for axis, x, (left, _) in zip(self.axes, self.positions, self._sides(), strict=True):
            size = min(_STENCIL, len(axis))
            stencil = np.add.outer(np.arange(size), np.clip(left - 1, 0, len(axis) - size))
            choices.append(list(zip(stencil, _lagrange(axis[stencil], x), strict=True)))
        total = np.zeros(())
        for term in product(*choices):
            nodes, weights = zip(*term, strict=True)
            total = total + np.prod(weights, axis=0)[..., None] * _at(values, self._point(nodes))
        return total

    def _interpolation_error(self, values: Array, corners: list[Array]) -> Array:
        """For each axis along which a point is between two nodes: the errors of interpolating
        to both of them with that node left out, added. Their sum is the height of a jump
        between the two, and some ten times the true error where the values are smooth."""
        shaped = values[:, self.order].reshape(len(values), *map(len, self.axes), -1)
        total = np.zeros(())
        for number, (left, right) in enumerate(self._sides()):
            if (left < right).any():
                errors = np.empty_like(values)
                found = _left_out_errors(shaped, self.axes[number], 1 + number)
                errors[:, self.order] = found.reshape(values.shape)
                both = 2 * np.mean([_at(errors, corner) for corner in corners], axis=0)
                total = total + np.where((left < right)[..., None], both, 0)
        return total


def _snapped(axis: Array, x: Array) -> tuple[Array, Array]:
    """Coordinates moved onto a node that they equal in single precision, or onto the nearest end
    if they are outside; and whether they were inside."""
    nearest = ((axis[1:] + axis[:-1]) / 2).searchsorted(x)
    gaps = np.diff(axis, prepend=-np.inf, append=np.inf)
    rounding = 1e-6 * np.ptp(axis) + 2e-7 * np.abs(axis)
    tolerance = np.minimum(rounding, 0.01 * np.minimum(gaps[1:], gaps[:-1]))
    x = np.where(np.abs(x - axis[nearest]) <= tolerance[nearest], axis[nearest], x)
    clipped = np.clip(x, axis[0], axis[-1])
    return clipped, clipped == x


def _lagrange(nodes: Array, x: Array) -> Array:
    """The weight of each of the nodes, along axis 0, in the polynomial through them at x."""
    weights = np.ones(nodes.shape)
    for i, j in product(range(len(nodes)), repeat=2):
        if i != j:
            weights[i] *= (x - nodes[j]) / (nodes[i] - nodes[j])
    return weights


def _left_out_errors(values: Array, nodes: Array, axis: int) -> Array:
    """How far each value is from the polynomial through its neighbours along one axis."""
    own, size = np.arange(len(nodes)), min(_STENCIL, len(nodes) - 1)
    stencil = np.add.outer(np.arange(size), np.clip(own - size // 2, 0, len(nodes) - 1 - size))
    stencil += stencil >= own
    last = np.moveaxis(values, axis, -1)
    weights = _lagrange(nodes[stencil], nodes)
    guess = sum(weight * last[..., part] for weight, part in zip(weights, stencil, strict=True))
    return np.moveaxis(np.abs(last - guess), -1, axis)


def _at(values: Array, points: Array) -> Array:
    """`(N, P, C)` values at `(N or 1, any)` of their points."""
    return values[np.arange(len(values))[:, None], points]
