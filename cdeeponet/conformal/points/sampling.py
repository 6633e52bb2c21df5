"""How many points functions have, and where: to tell whether new ones are sampled alike."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from cdeeponet.conformal.chance import rank_test, thinned
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import LARGE, row_blocks
from cdeeponet.data.domain import Domain
from cdeeponet.data.splitting import fixed_rng
from cdeeponet.data.stored import Values

_FUNCTIONS, _POINTS = 1000, 2**16
_FALSE_REFUSALS = 1e-5
_TOLERANCE, _STANDARD_ERRORS = 0.05, 5
"""How far the share of points on one side of a decile may differ: the sum of both."""
_FOR_ONE_GRID = 0.35
"""The most that it may differ for one grid, however few the calibration functions. A single point
differs by more wherever it lies."""


@dataclass(frozen=True, eq=False)
class Observations:
    """Where some functions have values: under a mask, or else at all points but padding."""

    domain: Domain
    mask: Values | None
    channels: int
    within: Array | None = None
    """`(N or 1, P, C or 1)`: the only values that count."""

    def flags(self, rows: Array) -> Array:
        """`(rows, P, C)`."""
        shape = (len(rows), self.domain.size, self.channels)
        if self.mask is None and self.domain.meshes:
            flags = self.domain.take(rows).real[..., None]
        elif self.mask is None:
            flags = self.domain.real[slice(1) if self.domain.shared else rows, :, None]
        else:
            flags = np.asarray(self.mask[rows]).reshape(shape)
        if self.within is not None:
            flags = flags & (self.within if len(self.within) == 1 else self.within[rows])
        return np.broadcast_to(flags, shape)

    def blocks(self, rows: Array) -> list[Array]:
        return [
            rows[part] for part in row_blocks(len(rows), self.domain.size * self.channels, LARGE)
        ]

    def counts(self, rows: Array) -> Array:
        """The number of values of each function."""
        found = [np.count_nonzero(self.flags(part), axis=(1, 2)) for part in self.blocks(rows)]
        return np.concatenate(found)

    def points(self, rows: Array, most: int = _POINTS) -> tuple[Array, Array]:
        """About `most` random points of these functions, `(any, d)`, and which of `rows` owns
        each. Every function gives as many as any other, if it has them."""
        each, size, rng = -(-most // len(rows)), self.domain.size, fixed_rng("points")
        found, owners = [], []
        for part in self.blocks(np.arange(len(rows))):
            flags = self.flags(rows[part]).any(axis=2)
            if flags.all() and each < size:  # evenly spaced from a random start, which is quick
                starts = rng.integers(size, size=(len(part), 1))
                point = ((starts + np.arange(each) * size // each) % size).ravel()
                owner = np.repeat(np.arange(len(part)), each)
            else:
                chance = each / np.maximum(flags.sum(axis=1, keepdims=True), 1)
                owner, point = np.nonzero(flags & (rng.random(flags.shape, "f4") < chance))
            found.append(self.domain.points[0 if self.domain.shared else rows[part][owner], point])
            owners.append(part[owner])
        return np.concatenate(found), np.concatenate(owners)


@dataclass(frozen=True)
class Difference:
    """How a batch's points differ from the calibration functions', by more than chance."""

    fewer: bool = False
    more: bool = False
    elsewhere: bool = False


@dataclass(frozen=True, eq=False)
class Sampling:
    """Of the calibration functions."""

    fewest: int
    most: int
    """The extremes of the number of values of a function."""
    counts: Array
    """That number for some independent functions, sorted."""
    positions: "Positions | None"

    @classmethod
    def of(cls, observations: Observations, rows: Array, independent: Array) -> "Sampling":
        """Of the functions in `rows`; `independent` has one of each unit, in random order."""
        counts, sample = observations.counts(rows), _sample(independent, observations)
        return cls(
            int(counts.min()),
            int(counts.max()),
            np.sort(observations.counts(sample)),
            None if observations.domain.meshes else Positions.of(observations, sample),
        )

    def compare(self, asked: Observations, independent: Array, unit_size: float) -> Difference:
        """`independent` are the rows to judge, which may still come in units of this size."""
        sample = _sample(independent, asked)
        counts = np.sort(replace(asked, within=None).counts(sample))
        lower, higher = rank_test(
            self.counts, thinned(counts, unit_size), _FALSE_REFUSALS, (0, 0.1, 0.5, 0.9, 1)
        )
        if asked.domain.shared and counts[0] == asked.domain.size * asked.channels:
            # A mask that hides nothing asks for the whole grid. It was not drawn, so a small batch
            # gets no benefit of the doubt.
            asked = replace(asked, mask=None)
            higher |= bool(len(self.counts) and np.median(self.counts) < counts[0])
        worth = max(1.0, len(sample) / unit_size)
        return Difference(
            fewer=lower or bool(counts[len(counts) // 2] < self.fewest),
            more=higher or bool(counts[(len(counts) - 1) // 2] > self.most),
            elsewhere=self.positions is not None and self.positions.differ(asked, sample, worth),
        )

    def state(self) -> dict[str, Any]:
        return {
            "fewest": self.fewest,
            "most": self.most,
            "counts": self.counts,
            "positions": self.positions and self.positions.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Sampling":
        return cls(
            fewest=state["fewest"],
            most=state["most"],
            counts=state["counts"],
            positions=state["positions"] and Positions.restore(state["positions"]),
        )


@dataclass(frozen=True, eq=False)
class Positions:
    """The shares of a function's points that lie below the deciles of all points, along the axes
    and their diagonals. The last share is of its points that no other function has."""

    directions: Array
    """`(d, K)`."""
    deciles: Array
    """`(9, K)`."""
    recurring: Array | None
    """Where the functions draw their own points from a few: those, as sorted numbers."""
    mean: Array
    variance: Array
    """Of each share, over the functions."""
    size: int
    """The number of those functions."""

    @classmethod
    def of(cls, observations: Observations, rows: Array) -> "Positions":
        points, owners = observations.points(rows)
        directions = _directions(np.ptp(points, axis=0))
        projected = points @ directions
        deciles = np.quantile(projected, np.arange(1, 10) / 10, axis=0)
        # Nudged, so that a point on a decile stays below it when it is rounded.
        deciles += 1e-6
        numbers, which, counts = np.unique(
            _as_numbers(projected), return_inverse=True, return_counts=True
        )
        alone = counts[which] == 1
        recurring = None if observations.domain.shared or alone.mean() > 0.5 else numbers
        shares, _ = _shares(projected, deciles, alone & (recurring is not None), owners)
        return cls(
            directions, deciles, recurring, shares.mean(axis=0), shares.var(axis=0), len(shares)
        )

    def differ(self, asked: Observations, rows: Array, worth: float) -> bool:
        """Whether these functions, which are worth so many independent ones, have their points
        elsewhere."""
        same_for_all = asked.domain.shared and asked.mask is None
        points, owners = asked.points(rows[:1] if same_for_all else rows)
        if not len(points):
            return False
        projected = points @ self.directions
        new = np.zeros(len(points), dtype=bool)
        if self.recurring is not None:
            numbers = _as_numbers(projected)
            first, last = (self.recurring.searchsorted(numbers + gap) for gap in (-1e-6, 1e-6))
            new = first == last
        shares, sizes = _shares(projected, self.deciles, new, owners)
        variance = self.variance / self.size
        if not same_for_all:
            if_independent = self.mean * (1 - self.mean) * np.mean(1 / sizes)
            variance += np.max([self.variance, shares.var(axis=0), if_independent], axis=0) / worth
        excess = shares.mean(axis=0) - self.mean
        excess[-1] = max(excess[-1], 0)  # points that calibration had do no harm
        allowed = _TOLERANCE + _STANDARD_ERRORS * np.sqrt(variance)
        if same_for_all:
            allowed = allowed.clip(max=_FOR_ONE_GRID)
        return bool((np.abs(excess) > allowed).any())

    def state(self) -> dict[str, Any]:
        return {
            "directions": self.directions,
            "deciles": self.deciles,
            "recurring": self.recurring,
            "mean": self.mean,
            "variance": self.variance,
            "size": self.size,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Positions":
        return cls(
            directions=state["directions"],
            deciles=state["deciles"],
            recurring=state["recurring"],
            mean=state["mean"],
            variance=state["variance"],
            size=state["size"],
        )


def _sample(rows: Array, observations: Observations) -> Array:
    most = np.clip(2**22 // (observations.domain.size * observations.channels), 30, _FUNCTIONS)
    return np.sort(rows[:most])


def _directions(extents: Array) -> Array:
    """Scaled so that the points span 1 along each axis."""
    axes = np.diag(1 / np.where(extents > 0, extents, 1.0))
    diagonals = [a + sign * b for a, b in combinations(axes[:3], 2) for sign in (1, -1)]
    return np.stack([*axes, *diagonals], axis=1)


def _as_numbers(projected: Array) -> Array:
    """One number for each point, which different points of a grid are unlikely to share."""
    return (projected * np.exp(-np.sqrt(np.arange(projected.shape[1])))).sum(axis=1)


def _shares(projected: Array, deciles: Array, last: Array, owners: Array) -> tuple[Array, Array]:
    """`(functions, 9 K + 1)`, and the number of points of each function."""
    flags = np.column_stack([(projected[:, None] <= deciles).reshape(len(owners), -1), last])
    _, starts, sizes = np.unique(owners, return_index=True, return_counts=True)
    return np.add.reduceat(flags, starts, dtype=np.float64) / sizes[:, None], sizes
