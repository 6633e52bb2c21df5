"""Covariate shift: calibration functions weighted by how likely their inputs now are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.ladder import WeightedLadder
from cdeeponet.conformal.rule import Law, Request, Thresholds
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.ratio import LikelihoodRatio
from cdeeponet.errors import GuaranteeError, warn


@dataclass(frozen=True, eq=False)
class Shifted(Thresholds):
    ladders: dict[str | None, WeightedLadder]
    effective_size: float
    """(Σ w)² / Σ w²: what the weighted calibration functions are worth."""
    ratio: LikelihoodRatio | None
    """Where the weights are estimated and not given."""

    @classmethod
    def of(cls, scores: Array, data: OperatorData, ratio: LikelihoodRatio | None) -> "Shifted":
        weights = ratio(data.query) if ratio else data.weights
        assert weights is not None
        by_unit = weights[data.representatives]
        if not np.allclose(weights, by_unit[data.units], rtol=1e-4, atol=0):
            raise GuaranteeError("No guarantee is known for weights that differ within a cluster.")
        if not by_unit.any():
            raise GuaranteeError("Every calibration function has the weight 0.")
        ladders = {
            group: WeightedLadder.of(scores[rows], data.units[rows], weights[rows])
            for group, rows in rows_by_group(data.groups).items()
        }
        by_unit = by_unit / by_unit.max()
        return cls(ladders, float(by_unit.sum() ** 2 / np.square(by_unit).sum()), ratio)

    @property
    def expects_shift(self) -> bool:
        return True

    def thresholds(self, request: Request) -> Array:
        request.refuse("a band under shift", "delta", *["weights"] * bool(self.ratio))
        weights = self.ratio(request.query) if self.ratio else request.weights
        if weights is None:
            raise GuaranteeError(
                "The calibration functions had weights, so new functions need theirs: "
                "pass weights=, on the same scale."
            )
        q = np.full((len(weights), len(next(iter(self.ladders.values())).rungs)), np.inf)
        for group, rows in rows_by_group(request.groups, self.ladders).items():
            if ladder := self.ladders.get(group):
                q[rows] = ladder.threshold(request.alpha, weights[rows])
        if unbounded := int(np.isposinf(q).any(axis=1).sum()):
            warn(
                f"The band is infinite for {unbounded} of {len(q)} functions: too few "
                "calibration functions are like them."
            )
        return q

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        how = (
            "approximately, since the weights are estimated"
            if self.ratio
            else "exactly if the weights are the true likelihood ratios"
        )
        return (
            f"For a new function from the shifted distribution, {claim(percent(request.alpha))}: "
            f"{how} (effective sample size {self.effective_size:.0f})."
        )

    def law(self, request: Request) -> Law:
        level = 1 - request.alpha
        return Law(level, min(1, level + 2 / self.effective_size), self.effective_size)

    def state(self) -> dict[str, Any]:
        return {
            "kind": "shifted",
            "ladders": [(group, vars(ladder)) for group, ladder in self.ladders.items()],
            "effective_size": self.effective_size,
            "ratio": self.ratio and self.ratio.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Shifted":
        ladders = {group: WeightedLadder(**part) for group, part in state["ladders"]}
        ratio = state["ratio"] and LikelihoodRatio.restore(state["ratio"])
        return cls(ladders, state["effective_size"], ratio)
