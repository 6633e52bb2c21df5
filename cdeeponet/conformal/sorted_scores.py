"""Calibration scores, sorted once, so that the threshold for any level is a look-up."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from cdeeponet.conformal.ordering import in_order
from cdeeponet.conformal.rank import Level, exact, required_mass
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import row_blocks
from cdeeponet.data.stored import Values, blocks_of

_DIGITS = 3
"""Of many scores, those are kept that are the threshold for an α of this many digits."""


@dataclass(frozen=True, eq=False)
class SortedScores:
    """The scores of each cell in ascending order, with the mass Σ F_i(t) that each reaches.

    A cell is whatever gets a threshold of its own. F_i(t) is the share of unit i's scores that
    are at most t, times the unit's weight if it has one. Where scores were left out to keep the
    model small, a look-up finds the next larger one, so every threshold is valid.
    """

    values: Array
    """`(cells, kept + 1)`, ending in infinity."""
    masses: Array | None
    """`(cells, kept)`; None where they are 1, 2, 3 and so on."""
    counts: Array
    """`(cells,)`: the units that were observed in each cell."""
    averaged: bool
    """Whether a unit may have several scores in a cell."""
    new_mass: int = 1
    """The units that a new one stands for. It is more than 1 where they were dealt out in sets,
    since a calibration that lacks one of a set lacks them all."""

    @classmethod
    def of(
        cls, scores: Values, units: Array, weights: Array | None = None, resolution: int = 1
    ) -> "SortedScores":
        """From `(functions, values, cells)` scores, NaN where unobserved.

        The scores at which the mass reaches each multiple of 1 / `resolution` are always kept.
        """
        scores = np.asarray(scores) if scores.shape[1] == 1 else scores  # all will be kept
        sizes, each_alone = _sizes(scores), np.bincount(units).max() == 1
        if each_alone and scores.shape[1] == 1 and weights is None:  # all cells in one sort
            values = np.full((scores.shape[2], len(scores) + 1), np.inf)
            np.fmin(scores[:, 0].T, np.inf, out=values[:, :-1])
            values.sort()
            return cls(values, None, sizes.sum(axis=0), False)
        cells = [
            _Cell(scores, cell, sizes[:, cell], units, weights) for cell in range(scores.shape[2])
        ]
        found = [cell.sorted(resolution) for cell in cells]
        longest = max(len(kept) for kept, _ in found)
        values = np.full((len(cells), longest + 1), np.inf)
        masses = np.zeros((len(cells), longest))
        for row, (kept, reached) in enumerate(found):
            values[row, : len(kept)], masses[row, : len(kept)] = kept, reached
        np.maximum.accumulate(masses, axis=1, out=masses)  # so that padding repeats the total
        counts = np.array([cell.count for cell in cells])
        return cls(values, masses, counts, bool(not each_alone or sizes.max() > 1))

    def required(self, alpha: Level, delta: Level | None) -> Array:
        """`(cells,)`: the mass that each threshold must reach."""
        counts, which = self._distinct_counts
        return np.array([float(self._required(int(n), alpha, delta)) for n in counts])[which]

    def _required(self, n: int, alpha: Level, delta: Level | None) -> Fraction:
        if self.new_mass == 1:
            return required_mass(n, alpha, delta, self.averaged)
        if delta is None:
            return (n + self.new_mass) * (1 - exact(alpha))
        sets, rest = divmod(n, self.new_mass)
        return rest + self.new_mass * required_mass(sets, alpha, delta, averaged=True)

    def threshold(self, alpha: Level, delta: Level | None = None) -> Array:
        """`(cells,)`: min{t : Σ F_i(t) ≥ (n + 1)(1 - α)}, or its form for δ."""
        level, found = self._last_threshold[0]
        if level != (alpha, delta):
            found = self.reaching(self.required(alpha, delta)[:, None])[:, 0]
            self._last_threshold[0] = (alpha, delta), found
        return found.copy()

    @cached_property
    def _last_threshold(self) -> list[tuple[Any, Array]]:
        """With its level, which a loop over single functions asks for again and again."""
        return [(None, np.empty(0))]

    def weighted_threshold(self, alpha: Level, weights: Array) -> Array:
        """`(functions, cells)`: min{t : Σ w_i F_i(t) ≥ (1 - α)(Σ w_i + w)}."""
        assert self.masses is not None
        # Less the rounding of the sums, so that equal weights give the unweighted threshold.
        level = float(1 - exact(alpha)) * (1 - 1e-14)
        totals = self.masses.max(axis=1, keepdims=True, initial=0)
        return self.reaching(level * (totals + self.new_mass * weights)).T

    def reaching(self, required: Array) -> Array:
        """The least scores whose masses are at least these, both as `(cells, any)`."""
        if self.masses is None:
            places = np.ceil(required).astype(int).clip(max=self.values.shape[1]) - 1
        else:
            places = np.array(list(map(np.searchsorted, self.masses, required)))
        return np.take_along_axis(self.values, places, axis=1)

    @cached_property
    def _distinct_counts(self) -> tuple[Array, Array]:
        return np.unique(self.counts, return_inverse=True)

    def state(self) -> dict[str, Any]:
        return {
            "values": self.values,
            "masses": self.masses,
            "counts": self.counts,
            "averaged": self.averaged,
            "new_mass": self.new_mass,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "SortedScores":
        return cls(
            values=state["values"],
            masses=state["masses"],
            counts=state["counts"],
            averaged=state["averaged"],
            new_mass=state["new_mass"],
        )


class _Cell:
    """The scores of one cell. A unit's mass is split evenly over its functions, and then over
    their scores.

    Without weights, masses are added as whole numbers. They are exact if a common denominator
    fits, and are otherwise rounded down in about the twelfth digit, which can only widen a band.
    """

    def __init__(
        self, scores: Values, cell: int, sizes: Array, units: Array, weights: Array | None
    ) -> None:
        self.scores, self.cell, self.size = scores, cell, int(sizes.sum())
        members = np.bincount(units, weights=sizes > 0).astype(int)
        self.count = int(np.count_nonzero(members))
        self.sizes, self.weights = sizes, weights
        self.parts = np.maximum(sizes * members[units], 1)

    def sorted(self, resolution: int) -> tuple[Array, Array]:
        """The scores to keep, and their masses."""
        if not self.size:
            return np.empty(0), np.empty(0)
        whole = 2**61 // (self.count * resolution)
        distinct = np.unique(self.parts[self.sizes > 0]).tolist()
        if (common := math.lcm(*distinct)) * self.count < 2**53:
            whole = common
        wanted = self._wanted(whole, resolution)
        if self.weights is None:
            total = float(self.count)
            kept, masses = self._walk(None if len(distinct) == 1 else whole // self.parts, wanted)
            masses = masses / whole
        else:
            each = (self.weights / self.parts).astype(np.longdouble)
            total = float(each @ self.sizes)
            in_weight = total / self.count / whole
            kept, masses = self._walk(each, None if wanted is None else wanted * in_weight)
        masses = np.minimum(masses.astype(np.float64), total)
        masses[-1] = total  # which rounding must not leave out of reach
        return kept, masses

    def _wanted(self, whole: int, resolution: int) -> Array | None:
        """The masses whose scores must be kept, where a unit has the mass `whole`; None for all."""
        n, (levels, denominator) = self.count, _short_levels(self.count)
        if self.size <= len(levels) + n * resolution:
            return None
        for_alpha = -(-levels * (n + 1) * whole // denominator)
        steps = -(-np.arange(1, n * resolution + 1) * whole // resolution)
        wanted = np.sort(np.concatenate([for_alpha.astype(np.int64), steps]))
        return wanted[np.diff(wanted, prepend=0) > 0]

    def _walk(self, each: Array | None, wanted: Array | None) -> tuple[Array, Array]:
        """Adds up the scores' masses in order, and keeps those wanted and the largest.

        `each` is the mass of one score of each function, or None where all have the mass 1.
        """
        kept, masses, carried = [], [], 0
        for values, *owners in in_order(self.scores, self.cell, self.size, each is not None):
            if each is None:
                end = carried + len(values)
                reached = np.arange(carried, end) + 1 if wanted is None else wanted
                reached = reached[(carried < reached) & (reached <= end)]
                kept.append(values[reached - carried - 1])
                masses.append(reached)
                carried = end
                continue
            for block in row_blocks(len(values), 1):
                running = carried + np.cumsum(each[owners[0][block]])
                places = np.arange(len(running))
                if wanted is not None:
                    start, end = wanted.searchsorted([carried, running[-1]], "right")
                    places = np.unique(running.searchsorted(wanted[start:end]))
                kept.append(values[block][places])
                masses.append(running[places])
                carried, largest = running[-1], values[block][-1:]
        if each is not None and wanted is not None:
            kept.append(largest)
            masses.append(np.array([carried]))
        return np.concatenate(kept), np.concatenate(masses)


@lru_cache
def _short_levels(n: int) -> tuple[Array, int]:
    """Every 1 - α with a short α that `n` units can serve: numerators, and their denominator."""
    decades = len(str(n))
    denominator = 10 ** (decades + _DIGITS - 1)
    short = range(10 ** (_DIGITS - 1), 10**_DIGITS)
    alphas = [digits * 10**decade for decade in range(decades) for digits in short]
    levels = [denominator - alpha for alpha in alphas if alpha * (n + 1) >= denominator]
    return np.array(levels, dtype=object), denominator


def _sizes(scores: Values) -> Array:
    """`(functions, cells)`: how many scores were observed."""

    def count(block: Array) -> Array:
        missing = np.isnan(block)
        return block.shape[1] - (missing.sum(axis=1) if missing.any() else 0 * missing[:, 0])

    return np.concatenate([count(scores[rows]) for rows in blocks_of(scores)])
