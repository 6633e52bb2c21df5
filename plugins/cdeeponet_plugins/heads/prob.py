"""Prob-DeepONet's Gaussian output."""

from torch import Tensor

from cdeeponet import UncertaintyHead
from cdeeponet_plugins.heads.common import bounded


class Prob(UncertaintyHead):
    """A mean and a deviation from one network, trained by Gaussian likelihood."""

    slots = 2

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """log σ + (y - μ)² / 2σ²."""
        mean, log_sigma = output[..., 0], bounded(output[..., 1])
        return log_sigma + 0.5 * ((target - mean) * (-log_sigma).exp()).square()

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        mean, log_sigma = members[0].unbind(-1)
        sigma = bounded(log_sigma).exp()
        return mean, sigma, sigma
