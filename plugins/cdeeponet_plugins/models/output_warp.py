"""A transform for outputs that span decades."""

from typing import NamedTuple

import torch
from torch import Tensor

_DECADES = 10
_ROOM = 5
"""A centre may leave the training values by so many times their range."""


class OutputWarp(NamedTuple):
    """asinh(y / knee): a logarithm well above the knee, which takes zero and either sign too.

    Beyond `top` it is a straight line, so that no band can grow exponentially. Each setting has a
    value for each channel.
    """

    knee: Tensor
    """0 leaves the values as they are."""
    top: Tensor

    def __call__(self, y: Tensor) -> Tensor:
        ratio, most = y / self.knee, self.top.sinh()
        inner = ratio.clamp(-most, most)
        return torch.where(self.knee > 0, inner.asinh() + (ratio - inner) / self.top.cosh(), y)

    def inverse(self, warped: Tensor) -> Tensor:
        if not self.knee.any():
            return warped
        inner = warped.clamp(-self.top, self.top)
        ratio = inner.sinh() + (warped - inner) * self.top.cosh()
        return torch.where(self.knee > 0, self.knee * ratio, warped)

    def log_slope(self, warped: Tensor) -> Tensor:
        """Of the inverse."""
        slope = self.knee * warped.clamp(-self.top, self.top).cosh()
        return slope.where(self.knee > 0, 1).log()

    def channel(self, index: int) -> "OutputWarp":
        return OutputWarp(self.knee[index], self.top[index])


def warps_worth_trying(y: Tensor) -> dict[str, OutputWarp]:
    """For `(n, P, C)` values, by name. A warp leaves alone the channels that it cannot help."""
    sizes = y.abs().flatten(0, 1)
    low, high, median = y.amin((0, 1)), sizes.amax(0), sizes.median(0).values
    knees = {
        "logarithms": (0.01 * low).maximum(1e-9 * high) * ((low > 0) & (high > 2 * low)),
        "asinh": median.maximum(1e-3 * high) * (high > _DECADES * median),
    }
    warps = {"": OutputWarp(0 * high, 0 * high)}
    for name, knee in knees.items():
        if knee.any():
            warps[name] = OutputWarp(knee, ((high / knee).asinh() + 0.5).where(knee > 0, 0))
    return warps


def limits_of(y: Tensor) -> Tensor:
    """For the centre of one channel: not far beyond these values, and positive if they are."""
    low, high = y.aminmax()
    room = _ROOM * (high - low) + 1e-9 * high.abs()
    is_positive = (low > 0) & (high > _DECADES * low)
    return torch.stack([(1e-3 * low).where(is_positive, low - room), high + room])
