"""Fitted models, compared and combined on the training functions that they all held out."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

import cdeeponet as cd


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    model: cd.OperatorModel
    fit: cd.Fit
    pace: float = 1.0
    """By what factor its last heat lowered its score."""

    @property
    def promise(self) -> float:
        """Lower for a network that is still improving fast, higher for one that overfits."""
        _, trained, held = self.fit.curve[-1] if self.fit.curve else (0, 1, 1)
        return self.score * self.pace * max(1, held / (trained + 1e-30)) ** 2

    @property
    def stopped_early(self) -> bool:
        job, curve = self.fit.job, self.fit.curve
        return job is not None and bool(curve) and curve[-1][0] < job.recipe.steps / 2

    @cached_property
    def score(self) -> float:
        """On all the functions that it held out."""
        return interval_score(self.fit.prediction.center, self.fit.held)


def interval_score(center: cd.Array, held: cd.OperatorData) -> float:
    """Of the best constant 95% band; the geometric mean over channels, whose units may differ."""
    errors, observed, logs = np.abs(held.values - center), held.observed, []
    for channel in np.flatnonzero(observed.any(axis=(0, 1))):
        seen = errors[..., channel][observed[..., channel]]
        q = np.quantile(seen, 0.95)
        logs.append(np.log(2 * q + 40 * np.maximum(seen - q, 0).mean() + 1e-300))
    return float(np.exp(np.mean(logs)))


def scores_of(entries: list[Entry]) -> dict[str, float]:
    """From the best to the worst. A network's score flatters it, since the same few functions
    chose its weights, and is raised by as much as they leave uncertain."""
    scores = {
        entry.name: interval_score(fit.prediction.center, fit.held)
        * (1 + 4 / len(fit.held) * entry.model.by_gradient)
        for entry, fit in zip(entries, _common(entries), strict=True)
    }
    return dict(sorted(scores.items(), key=lambda item: item[1]))


def stack(first: Entry, second: Entry) -> tuple[float, float, cd.Fit]:
    """The second's best share in a blend, the blend's score, and its fit."""
    a, b = _common([first, second])
    score, share = min(
        (interval_score((1 - w) * a.prediction.center + w * b.prediction.center, a.held), w)
        for w in np.linspace(0.05, 0.6, 12).tolist()
    )
    blend = cd.Blend([a.operator, b.operator], np.array([[1 - share], [share]]))
    return share, score, cd.Fit(blend, a.held, blend.combine([a.prediction, b.prediction]))


def _common(entries: list[Entry]) -> list[cd.Fit]:
    """Each fit on the functions that all of them held out, in one order."""
    prints = [entry.fit.held.query.fingerprints for entry in entries]
    shared = reduce(np.intersect1d, prints)
    rows = [np.intersect1d(own, shared, return_indices=True)[1] for own in prints]
    return [
        cd.Fit(entry.fit.operator, entry.fit.held[own], entry.fit.prediction.take(own))
        for entry, own in zip(entries, rows, strict=True)
    ]
