"""One step in time of a state that is a plain vector."""

from itertools import combinations_with_replacement
from math import comb
from typing import Any

import torch
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.layer_sizes import zeroed
from cdeeponet_plugins.models.step_layout import Given, Pairs
from cdeeponet_plugins.models.step_network import Step

_MOST_COMPONENTS, _MOST_TERMS, _MOST_PAIRS = 128, 400, 20_000
_PAIRS_FOR_A_TERM = 10
_CLEARLY_BETTER = 0.8
_REACH = 2.0
"""Products and the network see inputs only up to so many times the largest in training."""


def least_squares(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The coefficients, and the root mean square error on the last fifth if that is left out."""

    def solved(x: Tensor, y: Tensor) -> Tensor:
        normal = x.T @ x
        normal.diagonal().add_(1e-13 * normal.trace() + 1e-30)
        found: Tensor = torch.linalg.solve(normal, x.T @ y)
        return found

    most = max(1, 4 * len(x) // 5)
    return solved(x, y), (x[most:] @ solved(x[:most], y[:most]) - y[most:]).square().mean().sqrt()


class VectorStep(Step):
    """The best polynomial step of degree 1 to 3, corrected by gated layers. Both then train."""

    mean: Tensor
    whitening: Tensor
    loudness: Tensor
    reach: Tensor
    factors: Tensor
    """`(degree, products)`: which inputs each product multiplies, where the last input is 1."""
    coefficients: Tensor
    directions: Tensor
    """`(terms, K)`: changes of the coefficients that move the prediction independently."""

    @staticmethod
    def study(pairs: Pairs) -> cd.Facts:
        some = slice(None, None, -(-len(pairs.following) // _MOST_PAIRS))
        given, following = _flat(pairs.given)[some], pairs.following[some]
        found = toolkit.principal_components(given, 1e-12, _MOST_COMPONENTS)
        whitening = found["directions"] / found["deviations"]
        x, deviations = (given - found["mean"]) @ whitening, found["deviations"]
        best = None
        for degree in (1, 2, 3):
            most = min(_MOST_TERMS, len(x) // _PAIRS_FOR_A_TERM)
            leading = sum(comb(n + 1 + degree, degree) <= most for n in range(x.shape[1]))
            factors = _factors(x.shape[1], leading, degree)
            coefficients, error = least_squares(terms := _terms(x, x, factors), following)
            if best is None or error < _CLEARLY_BETTER * best[0]:
                best = error, factors, terms, coefficients
        assert best is not None
        _, factors, terms, coefficients = best
        scale = (following - terms @ coefficients).square().mean(0).sqrt()
        variances, directions = torch.linalg.eigh(terms.T @ terms / len(terms))
        return {
            "mean": found["mean"],
            "whitening": whitening,
            "loudness": (deviations / deviations[0]) ** 0.5,
            "reach": _REACH * x.abs().amax(0),
            "factors": factors,
            "coefficients": coefficients,
            "directions": directions / (variances + 1e-6 * variances[-1]).sqrt(),
            "scale": scale + 1e-3 * scale.max() + 1e-7,
        }

    def __init__(
        self, facts: cd.Facts, example: Given, width: int | None, depth: int | None
    ) -> None:
        super().__init__()
        names = ("mean", "whitening", "loudness", "reach", "factors", "coefficients", "directions")
        for name in (*names, "scale"):
            self.register_buffer(name, facts[name], persistent=False)
        width, channels = width or 48, len(self.scale)
        self.change = nn.Parameter(torch.zeros_like(self.coefficients, dtype=torch.float32))
        self.lift = nn.Linear(len(self.reach), width)
        self.layers = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth or 4))
        self.project = zeroed(nn.Linear(width, 2 * channels))
        self.stretches, self.unrolled, self.noise = 128, 8, 0.0

    def prepared(self) -> Any:
        return self.coefficients + self.directions @ self.change * (0.1 * self.scale)

    def forward(self, given: Given, prepared: Any) -> tuple[Tensor, Tensor, Tensor]:
        x = (_flat(given) - self.mean) @ self.whitening
        bounded = x.clamp(-self.reach, self.reach)
        hidden = self.lift(bounded * self.loudness)
        for layer in self.layers:
            value, gate = layer(hidden).chunk(2, dim=1)
            hidden = torch.addcmul(hidden, value, gate.tanh(), value=0.5)
        correction, log_error = self.project(hidden).chunk(2, dim=1)
        return _terms(x, bounded, self.factors) @ prepared, correction, log_error


def _flat(given: Given) -> Tensor:
    return torch.cat([given.states.flatten(1), given.numbers], dim=1)


def _factors(inputs: int, leading: int, degree: int) -> Tensor:
    """Of every product of the leading inputs up to that degree, but for the inputs themselves."""
    products = combinations_with_replacement([*range(leading), inputs], degree)
    return torch.tensor([own for own in products if own.count(inputs) != degree - 1]).T


def _terms(x: Tensor, bounded: Tensor, factors: Tensor) -> Tensor:
    rows = nn.functional.pad(bounded.T, (0, 0, 0, 1), value=1.0)
    products = rows.index_select(0, factors[0])
    for own in factors[1:]:
        products = products * rows.index_select(0, own)
    return torch.cat([x, products.T], dim=1)
