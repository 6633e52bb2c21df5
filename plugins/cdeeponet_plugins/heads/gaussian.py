"""Heads with a mean and a deviation, fitted together or one after the other."""

from torch import Tensor

from cdeeponet import Operator, OperatorData, OperatorModel, Trainer
from cdeeponet_plugins.heads.spreads import SpreadHead, bounded, fit_after_center


class Gaussian(SpreadHead):
    """Slot 0 is μ and slot 1 is log σ."""

    slots = 2

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """log σ + (y - μ)² / 2σ²."""
        mean, log_sigma = output[..., 0], bounded(output[..., 1])
        return log_sigma + 0.5 * ((target - mean) * (-log_sigma).exp()).square()

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        mean, log_sigma = members[0].unbind(-1)
        sigma = bounded(log_sigma).exp()
        return mean, sigma, sigma


class Prob(Gaussian):
    """A mean and a deviation from one network, trained by Gaussian likelihood."""


class Scale(Gaussian):
    """A small network that predicts the size of the model's error on unseen functions."""

    def fit(self, model: OperatorModel, data: OperatorData, trainer: Trainer) -> Operator:
        return fit_after_center(self, model, data, trainer)
