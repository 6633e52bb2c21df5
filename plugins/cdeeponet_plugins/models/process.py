"""One Gaussian process, with a length for each feature, tuned by its marginal likelihood."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

_SINGLE_SETTINGS = 4
_LEAST_NOISE = 1e-12
"""As a share of the prior variance. Below it, rounding decides the solution."""
_LOWEST, _HIGHEST = -16.0, 5.0
_PRIOR, _TOLERANCE = 0.1, 4e-4
_STARTS = {"smooth and exact": (-1.5, -10, -8), "moderate": (-1, -4, -4), "noisy": (-0.7, -1, -1)}
"""The logarithms of the closeness, of the rough part's weight, and of the noise."""
_pools = cache(ThreadpoolController)


class Covariance(NamedTuple):
    """A Gaussian, a Matérn 3/2 and a linear kernel, mixed. Each setting is a logarithm."""

    rough_weight: Tensor
    rough_closeness: Tensor
    linear_weight: Tensor
    noise: Tensor
    closeness: Tensor
    """The inverse length of each feature. One that does not matter gets next to none."""

    @classmethod
    def of(cls, settings: Tensor) -> "Covariance":
        return cls._make([*settings[:_SINGLE_SETTINGS], settings[_SINGLE_SETTINGS:]])

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        smooth, distance, decay = self.stationary_parts(a, b)
        return self.mixed(smooth, distance, decay, a, b)

    def stationary_parts(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The Gaussian kernel, and the Matérn kernel's distance d and its weighted exp(-d)."""
        a, b = a * self.closeness.exp(), b * self.closeness.exp()
        squares = torch.addmm(b.square().sum(1), a, b.T, alpha=-2)
        squares.add_(a.square().sum(1, keepdim=True)).clamp_(0, 200)
        distance = squares.sqrt().mul_(self.rough_closeness.exp()).clamp_(max=100)
        return squares.neg_().exp_(), distance, (2 * self.rough_weight - distance).exp_()

    def mixed(
        self, smooth: Tensor, distance: Tensor, decay: Tensor, a: Tensor, b: Tensor
    ) -> Tensor:
        weight = (2 * self.linear_weight).exp()
        line = torch.addmm(weight, a * (weight / a.shape[1]), b.T)
        return line.add_(smooth).add_(decay).addcmul_(decay, distance)

    def variance(self, x: Tensor) -> Tensor:
        """Of an observation at each of these points, before any is seen."""
        line = self.linear_weight.exp().square() * (1 + x.square().mean(1))
        return 1 + self.rough_weight.exp().square() + line + self._noise()

    def of_observations(self, x: Tensor) -> Tensor:
        return self.with_noise(self(x, x))

    def with_noise(self, matrix: Tensor) -> Tensor:
        matrix.diagonal().add_(self._noise())
        return matrix

    def _noise(self) -> Tensor:
        prior = 1 + self.rough_weight.exp().square() + 2 * self.linear_weight.exp().square()
        return self.noise.exp().square() + _LEAST_NOISE * prior


def factor_of(matrix: Tensor) -> Tensor:
    """Its Cholesky factor, with as little added to the diagonal as rounding needs."""
    factor, failed = torch.linalg.cholesky_ex(matrix)
    for jitter in (1e-11, 1e-9, 1e-7):
        if failed:
            factor, failed = torch.linalg.cholesky_ex(
                matrix + torch.diag(jitter * matrix.diagonal())
            )
    return factor


def left_out_errors(settings: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The coefficients of the solution, and each run's error as if it had been left out."""
    factor = factor_of(Covariance.of(settings).of_observations(x))
    coefficients = torch.cholesky_solve(y, factor)
    return coefficients, coefficients / torch.cholesky_inverse(factor).diagonal()[:, None]


def start_for(x: Tensor, y: Tensor, relevance: Tensor) -> Tensor:
    """The likeliest of a few settings. `relevance` is a guess at that of each feature."""
    closeness = (relevance / relevance.norm()).log()
    starts = [
        torch.cat([x.new_tensor([rough, 0, -1, noise]), closeness + near])
        for near, rough, noise in _STARTS.values()
    ]
    return min(starts, key=lambda settings: _likelihood(settings, x, y)[0])


def tuned(start: Tensor, x: Tensor, y: Tensor, steps: Iterable[float]) -> Tensor:
    """The likeliest settings that L-BFGS finds, with one evaluation for each of the steps."""
    best, lowest, remaining = start, np.inf, iter(steps)

    def loss(vector: Any) -> tuple[float, Any]:
        nonlocal best, lowest
        next(remaining)
        settings = start.new_tensor(vector)
        value, gradient = _likelihood(settings, x, y)
        # A weak pull back to the start, since few runs cannot settle many lengths.
        value += _PRIOR * float((settings - start).square().sum()) / len(x)
        gradient += 2 * _PRIOR * (settings - start) / len(x)
        if value < lowest:
            best, lowest = settings, value
        return value, gradient.cpu().numpy()

    bounds = [(_LOWEST, _HIGHEST)] * len(start)
    # SciPy's threads would go on spinning after each step, in the way of torch's.
    with suppress(StopIteration), _pools().limit(limits=1, user_api="blas"):
        minimize(loss, start.cpu().numpy(), jac=True, bounds=bounds, options={"ftol": _TOLERANCE})
    return best


def _likelihood(settings: Tensor, x: Tensor, y: Tensor) -> tuple[float, Tensor]:
    """Minus twice its logarithm for each run, at the best amplitude: log tr(YᵀK⁻¹Y) + log|K| / n.

    Also its gradient, Σ W ∘ ∂K with W = K⁻¹ / n − K⁻¹YYᵀK⁻¹ / tr(YᵀK⁻¹Y).
    """
    covariance = Covariance.of(settings)
    smooth, distance, decay = covariance.stationary_parts(x, x)
    factor = factor_of(covariance.with_noise(covariance.mixed(smooth, distance, decay, x, x)))
    solved = torch.cholesky_solve(y, factor)
    fit = (y * solved).sum() + 1e-300
    value = fit.log() + 2 * factor.diagonal().log().mean()
    weights = torch.cholesky_inverse(factor).T.addmm_(
        solved / fit, solved.T, beta=1 / len(x), alpha=-1
    )
    rough = decay.mul_(weights)
    rough_by_distance = rough * distance
    # Minus the slope of the kernel along the squared distance, times the weights.
    pull = smooth.mul_(weights).add_(rough, alpha=float((2 * covariance.rough_closeness).exp()) / 2)
    spread = 2 * (pull.sum(1) @ x.square() - (x * (pull @ x)).sum(0))
    gradient = Covariance(
        rough_weight=2 * (rough.sum() + rough_by_distance.sum()),
        rough_closeness=-rough_by_distance.mul_(distance).sum(),
        linear_weight=2
        * (2 * covariance.linear_weight).exp()
        * (weights.sum() + (x * (weights @ x)).sum() / x.shape[1]),
        noise=2 * (2 * covariance.noise).exp() * weights.trace(),
        closeness=-2 * (2 * covariance.closeness).exp() * spread,
    )
    return float(value), torch.hstack(gradient)
