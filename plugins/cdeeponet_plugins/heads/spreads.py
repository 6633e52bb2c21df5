"""What the heads with a learned spread share."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from cdeeponet import Fit, Operator, OperatorData, OperatorModel, Trainer, UncertaintyHead
from cdeeponet_plugins.heads.point import Point
from cdeeponet_plugins.models.spread import Spread

_ENOUGH_VALUES = 100_000
_FEW_FUNCTIONS = 150
_SECONDS = 0.9
"""About what fitting a spread takes, whatever the budget."""


def bounded(log_spread: Tensor) -> Tensor:
    """Keep a log spread, in units of the targets' deviation, clear of overflow and of zero."""
    return 16 * (log_spread / 16).tanh()


class SpreadHead(UncertaintyHead):
    """Trains with the model where that has a gradient, and after it where not."""

    def fit(self, model: OperatorModel, data: OperatorData, trainer: Trainer) -> Operator:
        if model.by_gradient:
            return super().fit(model, data, trainer)
        return fit_after_center(self, model, data, trainer)


def fit_after_center(
    head: UncertaintyHead, model: OperatorModel, data: OperatorData, trainer: Trainer
) -> Operator:
    """Fit the centre, freeze it, and fit the head to its errors."""
    kept_back = min(0.2, 0.03 + _SECONDS / max(trainer.seconds_left(), _SECONDS))
    center = model.fit(data, Point(), trainer.stage("centre", 1 - kept_back))
    if len(center.held.representatives) < 2:  # too few to hold some out again
        some = data.block(slice(trainer.room(data)))
        center = Fit(center.operator, some, center.operator.predict(some.query, clues=True))
    center, spread = _with_training_errors(center, data), Spread()
    if len(center.held) <= _FEW_FUNCTIONS:  # which a second-order optimiser would memorise
        spread = Spread(training=spread.training.model_copy(update={"optimizer": "adam"}))
    steps = min(spread.training.steps, trainer.steps or spread.training.steps)
    second = replace(trainer.stage("spread"), steps=steps, physics=None)
    return second.train(spread, head, center.held, center.operator, center.prediction).operator


def _with_training_errors(fit: Fit, data: OperatorData) -> Fit:
    """Errors on training functions are mostly too small to learn from. Where they are at least
    half the held-out ones they have the same pattern, and join them, scaled up to match."""
    held = np.isin(data.query.fingerprints, fit.held.query.fingerprints)
    wanted = min(5 * len(fit.held), _ENOUGH_VALUES // data.domain.size - len(fit.held))
    if held.all() or wanted < len(fit.held) or not fit.job:
        return fit
    rows = np.r_[np.flatnonzero(held), np.flatnonzero(~held)[:wanted]]
    both, held = data.block(rows), held[rows]
    prediction = fit.operator.predict(both.query, clues=True)
    errors = (both.values - prediction.center) * both.observed
    unseen, seen = (np.abs(errors[part]).mean(axis=(0, 1)) + 1e-300 for part in (held, ~held))
    if (unseen > 2 * seen).any():
        return fit
    errors[~held] *= unseen / seen
    return Fit(fit.operator, both, replace(prediction, center=both.values - errors))
