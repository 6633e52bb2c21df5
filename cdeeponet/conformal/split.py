"""Split conformal prediction: thresholds from held-out functions, for each group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.group_scores import GroupScores
from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.new_function import NewFunction
from cdeeponet.conformal.rank import advice_on_alpha, calibration_size
from cdeeponet.conformal.rule import Law, Request, Thresholds
from cdeeponet.data.arrays import Array
from cdeeponet.data.labels import restore_by_group, rows_by_group, state_by_group
from cdeeponet.data.repeats import IF_TIES, WHICH_READING
from cdeeponet.errors import GuaranteeError, warn


@dataclass(frozen=True, eq=False)
class Split(Thresholds):
    scores: dict[str | None, GroupScores]
    """By group, or under None for all functions."""
    new_function: NewFunction

    @property
    def groups(self) -> list[str]:
        return [group for group in self.scores if group is not None]

    @property
    def cells(self) -> int:
        return next(iter(self.scores.values())).cells

    def thresholds(self, request: Request) -> Array:
        if request.weights is not None:
            raise GuaranteeError("weights= needs a calibration whose functions had weights too.")
        q = np.full((len(request.query) if self.grouped else 1, self.cells), np.inf)
        for group, rows in rows_by_group(request.groups, self.scores).items():
            if scores := self.scores.get(group):
                q[rows] = scores.threshold(request)
            if (infinite := np.isposinf(q[rows][0])).any():
                self._warn_infinite(group, infinite, request)
        return q

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        like = "drawn like the calibration functions"
        if self.grouped:
            like += " of its group"
        sentence = f"{self.new_function.words(like)}, {claim(percent(request.alpha))}."
        if request.delta is None:
            return f"For {sentence}"
        each = " for each threshold" if self.cells * len(self.scores) > 1 else ""
        sure = f"With {percent(request.delta)} confidence{each} in this calibration set"
        return f"{sure}: for {sentence}"

    def law(self, request: Request) -> Law:
        """A mixture of the groups' laws, by their shares of the functions."""
        lowest, highest, variance = 0.0, 0.0, 0.0
        for group, rows in rows_by_group(request.groups, self.scores).items():
            share = len(np.arange(len(request.query))[rows]) / len(request.query)
            law = _law(self.scores.get(group), request)
            lowest += share * law.lowest
            highest += share * law.highest
            variance += share**2 / law.size
        return Law(lowest, highest, 1 / variance if variance else 1.0)

    def state(self) -> dict[str, Any]:
        return {
            "kind": "split",
            "scores": state_by_group(self.scores),
            "subject": self.new_function.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Split":
        return cls(
            scores=restore_by_group(GroupScores.restore, state["scores"]),
            new_function=NewFunction.restore(state["subject"]),
        )

    def _warn_infinite(self, group: str | None, infinite: Array, request: Request) -> None:
        count, averaged = 0, False
        if group in self.scores:
            fewest = self.scores[group].readings[0]
            observed = infinite & (self.scores[group].readings[-1].counts > 0)
            if not observed.any() and not self.grouped:
                return  # `Reach` warns of points that were never observed, if they are asked for
            count = fewest.counts[observed if observed.any() else infinite].min()
            averaged = fewest.averaged
        needed = calibration_size(request.alpha, request.delta, averaged)
        where = "" if group is None else f" in group {group!r}"
        level = f"alpha={request.alpha}" + (f" with delta={request.delta}" if request.delta else "")
        if count < needed:
            advice = f" {IF_TIES}" if self.new_function.ties else ""
            reason = (
                f"{level} needs at least {needed} independent calibration functions, but there "
                f"are {count}. {advice_on_alpha(int(count), request.delta, averaged)}{advice}"
            )
        elif group in self.scores and self.scores[group].readings[-1].new_mass > 1:
            reason = f"too few calibration functions to serve both readings. {WHICH_READING}"
        elif request.crowding > 1:
            reason = f"{level} needs more calibration functions at these points than on the grid."
        else:
            reason = "too many calibration scores are infinite."
        warn(f"The band is infinite{where}: {reason}")


def _law(scores: GroupScores | None, request: Request) -> Law:
    """Cells with an infinite band cover everything, and are left out."""
    if scores is None:
        return Law(1.0, 1.0, np.inf)
    fewest = scores.readings[0]
    required, n = fewest.required(request.alpha, request.delta), fewest.counts
    finite = required <= n
    if not finite.any():
        return Law(1.0, 1.0, np.inf)
    required, n = required[finite], n[finite]
    size = 1 / np.mean(1 / n)
    if request.crowding > 1:
        return Law(1 - request.alpha, 1.0, size)
    highest = np.max((required + fewest.averaged) / (n + 1)) if len(scores.readings) == 1 else 1.0
    return Law(np.min(required / (n + 1)), highest, size)
