"""Candidates of `auto` after a fit, scored on held-out training functions."""

from dataclasses import dataclass

import numpy as np

import cdeeponet as cd
from cdeeponet import toolkit


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's latest fit."""

    name: str
    score: float
    """The judge's. Lower is better."""
    fit: toolkit.Validated
    stalled: bool = False
    """Whether it is a network that has stopped improving."""


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores every candidate on the same functions, whichever others there are."""

    held_out: cd.OperatorData
    alpha: float
    by_mean_error: bool = False
    """Where errors gather at a moving feature, a band that follows them is about as wide as their
    mean. One of constant width would judge by the feature alone."""

    @property
    def measure(self) -> str:
        return "mean error" if self.by_mean_error else "interval score"

    def score(self, fit: toolkit.Validated) -> float:
        """On those of the judge's functions that the fit held out too."""
        rows = np.isin(fit.held_out.query.fingerprints, self.held_out.query.fingerprints)
        if not rows.any():
            raise cd.PluginError("It held out none of the functions that context.hold_out gives.")
        return self.score_of(fit.prediction.center[rows], fit.held_out[rows])

    def score_of_the_mean(self) -> float:
        """Of predicting the mean output, whatever the input."""
        data = self.held_out
        mean = data.values.sum(axis=0) / np.maximum(data.observed.sum(axis=0), 1)
        return self.score_of(mean, data)

    def score_of(self, center: cd.Array, data: cd.OperatorData) -> float:
        """The geometric mean over channels, whose units may differ. A constant one, such as the
        third component of a vector in a plane, would favour whatever rounds it best."""
        errors, observed, logs = np.abs(data.values - center), data.observed, []
        highest = data.values.max(axis=(0, 1), where=observed, initial=-np.inf)
        varies = (observed & (data.values < highest)).any(axis=(0, 1))
        for channel in np.flatnonzero(varies if varies.any() else observed.any(axis=(0, 1))):
            own = errors[..., channel][observed[..., channel]]
            score = own.mean() if self.by_mean_error else self._constant_band(own)
            logs.append(np.log(score + 1e-300))
        return float(np.exp(np.mean(logs)))

    def _constant_band(self, errors: cd.Array) -> float:
        """The interval score of the best band of constant width."""
        reach = np.quantile(errors, 1 - self.alpha)
        outside = np.maximum(errors - reach, 0).mean()
        return float(toolkit.interval_score(2 * reach, outside, self.alpha))
