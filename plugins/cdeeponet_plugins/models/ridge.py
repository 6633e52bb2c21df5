"""Kernel ridge regression with many outputs, tuned by leave-one-out."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

_FREE_DIRECTIONS = 24
_RIDGES = 10.0 ** torch.arange(-15.5, 1.1, 0.5, dtype=torch.float64)


def gram(a: Tensor, b: Tensor, shape: Tensor) -> Tensor:
    """A Gaussian, a Matérn 3/2 and a linear kernel, mixed.

    A row holds the features for distances and then those for the linear part. `shape` is the
    Matérn kernel's weight, its inverse length, and a constant as large as the linear part. Without
    that, centred outputs would give a left-out function away as minus the sum of the others.
    """
    (near_a, line_a), (near_b, line_b) = a.chunk(2, dim=1), b.chunk(2, dim=1)
    squares = near_a.square().sum(1, keepdim=True) + near_b.square().sum(1) - 2 * near_a @ near_b.T
    squares = squares.clamp(1e-30, 200)
    distance = shape[1] * squares.sqrt()
    rough = (1 + distance) * (-distance.clamp_max(100)).exp()
    return (-squares).exp() + shape[0] * rough + shape[2] + line_a @ line_b.T


def tune(x: Tensor, deviations: Tensor, y: Tensor, steps: Iterable[float]) -> tuple[Tensor, Tensor]:
    """The scales of the whitened `x` in both parts of the kernel, and the kernel's shape.

    Minimises the mean leave-one-out error. Every direction's relevance follows a power of its
    deviation, from which the leading ones may depart at a price.
    """
    relative, free = (deviations / deviations[0]).log(), min(_FREE_DIRECTIONS, len(deviations))

    def unpack(p: Tensor) -> tuple[Tensor, Tensor]:
        profile = (relative * (1 + p[5] / 4)).exp()
        near = (
            profile
            / profile.norm()
            * torch.nn.functional.pad(p[7:] / 2, (0, len(profile) - free)).exp()
        )
        line = (relative * (1 + p[6] / 4)).exp()
        scales = torch.cat([p[0].exp() * near, p[1].exp() * line / line.norm()])
        return scales, torch.stack([(2 * p[2]).exp(), (p[3] / 2).exp(), (2 * p[1]).exp()])

    def loss(p: Tensor) -> Tensor:
        scales, shape = unpack(p)
        features = x.repeat(1, 2) * scales
        matrix = gram(features, features, shape)
        # The floor keeps the search from kernels so flat that rounding limits the final solution.
        ridge = matrix.diagonal().mean() * (1e-11 + (2 * p[4]).exp())
        factor, failed = torch.linalg.cholesky_ex(matrix + torch.diag(ridge.expand(len(x))))
        if failed:
            return p.new_tensor(torch.inf)
        inverse = torch.cholesky_inverse(factor)
        errors = (inverse @ y / inverse.diagonal()[:, None]).norm(dim=1)
        return (errors.mean() + 1e-12).log() + p[7:].square().sum() / (2 * len(x))

    # Starts for a smooth and exact operator, a moderate one, and a rough or noisy one.
    starts: list[list[float]] = [
        [-2.5, -1, -12, 0, -13],
        [-1, -1, -5, 0, -7],
        [-0.7, -1, -1, 0, -2.5],
    ]
    best = min((x.new_tensor([*start, *[0] * (2 + free)]) for start in starts), key=loss)
    p, lowest = best.clone().requires_grad_(), torch.inf
    # Rprop, written out since importing torch's optimisers takes longer than this search.
    stride, last = torch.full_like(best, 0.25), torch.zeros_like(best)
    history: list[float] = []
    for _ in steps:
        if not (value := loss(p)).isfinite():
            break
        if value < lowest:
            best, lowest = p.detach().clone(), float(value.detach())
        history.append(lowest)
        if len(history) > 8 and history[-8] - lowest < 0.01:
            break
        sign = torch.autograd.grad(value, p)[0].sign()
        stride = (stride * stride.new_tensor([0.5, 1, 1.2])[(sign * last).long() + 1]).clamp(
            0.01, 1
        )
        last = sign * (sign * last >= 0)
        p = (p.detach() - stride * last).requires_grad_()
    return unpack(best)


@dataclass(frozen=True)
class Solution:
    """Predicts `k @ coefficients` with variance `k(x, x) - ‖k @ root‖²`, for `k` at the centres."""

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

    ridge = min(values[-1] * _RIDGES.to(y), key=error)
    root = vectors * (values + ridge).rsqrt()
    coefficients, variances = root @ (root.T @ y), 1 / root.square().sum(1)
    return Solution(
        features, coefficients, root, ridge, coefficients * variances[:, None], variances
    )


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
        values[-1] * _RIDGES.to(y), key=lambda r: left_out(r, probe, probes)[0].norm(dim=1).mean()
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
