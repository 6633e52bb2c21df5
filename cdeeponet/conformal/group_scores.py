"""The sorted scores of each group of calibration functions, under each reading of their units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.conformal.rank import Level, exact
from cdeeponet.conformal.rule import Request
from cdeeponet.conformal.sorted_scores import SortedScores
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.stored import Values, view
from cdeeponet.errors import GuaranteeError
from cdeeponet.operators.origin import Origin


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to count the calibration functions."""

    units: Array
    counted: Array
    """Whether each function counts at all."""
    new_mass: int = 1
    """See `SortedScores.new_mass`."""


def readings_of(data: OperatorData, origin: Origin) -> list[Reading]:
    """One, or two where inputs are equal and the user has not said what that means."""
    everyone = np.ones(len(data), dtype=bool)
    if data.equal_inputs:
        return [Reading(data.units, everyone)]
    # A common input may have been trained on too. It is then a new draw, but no new design.
    designs = Reading(data.units, ~origin.has_seen(data.query))
    if designs.counted.all() and not data.has_replicates and data.dealt_together < 2:
        return [designs]
    return [designs, Reading(data.draws, everyone, max(1, data.dealt_together))]


@dataclass(frozen=True, eq=False)
class GroupScores:
    """Its threshold is the largest of its readings', which keeps the promise of each."""

    readings: tuple[SortedScores, ...]
    """The first has the fewest units."""
    worst: tuple[SortedScores, ...]
    """For a pointwise band: the same for each function's largest score in each channel."""

    @classmethod
    def of(
        cls,
        scores: Values,
        worst: Array | None,
        rows: Array,
        readings: list[Reading],
        weights: Array | None,
    ) -> "GroupScores":
        """Of the functions in `rows`."""

        def sort(values: Values, reading: Reading) -> SortedScores:
            own = rows[reading.counted[rows]]
            if not len(own):
                cells = values.shape[2]
                nothing = np.full((cells, 1), np.inf), np.zeros((cells, 0)), np.zeros(cells, int)
                return SortedScores(*nothing, averaged=False)
            part = values if len(own) == len(values) else view(values, own)
            own_weights = None if weights is None else weights[own]
            found = SortedScores.of(part, reading.units[own], own_weights)
            return replace(found, new_mass=reading.new_mass)

        return cls(
            tuple(sort(scores, reading) for reading in readings),
            () if worst is None else tuple(sort(worst, reading) for reading in readings),
        )

    @property
    def cells(self) -> int:
        return len(self.readings[0].counts)

    def usual_threshold(self, alpha: Level) -> Array:
        """`(cells,)`, without weights, for points like the calibration functions'."""
        return _largest(self.readings, alpha, None, None)[0]

    def threshold(self, request: Request, weights: Array | None = None) -> Array:
        """`(functions or 1, cells)`, for functions with these weights.

        Points that are crowded by the factor ρ may hold ρ times their share of the misses, so
        they need the level α / ρ. The threshold of the worst scores holds for any points. Each
        bounds the misses of all n + 1 functions outright, so the smaller one does too.
        """
        alpha, delta = exact(request.alpha), request.delta
        if request.crowding == 1:
            return _largest(self.readings, alpha, delta, weights)
        half_delta = None if delta is None else exact(delta, "delta") / 2
        found = []
        if self.worst:
            found.append(_largest(self.worst, alpha, half_delta, weights))
        if np.isfinite(request.crowding):
            found.append(_largest(self.readings, request.crowded_alpha, half_delta, weights))
        if not found:
            raise GuaranteeError(
                "This calibration says nothing about a choice of points for each function. Ask "
                "on the calibration grid, or calibrate the model anew."
            )
        return np.min(found, axis=0)

    def state(self) -> dict[str, Any]:
        return {
            "readings": [part.state() for part in self.readings],
            "worst": [part.state() for part in self.worst],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "GroupScores":
        return cls(
            readings=tuple(map(SortedScores.restore, state["readings"])),
            worst=tuple(map(SortedScores.restore, state["worst"])),
        )


def _largest(
    readings: tuple[SortedScores, ...], alpha: Level, delta: Level | None, weights: Array | None
) -> Array:
    if weights is None:
        return np.max([scores.threshold(alpha, delta) for scores in readings], axis=0)[None]
    return np.max([scores.weighted_threshold(alpha, weights) for scores in readings], axis=0)
