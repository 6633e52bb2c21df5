"""The kernel of the `gp` model."""

from typing import NamedTuple

import torch
from torch import Tensor

import cdeeponet as cd

_SINGLE_SETTINGS, _SETTINGS_OF_A_PARAMETER = 5, 4
_LEAST_NOISE = 1e-12
"""As a share of the prior variance. Below it, rounding decides the solution."""
NO_CUT_OFF = 1e30
BEND = 0.3
"""The λ of a warp for each unit of its setting."""


class Covariance(NamedTuple):
    """amplitude · (Gaussian + Matérn 3/2) + linear, on parameters that are warped.

    The amplitude is itself a linear kernel, for outputs that grow in proportion to a parameter, as
    with a load, or that each category scales. All but `bends` and `offsets` are logarithms.

    A row of features holds the standardised parameters z, and then their sizes r.
    """

    rough_weight: Tensor
    rough_closeness: Tensor
    linear_weight: Tensor
    noise: Tensor
    level: Tensor
    """The constant part of the amplitude."""
    closeness: Tensor
    """The inverse length of each parameter. One that does not matter gets next to none."""
    bends: Tensor
    """Each z is warped to (exp(λz) - 1) / λ. Where z is a logarithm, that is a power."""
    gains: Tensor
    offsets: Tensor
    """The amplitude grows with gain · (r + offset)."""
    farthest: float
    """Squared distances are cut off here. Only processes from files of version 5 have a cut-off,
    which can make the kernel indefinite."""

    @classmethod
    def of(cls, settings: Tensor, farthest: float = NO_CUT_OFF) -> "Covariance":
        of_parameters = settings[_SINGLE_SETTINGS:].view(_SETTINGS_OF_A_PARAMETER, -1)
        return cls._make([*settings[:_SINGLE_SETTINGS], *of_parameters, farthest])

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self._between(self._parts(a), self._parts(b))

    def of_observations(self, x: Tensor) -> Tensor:
        """The kernel matrix of these runs, with the noise."""
        parts = self._parts(x)
        return self._between(parts, parts) + self._noise(parts).diag()

    def variance(self, x: Tensor) -> Tensor:
        """Of an observation at each of these points, before any is seen."""
        parts = self._parts(x)
        return self._stationary_variance(parts) + parts.line.square().sum(1) + self._noise(parts)

    def _parts(self, x: Tensor) -> "_Parts":
        z, sizes = x.chunk(2, dim=1)
        bends, ones = BEND * self.bends + 1e-12, torch.ones_like(x[:, :1])
        warped = (bends * z).clamp_max(20).expm1() / bends
        line = torch.cat([ones, warped / z.shape[1] ** 0.5], dim=1) * self.linear_weight.exp()
        amplitude = [ones * self.level.exp(), (sizes + self.offsets) * self.gains.exp()]
        return _Parts(warped * self.closeness.exp(), line, torch.cat(amplitude, dim=1))

    def _between(self, a: "_Parts", b: "_Parts") -> Tensor:
        lengths = a.place.square().sum(1, keepdim=True) + b.place.square().sum(1)
        squares = torch.addmm(lengths, a.place, b.place.T, alpha=-2).clamp(1e-30, self.farthest)
        distance = (squares.sqrt() * self.rough_closeness.exp()).clamp_max(100)
        rough = (2 * self.rough_weight - distance).exp() * (1 + distance)
        stationary = (-squares.clamp_max(200)).exp() + rough
        return torch.addmm(stationary * (a.amplitude @ b.amplitude.T), a.line, b.line.T)

    def _stationary_variance(self, parts: "_Parts") -> Tensor:
        return parts.amplitude.square().sum(1) * (1 + (2 * self.rough_weight).exp())

    def _noise(self, parts: "_Parts") -> Tensor:
        prior = self._stationary_variance(parts) + 2 * (2 * self.linear_weight).exp()
        return (2 * self.noise).exp() + _LEAST_NOISE * prior


class _Parts(NamedTuple):
    """The features as each part of the kernel sees them."""

    place: Tensor
    line: Tensor
    amplitude: Tensor


def factor_of(matrix: Tensor) -> Tensor:
    """Its Cholesky factor, with as little added to the diagonal as rounding needs."""
    factor, failed = torch.linalg.cholesky_ex(matrix)
    for jitter in (1e-11, 1e-9, 1e-7):
        if failed:
            factor, failed = torch.linalg.cholesky_ex(
                matrix + torch.diag(jitter * matrix.diagonal())
            )
    return factor


def exact_factor_of(matrix: Tensor) -> Tensor:
    """With nothing added, which a new run would not get too. Raises `TrainingError` if it fails."""
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        raise cd.TrainingError("The kernel matrix of these functions is singular.")
    return factor
