"""Calibration scores, sorted once into the thresholds that the rank rule picks from."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.conformal.ordering import in_order
from cdeeponet.conformal.rank import exact, rank
from cdeeponet.data.arrays import Array, chunks
from cdeeponet.data.stored import Values, blocks_of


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
    def of(cls, scores: Values, units: Array, resolution: int = 1) -> "Ladder":
        """From `(functions, values, cells)` scores, NaN where unobserved.

        A `resolution` of r gives r rungs for each unit, at k = 1/r, 2/r and so on.
        """
        scores = np.asarray(scores) if scores.shape[1] == 1 else scores  # each becomes a rung
        n, sizes = len(np.unique(units)), _sizes(scores)
        rungs = np.full((scores.shape[2], n * resolution + 1), np.inf)
        if n == len(scores) and scores.shape[1] == 1 == resolution:  # all cells in one sort
            np.fmin(scores[:, 0].T, np.inf, out=rungs[:, :-1])
            rungs.sort()
            return cls(rungs, sizes.sum(axis=0), False)
        counts = np.zeros(len(rungs), dtype=int)
        for cell in np.flatnonzero(sizes.any(axis=0)).tolist():
            parts, counts[cell] = _parts(sizes[:, cell], units)
            found = _rungs(scores, cell, sizes[:, cell], parts, int(counts[cell]), resolution)
            rungs[cell, : len(found)] = found
        return cls(rungs, counts, bool(n < len(scores) or sizes.max() > 1))

    @cached_property
    def _distinct_counts(self) -> tuple[Array, Array]:
        return np.unique(self.counts, return_inverse=True)

    def state(self) -> dict[str, Any]:
        return {"rungs": self.rungs, "counts": self.counts, "averaged": self.averaged}

    def ranks(self, alpha: float, delta: float | None) -> Array:
        counts, which = self._distinct_counts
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
        sizes = _sizes(scores)
        for cell in range(cells):
            parts, _ = _parts(sizes[:, cell], units)
            ((values, owners),) = in_order(scores, cell, int(sizes[:, cell].sum()), owners=True)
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


def _sizes(scores: Values) -> Array:
    """`(functions, cells)`: how many scores were observed."""

    def count(block: Array) -> Array:
        missing = np.isnan(block)
        return block.shape[1] - (missing.sum(axis=1) if missing.any() else 0 * missing[:, 0])

    return np.concatenate([count(scores[rows]) for rows in blocks_of(scores)])


def _parts(sizes: Array, units: Array) -> tuple[Array, int]:
    """Into how many parts each function's unit is split for its scores, and the number of units.

    A unit's mass is split evenly over its functions and then over their scores.
    """
    members = np.bincount(units, weights=sizes > 0).astype(int)
    return np.maximum(sizes * members[units], 1), int(np.count_nonzero(members))


def _rungs(scores: Values, cell: int, sizes: Array, parts: Array, n: int, resolution: int) -> Array:
    """The scores at which the running mass reaches each rung, in integers so that no rounding
    can move one."""
    distinct = np.unique(parts[sizes > 0]).tolist()
    whole = math.lcm(*distinct)
    kind = np.int64 if whole * n * resolution < 2**62 else object
    masses = np.array(whole, kind) // parts.astype(kind) * resolution
    needed = np.arange(1, n * resolution + 1).astype(kind) * whole
    found, carried = [], 0
    for values, *owners in in_order(scores, cell, int(sizes.sum()), owners=len(distinct) > 1):
        for block in chunks(len(values), 1) if owners else [slice(None)]:
            running = np.cumsum(masses[owners[0][block]]) if owners else None
            added = len(values) * resolution if running is None else running[-1]
            start, end = np.searchsorted(needed, [carried, carried + added], "right")
            left = needed[start:end] - carried
            places = (left - 1) // resolution if running is None else np.searchsorted(running, left)
            found.append(values[block][places])
            carried += added
    return np.concatenate(found)
