"""Reads the sentence that a band prints, and counts its misses in the way that it says."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array

_PERCENT = r"([\d.]+)%"
_CLAIMS = {
    "average": rf"on average at least {_PERCENT} of its",
    "each": rf"each one of its .* with probability at least {_PERCENT}",
    "all": rf"all of its .* at once with probability at least {_PERCENT}",
    "share": rf"or more of its .* with probability at least {_PERCENT}",
    "number": rf"lies inside the interval with probability at least {_PERCENT}",
}


@dataclass(frozen=True)
class Promise:
    claim: str
    level: Fraction
    share: Fraction
    """Of the values that must be inside, for the claims "all" and "share"."""
    functional: str | None
    observed_only: bool
    by_channel: bool
    by_group: bool
    weighted: bool

    @classmethod
    def read(cls, sentence: str) -> "Promise":
        found = [
            (claim, m) for claim, words in _CLAIMS.items() if (m := re.search(words, sentence))
        ]
        assert len(found) == 1, f"This is no promise: {sentence}"
        share = re.search(rf"{_PERCENT} or more", sentence)
        functional = re.search("maximum|minimum|mean|integral", sentence)
        return cls(
            found[0][0],
            Fraction(found[0][1][1]) / 100,
            Fraction(share[1]) / 100 if share else Fraction(1),
            functional[0] if functional else None,
            observed_only="observed" in sentence,
            by_channel="in each channel" in sentence,
            by_group="of its group" in sentence,
            weighted="shifted distribution" in sentence,
        )

    def target(self, x: Array, y: Array, observed: Array) -> Array:
        """What one function's band is about, with NaN for the rest. `y` is `(P, C)` at `x`."""
        y = np.where(observed | (not self.observed_only), y, np.nan)
        if self.functional is None:
            return y
        order = np.argsort(x)
        x, y = x[order], y[order]
        return np.array([[self._number(x[~np.isnan(own)], own[~np.isnan(own)]) for own in y.T]])

    def misses(self, target: Array, lower: Array, upper: Array) -> dict[Any, Fraction]:
        """How far one function breaks the promise, for each thing that is promised apart."""
        present = ~np.isnan(target)
        slack = 1e-12 * np.abs(target) if self.functional else 0  # for another order of adding
        missed = present & ((target < lower - slack) | (upper + slack < target))
        if not present.any():
            return {}
        if self.claim in ("all", "share"):
            inside = Fraction(int((present & ~missed).sum()), int(present.sum()))
            return {"function": Fraction(inside < self.share)}
        if self.claim == "each":
            return {at: Fraction(int(missed.flat[at])) for at in np.flatnonzero(present).tolist()}
        if not self.by_channel:
            missed, present = missed.reshape(-1, 1), present.reshape(-1, 1)
        counts = zip(missed.sum(axis=0).tolist(), present.sum(axis=0).tolist(), strict=True)
        return {channel: Fraction(out, size) for channel, (out, size) in enumerate(counts) if size}

    def _number(self, x: Array, y: Array) -> float:
        if not len(y):
            return np.nan
        if self.functional == "integral":
            return float(np.trapezoid(y, x))
        numbers = {"maximum": y.max(), "minimum": y.min(), "mean": y.mean()}
        return float(numbers[str(self.functional)])
