"""What the `gp` model fits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.covariance import Covariance, exact_factor_of, factor_of
from cdeeponet_plugins.models.output_warp import OutputWarp
from cdeeponet_plugins.models.parameters import bounded, standardised
from cdeeponet_plugins.models.solved_operator import KernelSolution

MOST_CHANNELS = 128
NEIGHBOURS = 192
"""The variance goes by so many of the training runs, which keeps predicting quick."""


def features_of(facts: cd.Facts, parameters: Tensor) -> Tensor:
    """The rows that a `Covariance` takes."""
    sizes = bounded(facts, parameters) / facts["feature_size"]
    return torch.cat([standardised(facts, parameters), sizes], dim=1)


class GPOperator(KernelSolution):
    """A solved Gaussian process for each channel, of its values or of a warp of them."""

    channels_apart = True

    def __init__(
        self, normaliser: toolkit.Normaliser, facts: cd.Facts, device: torch.device
    ) -> None:
        super().__init__(normaliser, facts, None, device)
        self.kernels = [
            Covariance.of(own, float(facts["farthest"])) for own in self.facts["settings"]
        ]
        self.warp = OutputWarp(*self.facts["warp"])
        neighbours = self.facts["centres"][:NEIGHBOURS]
        self.factors = [factor_of(own.of_observations(neighbours)) for own in self.kernels]

    def encoded(self, batch: cd.Batch) -> cd.Batch:
        batch = super().encoded(batch)
        return replace(batch, inputs=features_of(self.facts, batch.inputs))

    def pieces(self, batch: cd.Batch) -> Any:
        size = max(1, 2**16 // max(len(self.facts["centres"]), batch.size * batch.channels))
        return ((slice(start, start + size), slice(None)) for start in range(0, len(batch), size))

    def answer(self, batch: cd.Batch, features: bool) -> toolkit.Answer:
        """The error features are the typical error at each value, and the predictive variance."""
        facts, fields, variances = self.facts, [], []
        z = batch.inputs.chunk(2, dim=1)[0]
        for channel, kernel in enumerate(self.kernels):
            between = kernel(batch.inputs, facts["centres"])
            fields.append(between @ facts["coefficients"][channel] + z @ facts["slopes"][channel])
            if features:
                variances.append(self.variance(channel, batch.inputs, between[:, :NEIGHBOURS]))
        field = self.reader(torch.stack(fields, dim=-1) + facts["mean"], batch.points)
        if not features:
            return toolkit.Answer(self.center(field))
        typical = self.reader(facts["typical"].expand(len(batch), -1, -1), batch.points)
        found = self.error_features(field, typical, torch.stack(variances, dim=-1))
        return toolkit.Answer(self.center(field), error_features=found)

    def variance(self, channel: int, x: Tensor, to_neighbours: Tensor) -> Tensor:
        explained = torch.linalg.solve_triangular(
            self.factors[channel], to_neighbours.T, upper=False
        )
        prior = self.kernels[channel].variance(x)
        return (prior - explained.square().sum(0)).maximum(1e-13 * prior)

    def center(self, field: Tensor) -> Tensor:
        """From `(N, P, C)` values of the processes to those of the outputs."""
        return self.warp.inverse(field.clamp(*self.facts["limits"]))

    def error_features(self, field: Tensor, typical: Tensor, variances: Tensor) -> Tensor:
        """Both as logarithms. The error of a logarithm is a share of the centre."""
        size = typical + self.warp.log_slope(field.clamp(*self.facts["limits"]))
        return torch.stack(torch.broadcast_tensors(size, variances.log()[:, None]), dim=-1)

    def solved_for(self, data: cd.OperatorData, solved: cd.Array) -> Self:
        batch = self.encoded(self.normaliser.labelled(data))
        assert batch.targets is not None
        flags = torch.from_numpy(solved.T.copy()).to(self.device)
        y = (self.warp(batch.targets) - self.facts["mean"]).where(flags.T[:, None], 0)
        coefficients = [
            torch.cholesky_solve(y[..., channel], _factor(kernel, batch.inputs, flags[channel]))
            for channel, kernel in enumerate(self.kernels)
        ]
        solution = {
            "centres": batch.inputs,
            "solved": flags,
            "coefficients": torch.stack(coefficients),
            "slopes": torch.zeros_like(self.facts["slopes"]),
        }
        return type(self)(self.normaliser, self.facts | solution, self.device)

    def regressions(self) -> Iterator[toolkit.Regression]:
        for channel, factor in enumerate(self._whole_factors):
            yield toolkit.Regression(
                factor,
                self.facts["coefficients"][channel, ..., None].cpu().numpy(),
                self.facts["typical"][:, channel, None].exp().cpu().numpy(),
                partial(self._outputs, channel),
            )

    def kernel_rows(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for kernel, solved in zip(self.kernels, self.facts["solved"], strict=True):
            yield kernel(x, self.facts["centres"]) * solved, kernel.variance(x)

    @cached_property
    def _whole_factors(self) -> list[cd.Array]:
        pairs = zip(self.kernels, self.facts["solved"], strict=True)
        return [_factor(kernel, self.facts["centres"], own).cpu().numpy() for kernel, own in pairs]

    def _outputs(self, channel: int, values: Any) -> Any:
        field = torch.as_tensor(values, device=self.device) + self.facts["mean"][:, channel, None]
        scale = float(self.normaliser.targets.scale[channel])
        found = self.warp.channel(channel).inverse(field).cpu() * scale
        return found if isinstance(values, Tensor) else found.numpy()

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        facts = {name: torch.from_numpy(fact) for name, fact in state["facts"].items()}
        if len(facts["settings"]) > MOST_CHANNELS:
            raise cd.FileError("The Gaussian process in this model file is damaged.")
        return cls(
            toolkit.Normaliser.restore(state["normaliser"]), facts, toolkit.choose_device(device)
        )


def _factor(kernel: Covariance, x: Tensor, solved: Tensor) -> Tensor:
    """A run that is not solved for is unrelated to all others."""
    matrix = kernel.of_observations(x)
    return exact_factor_of(matrix.where(solved & solved[:, None], matrix.diagonal().diag()))
