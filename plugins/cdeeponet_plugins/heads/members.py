"""Heads whose spread is the disagreement of several members."""

from pydantic import PositiveFloat
from torch import Tensor

from cdeeponet import UncertaintyHead
from cdeeponet.toolkit import TrainedNetwork


class MembersHead(UncertaintyHead):
    """The mean and deviation of networks that share one architecture."""

    noise: PositiveFloat | None = None
    """The error of a member in deviations of the targets; by default measured when held out."""
    add_noise: bool = True
    """Whether the spread includes it, or is the members' disagreement alone."""

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return (output[..., 0] - target).square()

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        center = members[..., 0].mean(0)
        variance = (members[..., 0] - center).square().mean(0)
        if self.add_noise and self.noise is not None:
            variance = variance + self.noise**2
        deviation = variance.sqrt()
        return center, deviation, deviation

    def noise_of(self, first: TrainedNetwork) -> float:
        """The `noise` that was given, or else the first member's on its held-out functions."""
        if self.noise is not None:
            return self.noise
        errors = first.prediction.center - first.held_out.values
        errors /= first.operator.normaliser.targets.scale
        return max(float(errors[first.held_out.observed].std()), 1e-7)
