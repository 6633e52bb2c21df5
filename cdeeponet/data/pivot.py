"""From a row for each run and point to an array for each run."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.errors import DataError

_SPARSEST_GRID = 2
"""Runs share a grid, with gaps, if it has at most so many times the points of the fullest run."""


@dataclass(frozen=True, eq=False)
class Pivot:
    """Where the rows of a long table go."""

    rows: Array
    """`(N, *points)`: the row for each run and point, or -1 where there is none."""
    coords: Any
    """As for `OperatorData`: a vector, the axes of a grid, shared points, or each run's own."""

    @classmethod
    def of(cls, owners: Array, points: Array) -> "Pivot":
        """From each row's run, numbered from 0, and its `(rows, d)` coordinates."""
        counts = np.bincount(owners)
        ticks, places = zip(*(_ticks(own, counts.max()) for own in points.T), strict=True)
        sizes, most = tuple(map(len, ticks)), _SPARSEST_GRID * counts.max()
        if prod(sizes) <= most:
            coords = ticks if len(ticks) > 1 else ticks[0]
            return cls(_rows((owners, *places), (len(counts), *sizes)), coords)
        if max(sizes) <= most:
            distinct, place = np.unique(points, axis=0, return_inverse=True)
            if len(distinct) <= most:
                return cls(_rows((owners, place), (len(counts), len(distinct))), distinct)
        return cls.at_own_points(owners, points)

    @classmethod
    def at_own_points(cls, owners: Array, points: Array) -> "Pivot":
        """Each run's points in order, and then padding."""
        counts = np.bincount(owners)
        order, place = np.lexsort([*points.T[::-1], owners]), np.empty(len(owners), dtype=int)
        place[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        pivot = cls(_rows((owners, place), (len(counts), counts.max())), None)
        return replace(pivot, coords=pivot(points))

    @property
    def shared(self) -> bool:
        return isinstance(self.coords, tuple) or self.coords.ndim < 3

    @property
    def first_rows(self) -> Array:
        """One row of each run."""
        flat = self.rows.reshape(len(self.rows), -1)
        return flat[np.arange(len(flat)), (flat >= 0).argmax(axis=1)]

    def __call__(self, values: Array) -> Array:
        """With NaN where a run has no row."""
        found = values.astype(np.float64)[self.rows]
        found[self.rows < 0] = np.nan
        return found

    def take(self, runs: Rows) -> "Pivot":
        return Pivot(self.rows[runs], self.coords if self.shared else self.coords[runs])


def _ticks(values: Array, guess: int) -> tuple[Array, Array]:
    """The distinct values, and each one's place among them. The first few mostly have them all."""
    ticks = np.unique(values[:guess])
    places = np.searchsorted(ticks, values).clip(max=len(ticks) - 1)
    return (
        (ticks, places)
        if np.array_equal(ticks[places], values)
        else np.unique(values, return_inverse=True)
    )


def _rows(places: tuple[Array, ...], shape: tuple[int, ...]) -> Array:
    if prod(shape) > max(2**24, 100 * len(places[0])):
        raise DataError(
            f"One run has {prod(shape[1:])} points and the mean is "
            f"{len(places[0]) / shape[0]:.1f}, which is too uneven to pad. Keep fewer points of "
            "the largest."
        )
    rows = np.full(shape, -1)
    rows[places] = np.arange(len(places[0]))
    return rows
