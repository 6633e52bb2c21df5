"""Tuning Gaussian processes by their marginal likelihood, and leaving their runs out."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from cdeeponet_plugins.models.covariance import Covariance, factor_of

_LOWEST, _HIGHEST = -16.0, 5.0
_TOLERANCE = 2e-5
_MODES, _MOST_EFFECTIVE_MODES = 32, 8
_STARTS = {"smooth and exact": (-1.5, -10, -8), "moderate": (-1, -4, -4), "noisy": (-0.7, -1, -1)}
"""The logarithms of the closeness, of the rough part's weight, and of the noise."""
_WAVY = (0.7, -4, -4)
"""From the others, an output with several waves along a parameter is taken for noise."""
_pools = cache(ThreadpoolController)


class LeftOut(NamedTuple):
    coefficients: Tensor
    """Of the solution for all runs."""
    errors: Tensor
    variances: Tensor
    """Both for each run as if it had been left out."""


def left_out(settings: Tensor, x: Tensor, y: Tensor) -> LeftOut:
    """For `(n, K)` values that share these settings."""
    factor = factor_of(Covariance.of(settings).of_observations(x))
    coefficients = torch.cholesky_solve(y, factor)
    variances = 1 / torch.cholesky_inverse(factor).diagonal()
    return LeftOut(coefficients, coefficients * variances[:, None], variances)


def leading_modes(y: Tensor) -> Tensor:
    """From `(n, P, C)` to `(n, modes, C)`: mixtures of the points that keep nearly all of the
    variance, and make tuning cheap."""
    if y.shape[1] <= _MODES:
        return y
    by_channel = y.permute(2, 0, 1)
    values, vectors = torch.linalg.eigh(by_channel @ by_channel.mT)
    return (vectors * values.clamp_min(0).sqrt()[:, None])[..., -_MODES:].permute(1, 2, 0)


def start_for(x: Tensor, y: Tensor, bends: Tensor, level: float, wavy: bool = False) -> Tensor:
    """The likeliest of a few settings with these bends and this level, or the one for waves."""
    share = (torch.ones_like(bends) / len(bends) ** 0.5).log()
    starts = [
        torch.cat(
            [x.new_tensor([rough, 0, -1, noise, level]), share + near, bends, share, 0 * share]
        )
        for near, rough, noise in ([_WAVY] if wavy else _STARTS.values())
    ]
    return min(starts, key=lambda settings: likelihood(settings, x, y)[0])


def tuned(start: Tensor, pull: float, x: Tensor, y: Tensor, steps: Iterable[float]) -> Tensor:
    """The likeliest settings that L-BFGS finds, with one evaluation for each of the steps.

    Few runs cannot settle many settings, so a prior of strength `pull` holds each near the start.
    Its tails are heavy, which lets a setting go far if the runs plainly ask for that.
    """
    best, lowest, remaining = start, np.inf, iter(steps)
    pull /= len(x) * _effective_outputs(start, x, y)

    def loss(vector: Any) -> tuple[float, Any]:
        nonlocal best, lowest
        next(remaining)
        settings = start.new_tensor(vector)
        value, gradient = likelihood(settings, x, y)
        squares = ((settings - start) / 2).square()
        value += 4 * pull * float(squares.log1p().sum())
        gradient += 2 * pull * (settings - start) / (1 + squares)
        if value < lowest:
            best, lowest = settings, value
        return value, gradient.cpu().numpy()

    least = torch.full_like(start, _LOWEST)
    Covariance.of(least).bends.fill_(-_HIGHEST)
    bounds = [(own, _HIGHEST) for own in least.tolist()]
    # SciPy's threads would go on spinning after each step, in the way of torch's.
    with suppress(StopIteration), _pools().limit(limits=1, user_api="blas"):
        minimize(loss, start.cpu().numpy(), jac=True, bounds=bounds, options={"ftol": _TOLERANCE})
    return best


def likelihood(settings: Tensor, x: Tensor, y: Tensor) -> tuple[float, Tensor]:
    """Minus twice its logarithm for each value of `(n, modes, C)`, with each channel at its best
    amplitude: the mean of log tr(YᵀK⁻¹Y), plus log|K| / n.

    Also its gradient, Σ W ∘ ∂K with W = K⁻¹ / n − the mean of K⁻¹YYᵀK⁻¹ / tr(YᵀK⁻¹Y).
    """
    settings = settings.detach().requires_grad_()
    with torch.enable_grad():
        matrix = Covariance.of(settings).of_observations(x)
    factor = factor_of(matrix.detach())
    solved = torch.cholesky_solve(y.flatten(1), factor).reshape(y.shape)
    fits = (y * solved).sum((0, 1)).abs() + 1e-300
    value = fits.log().mean() + 2 * factor.diagonal().log().mean()
    scaled = (solved / fits.sqrt()).flatten(1)
    weights = torch.cholesky_inverse(factor).T.addmm_(
        scaled, scaled.T, beta=1 / len(x), alpha=-1 / len(fits)
    )
    return float(value), torch.autograd.grad(matrix, settings, weights)[0]


def _effective_outputs(settings: Tensor, x: Tensor, y: Tensor) -> float:
    """How many independent outputs the modes and channels are worth: tr(S)² / tr(S²), for the
    covariance S of the whitened values."""
    factor = factor_of(Covariance.of(settings).of_observations(x))
    white = torch.linalg.solve_triangular(factor, y.flatten(1), upper=False).reshape(y.shape)
    white = (white / (white.norm(dim=(0, 1)) + 1e-300)).flatten(1)
    gram = white @ white.T
    worth = float(gram.trace() ** 2 / (gram.square().sum() + 1e-300))
    return min(max(worth, 1.0), _MOST_EFFECTIVE_MODES)
