"""Quantile-DeepONet's output."""

import torch
from pydantic import Field
from torch import Tensor

from cdeeponet_plugins.heads.common import HeadWithAlpha, bounded


class Quantile(HeadWithAlpha):
    """The α/2 and 1 - α/2 quantiles, as positive distances from the median: they cannot cross."""

    slots = 3
    score = "cqr"

    smoothing: float = Field(0.0, ge=0)
    """The δ of a Huber-smoothed pinball loss, in deviations of the targets; 0 for none."""

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        center, below, above = self.read(output[None])
        return (
            self.pinball(target - center, 0.5)
            + self.pinball(target - (center - below), self.alpha / 2)
            + self.pinball(target - (center + above), 1 - self.alpha / 2)
        )

    def pinball(self, error: Tensor, level: float) -> Tensor:
        """|τ - 1{ε < 0}| · huber_δ(ε)."""
        size = torch.nn.functional.smooth_l1_loss(
            error, torch.zeros_like(error), reduction="none", beta=self.smoothing
        )
        return torch.where(error < 0, 1 - level, level) * size

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        return members[0, ..., 0], *bounded(members[0, ..., 1:]).exp().unbind(-1)
