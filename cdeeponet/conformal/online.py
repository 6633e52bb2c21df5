"""Drift: thresholds that follow the misses as labelled functions arrive."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.rank import calibration_size, exact
from cdeeponet.conformal.rule import Law, Request, Rule, Thresholds
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array
from cdeeponet.errors import GuaranteeError, SettingsError


@dataclass(frozen=True, eq=False)
class Online(Thresholds):
    """q ← q + η (err - α), never clipped. Each array has a value for each cell."""

    alpha: float
    q: Array
    rate: Array
    steps: Array
    misses: Array
    lowest: Array
    highest: Array
    """The extremes of the first threshold and of every score since."""

    @classmethod
    def start(cls, rule: Rule, alpha: float | None, rate: float | None) -> "Online":
        if isinstance(rule, Online):
            if alpha is not None:
                rule.require_level(alpha)
            if rate is not None and (rule.rate != rate).any():
                raise GuaranteeError("The bound on an online band holds for one rate throughout.")
            return rule
        if not isinstance(rule, Split) or None not in rule.ladders:
            raise GuaranteeError(
                "Online updates start from a calibration without groups, weights or folds."
            )
        if rate is not None and not 0 < rate < math.inf:
            raise SettingsError(f"rate must be a positive number; got {rate!r}.")
        alpha, ladder = float(exact(0.05 if alpha is None else alpha)), rule.ladders[None]
        q = ladder.threshold(alpha)
        if not np.isfinite(q).all():
            raise GuaranteeError(
                f"Online updates need a finite band to start from: at least "
                f"{calibration_size(alpha)} calibration functions for alpha={alpha}."
            )
        # A miss moves the threshold by a fixed share of the range of ordinary scores.
        span = np.maximum(np.abs(q), q - ladder.rungs[:, 0])
        default = 0.2 * np.where(span > 0, span, span.max() or 1.0)
        rates = default if rate is None else np.full_like(q, rate)
        return cls(alpha, q, rates, np.zeros_like(q), np.zeros_like(q), q, q)

    def after(self, scores: Array) -> "Online":
        """Having judged each function by the band before it, and then learned from it."""
        q, misses, sizes = self.q.copy(), self.misses.copy(), (~np.isnan(scores)).sum(axis=1)
        for function, size in zip(scores, sizes, strict=True):
            error = (function > q).sum(axis=0) / np.maximum(size, 1)
            q += self.rate * (error - self.alpha) * (size > 0)
            misses += error
        return replace(
            self,
            q=q,
            misses=misses,
            steps=self.steps + (sizes > 0).sum(axis=0),
            lowest=np.fmin(self.lowest, np.fmin.reduce(scores, axis=(0, 1))),
            highest=np.fmax(self.highest, np.fmax.reduce(scores, axis=(0, 1))),
        )

    @property
    def miss_rate(self) -> Array:
        return self.misses / np.maximum(self.steps, 1)

    @property
    def bound(self) -> Array:
        """|miss rate - α| ≤ (B + η) / (η T), for scores within a range B."""
        return (self.highest - self.lowest + self.rate) / (self.rate * np.maximum(self.steps, 1))

    @property
    def expects_shift(self) -> bool:
        return True

    def require_level(self, alpha: float) -> None:
        if exact(alpha) != exact(self.alpha):
            raise GuaranteeError(f"This band is updated online for alpha={self.alpha} alone.")

    def thresholds(self, request: Request) -> Array:
        request.refuse("an online band", "delta", "weights")
        self.require_level(request.alpha)
        return self.q[None]

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        return (
            "However the functions drift, if each is passed to update after its band is taken, "
            f"then as a long-run frequency, and not for any one function, "
            f"{claim(percent(self.alpha))} (so far {1 - self.miss_rate.mean():.1%} "
            f"over {self.steps.max():.0f} functions)."
        )

    def law(self, request: Request) -> Law:
        return Law(1 - self.alpha, 1 - self.alpha, 1 / self.alpha)

    def state(self) -> dict[str, Any]:
        return {"kind": "online", "fields": vars(self)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Online":
        return cls(**state["fields"])
