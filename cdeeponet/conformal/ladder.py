"""Calibration scores, sorted once into the thresholds that the rank rule picks from."""

import math
from dataclasses import dataclass

import numpy as np

from cdeeponet.conformal.rank import exact, rank
from cdeeponet.data.arrays import Array, chunks


@dataclass(frozen=True, eq=False)
class Ladder:
    """Rung k of a cell is min{t : Σ F_i(t) ≥ k}, F_i being unit i's share of scores ≤ t.

    A cell is whatever gets a threshold of its own. With one score for each unit, rung k is
    simply the k-th smallest.
    """

    rungs: Array
    """`(cells, n + 1)`, infinite past a cell's count."""
    counts: Array
    """`(cells,)`: the units that were observed in each cell."""
    averaged: bool
    """Whether a unit may have several scores in a cell."""

    @classmethod
    def of(cls, scores: Array, units: Array, resolution: int = 1) -> "Ladder":
        """From `(functions, values, cells)` scores, NaN where unobserved.

        A `resolution` of r gives r rungs for each unit, at k = 1/r, 2/r and so on.
        """
        n = len(np.unique(units))
        rungs = np.full((scores.shape[2], n * resolution + 1), np.inf)
        sizes = scores.shape[1] - np.isnan(scores).sum(axis=1)
        size = int(sizes.max())
        if n == len(scores) and ((sizes == 0) | (sizes == size)).all():
            ordered = scores.reshape(-1, len(rungs)).T.copy()
            ordered.sort()
            needed = -(-np.arange(1, n * resolution + 1) * size // resolution)
            rungs[:, :-1] = np.fmin(ordered[:, needed - 1], np.inf)
            return cls(rungs, (sizes > 0).sum(axis=0), size > 1)
        counts = np.zeros(len(rungs), dtype=int)
        for cell in np.flatnonzero(sizes.any(axis=0)):
            values, owners, parts, counts[cell] = _pooled(scores[:, :, cell], units)
            found = values[_completions(owners, parts, int(counts[cell]), resolution)]
            rungs[cell, : len(found)] = found
        return cls(rungs, counts, True)

    def ranks(self, alpha: float, delta: float | None) -> Array:
        counts, which = np.unique(self.counts, return_inverse=True)
        return np.array([rank(int(n), alpha, delta, self.averaged) for n in counts])[which]

    def threshold(self, alpha: float, delta: float | None = None) -> Array:
        """`(cells,)`."""
        return self.rungs[np.arange(len(self.rungs)), self.ranks(alpha, delta) - 1]


@dataclass(frozen=True, eq=False)
class WeightedLadder:
    """A rung for every score, at the height Σ w_i F_i that it reaches."""

    rungs: Array
    """`(cells, scores + 1)`, ending in infinity."""
    heights: Array
    """`(cells, scores)`."""

    @classmethod
    def of(cls, scores: Array, units: Array, weights: Array) -> "WeightedLadder":
        cells, length = scores.shape[2], scores.shape[0] * scores.shape[1]
        rungs, heights = np.full((cells, length + 1), np.inf), np.zeros((cells, length))
        for cell in range(cells):
            values, owners, parts, _ = _pooled(scores[:, :, cell], units)
            rungs[cell, : len(values)] = values
            heights[cell, : len(values)] = weights[owners] / parts[owners]
        return cls(rungs, np.cumsum(heights, axis=1, dtype=np.longdouble).astype(np.float64))

    def threshold(self, alpha: float, weights: Array) -> Array:
        """`(functions, cells)`: min{t : Σ w_i F_i(t) ≥ (1 - α)(Σ w_i + w)}."""
        # Less the rounding of the sums, so that equal weights give the unweighted rung.
        level = float(1 - exact(alpha)) * (1 - 1e-14)
        found = [
            rungs[np.searchsorted(heights, level * (heights[-1] + weights))]
            for rungs, heights in zip(self.rungs, self.heights, strict=True)
        ]
        return np.stack(found, axis=1)


def _pooled(scores: Array, units: Array) -> tuple[Array, Array, Array, int]:
    """The observed scores in order, and whose each is.

    A unit's mass is split evenly over its functions and then over their scores. Also returns
    into how many parts that is for each function, and the number of units.
    """
    observed = ~np.isnan(scores)
    sizes = observed.sum(axis=1)
    members = np.bincount(units, weights=sizes > 0).astype(int)
    values = scores[observed]
    order = np.argsort(values)
    owners = np.repeat(np.arange(len(sizes)), sizes)[order]
    return (
        values[order],
        owners,
        np.maximum(sizes * members[units], 1),
        int(np.count_nonzero(members)),
    )


def _completions(owners: Array, parts: Array, n: int, resolution: int) -> Array:
    """Where the running mass reaches each rung, in integers so that no rounding can move one."""
    whole = math.lcm(*set(parts.tolist()))
    fits = whole * n * resolution < 2**63
    masses = np.array(
        [whole // p * resolution for p in parts.tolist()], np.int64 if fits else object
    )
    completed, carried = np.empty(len(owners), dtype=np.int64), 0
    for block in chunks(len(owners), 1):
        running = np.cumsum(masses[owners[block]]) + carried
        completed[block], carried = running // whole, running[-1]
    return np.searchsorted(completed, np.arange(1, n * resolution + 1))
