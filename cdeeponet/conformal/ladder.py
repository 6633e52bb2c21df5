"""Calibration scores, sorted once into the thresholds that the rank rule picks from."""

import math
from dataclasses import dataclass

import numpy as np

from cdeeponet.conformal.rank import rank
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

    @classmethod
    def of(cls, scores: Array, units: Array) -> "Ladder":
        """From `(functions, values, cells)` scores, NaN where unobserved."""
        n = int(units.max()) + 1
        rungs = np.full((scores.shape[2], n + 1), np.inf)
        sizes = scores.shape[1] - np.isnan(scores).sum(axis=1)
        size = int(sizes.max())
        if n == len(scores) and np.isin(sizes, (0, size)).all():
            ordered = scores.reshape(-1, len(rungs)).T.copy()
            ordered.sort()
            if size:
                rungs[:, :n] = np.fmin(ordered[:, size - 1 :: size][:, :n], np.inf)
            return cls(rungs, (sizes > 0).sum(axis=0))
        counts = np.zeros(len(rungs), dtype=int)
        for cell in np.flatnonzero(sizes.any(axis=0)):
            found = _weighted_rungs(scores[:, :, cell], sizes[:, cell], units)
            rungs[cell, : len(found)], counts[cell] = found, len(found)
        return cls(rungs, counts)

    def threshold(self, alpha: float) -> Array:
        """`(cells,)`."""
        counts, which = np.unique(self.counts, return_inverse=True)
        ranks = np.array([rank(int(n), alpha) for n in counts])
        return self.rungs[np.arange(len(which)), ranks[which] - 1]


def _weighted_rungs(scores: Array, sizes: Array, units: Array) -> Array:
    """Each unit has mass 1, split evenly over its functions and then over their values.

    Masses are integers over a common denominator, so no rounding can move a rung.
    """
    present = sizes > 0
    members = np.bincount(units[present])
    denominators = (sizes[present] * members[units[present]]).tolist()
    whole, n = math.lcm(*set(denominators)), np.count_nonzero(members)
    masses = np.array(
        [whole // d for d in denominators], dtype=np.int64 if whole * int(n) < 2**63 else object
    )
    values = scores[~np.isnan(scores)]
    order = np.argsort(values)
    owners = np.repeat(np.arange(len(masses)), sizes[present])[order]
    completed, carried = np.empty(len(values), dtype=np.int64), 0
    for part in chunks(len(values), 1):
        running = np.cumsum(masses[owners[part]]) + carried
        completed[part], carried = running // whole, running[-1]
    return values[order[np.searchsorted(completed, np.arange(1, n + 1))]]
