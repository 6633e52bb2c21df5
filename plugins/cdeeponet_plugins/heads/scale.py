"""A spread to each side, fitted after the centre."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, softplus

from cdeeponet import Operator, OperatorData, OperatorModel, Trainer, UncertaintyHead
from cdeeponet_plugins.heads.spreads import bounded, fit_after_center

_CEILING = 3.5
"""Of the log spread over the typical error, so that no extrapolation can blow a band up."""


class Scale(UncertaintyHead):
    """A small network that predicts the size of the model's error on unseen functions."""

    slots = 3

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """A split normal likelihood with exponential tails, which learns from small errors as
        from large ones, plus the interval score at two spreads, which is what is wanted."""
        center, below, above = self.read(output[None])
        error, width = target - center, below + above
        z = torch.maximum(-error / below, error / above)
        outside = torch.maximum(-error - 2 * below, error - 2 * above).relu()
        tails = huber_loss(z, torch.zeros_like(z), reduction="none", delta=3)
        return width.log() + tails + (width + 20 * outside) / 4

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        center, size, skew = members[0].unbind(-1)
        size, skew = _CEILING - softplus(_CEILING - bounded(size)), (skew / 4).tanh()
        return center, (size - skew).exp(), (size + skew).exp()

    def fit(self, model: OperatorModel, data: OperatorData, trainer: Trainer) -> Operator:
        return fit_after_center(self, model, data, trainer)
