"""Kernel ridge regression with many outputs, tuned by leave-one-out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

_FREE_DIRECTIONS, _FOR_THE_VARIANCE = 24, 256
_RIDGES = [10 ** (half / 2) for half in range(-31, 3)]
"""Those that are tried, as shares of the largest eigenvalue."""


def gram(a: Tensor, b: Tensor, shape: Tensor) -> Tensor:
    """A Gaussian, a Matérn 3/2 and a linear kernel, mixed.

    A row holds the features for distances and then those for the linear part. `shape` is the
    Matérn kernel's weight, its inverse length, and a constant as large as the linear part. Without
    that, centred outputs would give a left-out function away as minus the sum of the others.
    """
    (near_a, line_a), (near_b, line_b) = a.chunk(2, dim=1), b.chunk(2, dim=1)
    squares = near_a.square().sum(1, keepdim=True) + near_b.square().sum(1)
    squares = squares.addmm_(near_a, near_b.T, alpha=-2).clamp(1e-30, 200)
    if not squares.requires_grad:  # the same, in place
        distance = squares.sqrt().mul_(-shape[1])
        rough = distance.clamp_min(-100).exp_().mul_(distance.neg_().add_(1))
        found = squares.neg_().exp_().addcmul_(rough, shape[0]).add_(shape[2])
        return found.addmm_(line_a, line_b.T)
    distance = shape[1] * squares.sqrt()
    rough = (1 + distance) * (-distance.clamp_max(100)).exp()
    return (-squares).exp() + shape[0] * rough + shape[2] + line_a @ line_b.T


class _Logs(NamedTuple):
    """The settings that are tuned, each on a logarithmic scale on which a step of 1 is large."""

    closeness: Tensor
    """The inverse length of the Gaussian kernel."""
    linear_weight: Tensor
    matern_weight: Tensor
    matern_closeness: Tensor
    ridge: Tensor
    distance_power: Tensor
    linear_power: Tensor
    """How a direction's relevance follows its deviation, in distances and in the linear part."""
    departures: Tensor
    """Of the leading directions' relevance from that rule."""

    @classmethod
    def of(cls, vector: Tensor) -> "_Logs":
        return cls._make([*vector[:_SINGLE_SETTINGS], vector[_SINGLE_SETTINGS:]])

    def scales(self, deviations: Tensor) -> Tensor:
        relative = (deviations / deviations[0]).log()
        profile = (relative * (1 + self.distance_power / 4)).exp()
        departures = pad(self.departures / 2, (0, len(profile) - len(self.departures))).exp()
        near = self.closeness.exp() * profile / profile.norm() * departures
        line = (relative * (1 + self.linear_power / 4)).exp()
        return torch.cat([near, self.linear_weight.exp() * line / line.norm()])

    def shape(self) -> Tensor:
        logs = [2 * self.matern_weight, self.matern_closeness / 2, 2 * self.linear_weight]
        return torch.stack(logs).exp()


_SINGLE_SETTINGS = len(_Logs._fields) - 1
_STARTS = {
    "smooth and exact": [-2.5, -1, -12, 0, -13, 0, 0],
    "moderate": [-1, -1, -5, 0, -7, 0, 0],
    "rough or noisy": [-0.7, -1, -1, 0, -2.5, 0, 0],
}


def tune(x: Tensor, deviations: Tensor, y: Tensor, steps: Iterable[float]) -> tuple[Tensor, Tensor]:
    """The scales of the whitened `x` in both parts of the kernel, and the kernel's shape.

    Minimises the mean leave-one-out error. Every direction's relevance follows a power of its
    deviation, from which the leading ones may depart at a price.
    """

    def loss(vector: Tensor) -> Tensor:
        logs = _Logs.of(vector)
        features = x.repeat(1, 2) * logs.scales(deviations)
        matrix = gram(features, features, logs.shape())
        # The floor keeps the search from kernels so flat that rounding limits the final solution.
        ridge = matrix.diagonal().mean() * (1e-11 + (2 * logs.ridge).exp())
        factor, failed = torch.linalg.cholesky_ex(matrix + torch.diag(ridge.expand(len(x))))
        if failed:
            return vector.new_tensor(torch.inf)
        inverse = torch.cholesky_inverse(factor)
        errors = (inverse @ y / inverse.diagonal()[:, None]).norm(dim=1)
        return (errors.mean() + 1e-12).log() + logs.departures.square().sum() / (2 * len(x))

    free = min(_FREE_DIRECTIONS, len(deviations))
    start = min((pad(x.new_tensor(own), (0, free)) for own in _STARTS.values()), key=loss)
    logs = _Logs.of(_rprop(loss, start, steps))
    return logs.scales(deviations), logs.shape()


def _rprop(loss: Callable[[Tensor], Tensor], start: Tensor, steps: Iterable[float]) -> Tensor:
    """The best point found. Written out, since importing torch's optimisers takes longer."""
    best, lowest, point = start, torch.inf, start.clone().requires_grad_()
    stride, last_sign = torch.full_like(start, 0.25), torch.zeros_like(start)
    history: list[float] = []
    for _ in steps:
        if not (value := loss(point)).isfinite():
            break
        if value < lowest:
            best, lowest = point.detach().clone(), float(value.detach())
        history.append(lowest)
        if len(history) > 8 and history[-8] - lowest < 0.01:
            break
        sign = torch.autograd.grad(value, point)[0].sign()
        turned, went_on = sign * last_sign < 0, sign * last_sign > 0
        stride = torch.where(turned, stride / 2, torch.where(went_on, 1.2 * stride, stride))
        stride, last_sign = stride.clamp(0.01, 1), torch.where(turned, 0, sign)
        point = (point.detach() - stride * last_sign).requires_grad_()
    return best


@dataclass(frozen=True)
class Solution:
    """Predicts `k @ coefficients` with variance `k(x, x) - ‖k @ root‖²`, for `k` at the centres.

    `root` may have rows for only the first centres.
    """

    centres: Tensor
    coefficients: Tensor
    root: Tensor
    ridge: Tensor
    errors: Tensor
    variances: Tensor
    """Both for the leading training functions, each as if it had been left out."""


def solve_exactly(features: Tensor, y: Tensor, probe: Tensor, shape: Tensor) -> Solution:
    """One eigendecomposition gives the leave-one-out errors of `probe` for every ridge."""
    values, vectors = torch.linalg.eigh(gram(features, features, shape))
    values, squares, projected = values.clamp_min(0), vectors.square(), vectors.T @ probe

    def error(ridge: Tensor) -> Tensor:
        inverse = 1 / (values + ridge)
        return ((vectors @ (projected * inverse[:, None])).norm(dim=1) / (squares @ inverse)).mean()

    ridge = min(values[-1] * y.new_tensor(_RIDGES), key=error)
    root = vectors * (values + ridge).rsqrt()
    coefficients, variances = root @ (root.T @ y), 1 / root.square().sum(1)
    errors = coefficients * variances[:, None]
    if len(y) > _FOR_THE_VARIANCE:
        root, variances = _variances_given_the_first(features, shape, ridge)
    return Solution(features, coefficients, root, ridge, errors, variances)


def _variances_given_the_first(
    features: Tensor, shape: Tensor, ridge: Tensor
) -> tuple[Tensor, Tensor]:
    """The `root` and `variances` of a `Solution` that knows only the first few functions.

    As a sign of how large an error will be they do as well, at a small part of the cost.
    """
    first, others = features[:_FOR_THE_VARIANCE], features[_FOR_THE_VARIANCE:]
    values, vectors = torch.linalg.eigh(gram(first, first, shape))
    root = vectors * (values.clamp_min(0) + ridge).rsqrt()
    explained = (gram(others, first, shape) @ root).square().sum(1)
    unexplained = (prior_variance(others, shape) - explained).clamp_min(0)
    return root, torch.cat([1 / root.square().sum(1), unexplained + ridge])


def solve_low_rank(
    features: Tensor, y: Tensor, probe: Tensor, shape: Tensor, rank: int
) -> Solution:
    """Nyström's method, with the last `rank` functions as centres and memory for rank² values."""
    centres = features[-rank:].clone()
    values, vectors = torch.linalg.eigh(gram(centres, centres, shape))
    kept = values > 1e-15 * values[-1]
    whiten = vectors[:, kept] / values[kept].sqrt()
    normal, moments = y.new_zeros(whiten.shape[1], whiten.shape[1]), 0
    for part, target, probed in zip(*(t.split(2048) for t in (features, y, probe)), strict=True):
        basis = gram(part, centres, shape) @ whiten
        normal += basis.T @ basis
        moments = moments + basis.T @ torch.cat([target, probed], dim=1)
    values, vectors = torch.linalg.eigh(normal)
    values, rotate = values.clamp_min(0), whiten @ vectors
    targets, probes = (vectors.T @ moments).split([y.shape[1], probe.shape[1]], dim=1)
    judged = slice(min(rank, len(features) - rank // 2))
    basis = gram(features[judged], centres, shape) @ rotate

    def left_out(ridge: Tensor, truth: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        weighted = basis / (values + ridge)
        slack = (1 - (weighted * basis).sum(1)).clamp_min(1e-9)
        return (truth[judged] - weighted @ projected) / slack[:, None], ridge / slack

    ridge = min(
        values[-1] * y.new_tensor(_RIDGES),
        key=lambda r: left_out(r, probe, probes)[0].norm(dim=1).mean(),
    )
    errors, variances = left_out(ridge, y, targets)
    unexplained = prior_variance(features[judged], shape) - basis.square().sum(1)
    coefficients, root = (
        rotate @ (targets / (values + ridge)[:, None]),
        rotate * (values / (values + ridge)).sqrt(),
    )
    return Solution(
        centres, coefficients, root, ridge, errors, variances + unexplained.clamp_min(0)
    )


def prior_variance(features: Tensor, shape: Tensor) -> Tensor:
    """k(x, x)."""
    return 1 + shape[0] + shape[2] + features.chunk(2, dim=1)[1].square().sum(1)
