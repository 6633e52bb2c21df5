"""Covariate shift: calibration functions weighted by how likely their inputs now are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.group_scores import GroupScores
from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.new_function import NewFunction
from cdeeponet.conformal.rule import Law, Request, Thresholds
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import restore_by_group, rows_by_group, state_by_group
from cdeeponet.data.ratio import LikelihoodRatio
from cdeeponet.errors import GuaranteeError, warn


@dataclass(frozen=True, eq=False)
class Shifted(Thresholds):
    scores: dict[str | None, GroupScores]
    new_function: NewFunction
    effective_size: float
    ratio: LikelihoodRatio | None
    """Where the weights are estimated and not given."""

    @property
    def groups(self) -> list[str]:
        return [group for group in self.scores if group is not None]

    def thresholds(self, request: Request) -> Array:
        request.refuse("a band under shift", "delta")
        if self.ratio:
            request.refuse("a band with estimated weights", "weights")
        weights = self.ratio(request.query) if self.ratio else request.weights
        if weights is None:
            raise GuaranteeError(
                "The calibration functions had weights, so new functions need theirs: "
                "pass weights=, on the same scale."
            )
        q = np.full((len(weights), next(iter(self.scores.values())).cells), np.inf)
        for group, rows in rows_by_group(request.groups, self.scores).items():
            if scores := self.scores.get(group):
                q[rows] = scores.threshold(request, weights[rows])
        observed = np.any([own.readings[-1].counts for own in self.scores.values()], axis=0)
        if unbounded := int(np.isposinf(q[:, observed]).any(axis=1).sum()):
            warn(
                f"The band is infinite for {unbounded} of {len(q)} functions: too few "
                "independent calibration functions are like them."
            )
        return q

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        drawn = "from the shifted distribution"
        if self.grouped:
            drawn += " of its group"
        how = (
            "approximately, since the weights are estimated"
            if self.ratio
            else "exactly if the weights are the true likelihood ratios"
        )
        return (
            f"For {self.new_function.words(drawn)}, {claim(percent(request.alpha))}: "
            f"{how} (effective sample size {self.effective_size:.0f})."
        )

    def law(self, request: Request) -> Law:
        """No theorem bounds the coverage from above, since a new weight may be large."""
        return Law(1 - request.alpha, 1.0, self.effective_size / len(self.scores))

    def state(self) -> dict[str, Any]:
        return {
            "kind": "shifted",
            "scores": state_by_group(self.scores),
            "subject": self.new_function.state(),
            "effective_size": self.effective_size,
            "ratio": self.ratio and self.ratio.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Shifted":
        return cls(
            scores=restore_by_group(GroupScores.restore, state["scores"]),
            new_function=NewFunction.restore(state["subject"]),
            effective_size=state["effective_size"],
            ratio=state["ratio"] and LikelihoodRatio.restore(state["ratio"]),
        )


def effective_size(data: OperatorData, weights: Array) -> float:
    """(Σ w)² / Σ w²: what the weighted units are worth. Refuses weights that no theorem covers."""
    by_unit = weights[data.representatives]
    if not np.allclose(weights, by_unit[data.units], rtol=1e-4, atol=0):
        raise GuaranteeError(
            "No guarantee is known for weights that differ within a cluster or between replicates."
        )
    if not by_unit.any():
        raise GuaranteeError("Every calibration function has the weight 0.")
    by_unit = by_unit / by_unit.max()
    return float(by_unit.sum() ** 2 / np.square(by_unit).sum())
