"""The part of the domain in which calibration observed anything, with a margin for chance."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from cdeeponet.conformal.points.sampling import Observations
from cdeeponet.data.arrays import Array

_POINTS_IN_A_CELL, _MOST_SIDES = 20, (256, 64, 24)


@dataclass(frozen=True, eq=False)
class Region:
    box: Array
    """`(2, d)`: the lowest and highest coordinates."""
    holes: Array | None = None
    """For a regular grid of cells over the box: 0, or how many cells deep in a hole, up to 2."""

    @classmethod
    def of(cls, observations: Observations, functions: int, independent: Array) -> "Region":
        """`independent` has one function of each unit. Holes are sought only among own points."""
        region = cls(_box(observations, independent, functions))
        if observations.domain.shared or observations.domain.dimension > len(_MOST_SIDES):
            return region
        return cls(region.box, region._find_holes(observations, independent))

    def holds(self, points: Array, drawn: bool = False) -> Array:
        """Whether each point lies in it. One that was `drawn` may fall on the rim of a hole."""
        inside = ((self.box[0] <= points) & (points <= self.box[1])).all(axis=-1)
        if self.holes is not None:
            # Rounding may have moved a point over the border of its cell.
            nudges = product(*np.outer(1e-6 * np.ptp(self.box, axis=0), [-1, 1]))
            cells = [self._cells(points + nudge, self.holes.shape) for nudge in nudges]
            depth = np.min([self.holes.ravel()[own] for own in cells], axis=0)
            inside &= depth <= (1 if drawn else 0)
        return np.asarray(inside)

    def calibrated_nodes(self, points: Array, counts: Array, units: int) -> Array:
        """`(P, C)`: the nodes of a grid that were observed, or that only chance left out.

        `counts` is the number of units that observed each.
        """
        found, extent = counts > 0, np.where(np.ptp(self.box, 0) > 0, np.ptp(self.box, 0), 1.0)
        for channel in np.flatnonzero(found.any(axis=0) & ~found.all(axis=0)):
            seen, own = found[:, channel].copy(), counts[:, channel]
            if own[seen].min() >= _many(units):
                continue
            from scipy.spatial import KDTree  # slow to import

            nearest = KDTree(points[seen] / extent).query(points[~seen] / extent)[1]
            found[~seen, channel] = (own[seen][nearest] < _many(units)) & self.holds(points[~seen])
        return found

    def _cells(self, points: Array, shape: tuple[int, ...]) -> Array:
        shares = (points - self.box[0]) / np.maximum(self.box[1] - self.box[0], 1e-300)
        places = np.moveaxis(shares.clip(0, 1) * shape, -1, 0).astype(int)
        return np.asarray(np.ravel_multi_index(tuple(places), shape, mode="clip"))

    def _find_holes(self, observations: Observations, independent: Array) -> Array | None:
        """Empty cells, where many units observed around the nearest cell that any did."""
        dimension = observations.domain.dimension
        most_sides = _MOST_SIDES[dimension - 1]
        rows = np.sort(independent[: _POINTS_IN_A_CELL * most_sides**dimension])
        points, owners = observations.points(rows, 2 * _POINTS_IN_A_CELL * most_sides**dimension)
        side = min(int((len(points) / _POINTS_IN_A_CELL) ** (1 / dimension)), most_sides)
        if side < 5:
            return None
        shape, size = (side,) * dimension, side**dimension
        pairs = np.sort(owners * size + self._cells(points, shape))
        counts = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % size, minlength=size)
        if counts.all():
            return None
        from scipy import ndimage  # slow to import

        counts = counts.reshape(shape)
        distance, nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)
        around = ndimage.maximum_filter(counts, size=3)[tuple(nearest)]
        on_purpose = around >= _many(len(rows))
        holes = np.where(on_purpose, distance.clip(max=2), 0).astype(np.int8)
        return holes if holes.any() else None

    def state(self) -> dict[str, Any]:
        return {"box": self.box, "holes": self.holes}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Region":
        return cls(box=state["box"], holes=state["holes"])


def _many(units: int) -> float:
    """Where so many units were observed, chance does not explain a gap next door."""
    return min(12, units / 2)


def _box(observations: Observations, independent: Array, functions: int) -> Array:
    """The extent of the observed points, and beyond it twice the gap between the function that
    reaches farthest and the tenth farthest, or a nearer one among few."""
    found = []
    for rows in observations.blocks(np.arange(functions)):
        flags, points = np.asarray(observations.flags(rows).any(axis=2)), observations.domain.points
        points = points if observations.domain.shared else points[rows[0] : rows[-1] + 1]
        if observations.mask is not None:  # a function's first observed point stands in
            first = np.broadcast_to(points, (len(rows), *points.shape[1:]))
            first = first[np.arange(len(rows)), flags.argmax(axis=1)]
            points = np.where(flags[..., None], points, first[:, None])
        axes = np.moveaxis(points, 2, 0)
        found.append([-axes.min(axis=2).T, axes.max(axis=2).T])
    reaches = np.concatenate(found, axis=1)
    farthest, rank = reaches.max(axis=1), min(10, 2 + len(independent) // 10, len(independent))
    gaps = farthest - np.sort(reaches[:, independent], axis=1)[:, -rank]
    rounding = 1e-6 * farthest.sum(axis=0) + 2e-7 * np.abs(farthest)
    return (farthest + 2 * gaps + rounding) * [[-1], [1]]
