"""A spread to each side, fitted after the centre."""

from math import exp
from statistics import NormalDist

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from cdeeponet.toolkit import interval_score
from cdeeponet_plugins.heads.common import HeadWithAlpha, bounded

_CEILING = 3.5
"""Of the log spread over the typical error, so that no extrapolation can blow a band up."""


class Scale(HeadWithAlpha):
    """A small network that predicts the size of the model's error on unseen functions."""

    slots = 3
    joint = False

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """A split normal likelihood with exponential tails, which learns from small errors as
        from large ones, plus the interval score of the band that normal errors would get."""
        center, below, above = self.read(output[None])
        error, spreads = target - center, below + above
        z = torch.maximum(-error / below, error / above)
        likelihood = spreads.log() + huber_loss(z, torch.zeros_like(z), reduction="none", delta=3)
        reach = -NormalDist().inv_cdf(self.alpha / 2)
        outside = torch.maximum(-error - reach * below, error - reach * above).relu()
        return likelihood + interval_score(reach * spreads, outside, self.alpha) / (4 * reach)

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        center, size, skew = members[0].unbind(-1)
        size = (bounded(size) - _CEILING).sigmoid()
        lean = (2 * (skew / 2).sigmoid() - 1).exp()
        return center, exp(_CEILING) * size / lean, exp(_CEILING) * size * lean
