"""Split conformal prediction, with a ladder for each group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.ladder import Ladder
from cdeeponet.conformal.rank import calibration_size
from cdeeponet.conformal.rule import Law, Request, Thresholds
from cdeeponet.data.arrays import Array
from cdeeponet.data.labels import rows_by_group
from cdeeponet.errors import GuaranteeError, warn


@dataclass(frozen=True, eq=False)
class Split(Thresholds):
    ladders: dict[str | None, Ladder]
    """By group, or under None for all functions."""
    clustered: bool

    def thresholds(self, request: Request) -> Array:
        if request.weights is not None:
            raise GuaranteeError("weights= needs a calibration whose functions had weights too.")
        cells = len(next(iter(self.ladders.values())).rungs)
        q = np.full((1 if None in self.ladders else len(request.query), cells), np.inf)
        for group, rows in rows_by_group(request.groups, self.ladders).items():
            if ladder := self.ladders.get(group):
                q[rows] = ladder.threshold(request.alpha, request.delta)
            if np.isposinf(q[rows]).any():
                _warn_infinite(group, ladder, request)
        return q

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        subject = "a new function" + " from a new cluster" * self.clustered
        sentence = f"{subject} drawn like the calibration functions"
        sentence += " of its group" * (None not in self.ladders)
        sentence += f", {claim(percent(request.alpha))}."
        if request.delta is None:
            return f"For {sentence}"
        cells = len(next(iter(self.ladders.values())).rungs) * len(self.ladders)
        each = " for each threshold" * (cells > 1)
        sure = f"With {percent(request.delta)} confidence{each} in this calibration set"
        return f"{sure}: for {sentence}"

    def law(self, request: Request) -> Law:
        lowest, highest, size = 0.0, 0.0, 0.0
        for group, rows in rows_by_group(request.groups, self.ladders).items():
            share, low, high = len(np.arange(len(request.query))[rows]) / len(request.query), 1, 1
            if ladder := self.ladders.get(group):
                k, n = ladder.ranks(request.alpha, request.delta), ladder.counts
                low, high = (np.mean(k / np.maximum(n + 1 - x, k)) for x in (0, ladder.averaged))
                size += share**2 / max(n.mean(), 1)
            lowest, highest = lowest + share * low, highest + share * high
        return Law(lowest, highest, 1 / size if size else 1.0)

    def state(self) -> dict[str, Any]:
        ladders = [(group, ladder.state()) for group, ladder in self.ladders.items()]
        return {"kind": "split", "ladders": ladders, "clustered": self.clustered}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Split":
        return cls({group: Ladder(**part) for group, part in state["ladders"]}, state["clustered"])


def _warn_infinite(group: str | None, ladder: Ladder | None, request: Request) -> None:
    needed = calibration_size(request.alpha, request.delta, bool(ladder and ladder.averaged))
    count = ladder.counts.min() if ladder else 0
    where = "" if group is None else f" in group {group!r}"
    level = f"alpha={request.alpha}" + (f" with delta={request.delta}" if request.delta else "")
    reason = (
        f"{level} needs at least {needed} independent calibration functions, but there are {count}"
        if count < needed
        else "too many calibration scores are infinite"
    )
    warn(f"The band is infinite{where}: {reason}.")
