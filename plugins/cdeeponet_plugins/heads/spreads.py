"""What the heads with a learned spread share."""

from dataclasses import replace

from torch import Tensor

from cdeeponet import Operator, OperatorData, OperatorModel, Trainer, UncertaintyHead
from cdeeponet_plugins.heads.point import Point
from cdeeponet_plugins.models.spread import Spread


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
    """Fit the centre, freeze it, and fit the head to its errors on held-out functions.

    Its errors on the functions it was trained on are too small to learn from.
    """
    center = model.fit(data, Point(), trainer.stage("centre", 0.88))
    spread = Spread()
    steps = min(spread.training.steps, trainer.steps or spread.training.steps)
    second = replace(trainer.stage("spread"), steps=steps, physics=None)
    return second.train(spread, head, center.held, center.operator, center.prediction).operator
