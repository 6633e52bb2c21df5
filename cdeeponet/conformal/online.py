"""Drift: thresholds that follow the misses as labelled functions arrive."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.conformal.full import Full
from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.rank import calibration_size, exact
from cdeeponet.conformal.rule import Law, Request, Rule, Thresholds
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array
from cdeeponet.errors import GuaranteeError, SettingsError

_FULL_STEPS = 4
"""A batch moves the threshold as far as this many of its functions would, at most. With the
default rate, a batch that misses everywhere then less than doubles it."""


@dataclass(frozen=True, eq=False)
class Online(Thresholds):
    """q ← q + (η / s) Σ (err - α) for each batch, never clipped.

    The divisor s is 1 for small batches, and keeps a large one from overshooting. After a large
    batch it falls ever more slowly, so that in the long run every function counts alike, whatever
    the size of its batch. Each array has a value for each cell.
    """

    alpha: float
    q: Array
    rate: Array
    """η."""
    steps: Array
    """The functions so far."""
    misses: Array
    lowest: Array
    highest: Array
    """The extremes of q so far."""
    batches: int = 0
    divisor: float = 0.0
    """s, for the latest batch."""
    variation: float = 0.0
    """V: the sum of the changes of s, from 0."""
    checksum: int | None = None
    """Of the latest batch."""

    @classmethod
    def start(cls, rule: Rule, alpha: float | None, rate: float | None) -> "Online":
        if isinstance(rule, Online):
            if alpha is not None:
                rule.require_level(alpha)
            if rate is not None and (rule.rate != rate).any():
                raise GuaranteeError("The bound on an online band holds for one rate throughout.")
            return rule
        if isinstance(rule, Full):
            rule = rule.split
        if not isinstance(rule, Split) or rule.grouped:
            raise GuaranteeError(
                "Online updates start from a calibration without groups, weights or folds."
            )
        if rate is not None and not 0 < rate < math.inf:
            raise SettingsError(f"rate must be a positive number; got {rate!r}.")
        alpha = float(exact(0.05 if alpha is None else alpha))
        q, scores = rule.scores[None].usual_threshold(alpha), rule.scores[None].readings[-1]
        observed = scores.counts > 0
        if not np.isfinite(q[observed]).all():
            raise GuaranteeError(
                f"Online updates need a finite band to start from: at least "
                f"{calibration_size(alpha)} independent calibration functions for alpha={alpha}."
            )
        # A miss moves the threshold by a fixed share of the range of ordinary scores.
        top, least = np.where(observed, [q, scores.values[:, 0]], 0)
        span = np.maximum(np.abs(top), top - least)
        default = 0.2 * np.where(span > 0, span, span.max() or 1.0)
        rates = default if rate is None else np.full_like(q, rate)
        return cls(alpha, q, rates, np.zeros_like(q), np.zeros_like(q), top, top)

    def after(self, errors: Array) -> "Online":
        """Having learned from one batch.

        `errors` is `(functions, cells)`: how far each function's band missed, from 0 to 1, and
        NaN where it was not observed.
        """
        counts, misses = (~np.isnan(errors)).sum(axis=0), np.nansum(errors, axis=0)
        fading = 1 - 1 / math.sqrt(self.batches + 4)
        divisor = max(1.0, len(errors) / _FULL_STEPS, self.divisor * fading)
        q = self.q + self.rate * (misses - self.alpha * counts) / divisor
        finite = np.where(np.isfinite(q), q, 0)
        return replace(
            self,
            q=q,
            misses=self.misses + misses,
            steps=self.steps + counts,
            lowest=np.minimum(self.lowest, finite),
            highest=np.maximum(self.highest, finite),
            batches=self.batches + 1,
            divisor=divisor,
            variation=self.variation + abs(divisor - self.divisor),
        )

    @property
    def miss_rate(self) -> Array:
        return self.misses / np.maximum(self.steps, 1)

    @property
    def bound(self) -> Array:
        """|miss rate - α| ≤ V R / (η T), where q has stayed within a range R."""
        spread = (self.highest - self.lowest) * (1 + 1e-9)  # which covers the rounding of q
        return self.variation * spread / (self.rate * np.maximum(self.steps, 1))

    def require_level(self, alpha: float) -> None:
        if exact(alpha) != exact(self.alpha):
            raise GuaranteeError(f"This band is updated online for alpha={self.alpha} alone.")

    def thresholds(self, request: Request) -> Array:
        request.refuse("an online band", "delta", "weights")
        self.require_level(request.alpha)
        return self.q[None]

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        covered = 1 - self.misses.sum() / max(self.steps.sum(), 1)
        return (
            "However the functions drift, if each batch is passed whole to update after its bands "
            "are taken, then as a long-run frequency, and not for any one function, "
            f"{claim(percent(self.alpha))} (so far {covered:.1%} "
            f"over {self.steps.max():.0f} functions)."
        )

    def law(self, request: Request) -> Law:
        return Law(1 - self.alpha, 1.0, 1 / self.alpha)

    def state(self) -> dict[str, Any]:
        fields = {
            "alpha": self.alpha,
            "q": self.q,
            "rate": self.rate,
            "steps": self.steps,
            "misses": self.misses,
            "lowest": self.lowest,
            "highest": self.highest,
            "batches": self.batches,
            "divisor": self.divisor,
            "variation": self.variation,
            "checksum": self.checksum,
        }
        return {"kind": "online", "fields": fields}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Online":
        fields = state["fields"]
        return cls(
            alpha=fields["alpha"],
            q=fields["q"],
            rate=fields["rate"],
            steps=fields["steps"],
            misses=fields["misses"],
            lowest=fields["lowest"],
            highest=fields["highest"],
            batches=fields["batches"],
            divisor=fields["divisor"],
            variation=fields["variation"],
            checksum=fields["checksum"],
        )
