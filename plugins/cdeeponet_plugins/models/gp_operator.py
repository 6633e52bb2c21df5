"""What the `gp` model fits."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.process import Covariance, factor_of
from cdeeponet_plugins.models.solved_operator import SolvedOperator

MOST_CHANNELS = 128
NEIGHBOURS = 192
"""The variance goes by so many of the training runs, which keeps predicting quick."""


def features_of(facts: cd.Facts, parameters: Tensor) -> Tensor:
    """The parameters beside the logarithms of those that span decades, all standardised."""
    logs = parameters[:, facts["logged"]].maximum(facts["least"]).log()
    return (torch.cat([parameters, logs], dim=1) - facts["feature_mean"]) / facts["feature_scale"]


class GPOperator(SolvedOperator):
    """A solved Gaussian process for each channel, of its values or of their logarithms."""

    def __init__(
        self, normaliser: toolkit.Normaliser, facts: cd.Facts, device: torch.device
    ) -> None:
        super().__init__(normaliser, facts, None, device)
        self.covariances = [Covariance.of(own) for own in self.facts["settings"]]
        neighbours = self.facts["centres"][:NEIGHBOURS]
        self.factors = [factor_of(own.of_observations(neighbours)) for own in self.covariances]

    def encoded(self, batch: cd.Batch) -> cd.Batch:
        batch = super().encoded(batch)
        return replace(batch, inputs=features_of(self.facts, batch.inputs))

    def pieces(self, batch: cd.Batch) -> Any:
        size = max(1, 2**16 // max(len(self.facts["centres"]), batch.size * batch.channels))
        return ((slice(start, start + size), slice(None)) for start in range(0, len(batch), size))

    def answer(self, batch: cd.Batch, features: bool) -> toolkit.Answer:
        """The error features are the typical error at each value, and the predictive variance."""
        facts, fields, variances = self.facts, [], []
        for channel, covariance in enumerate(self.covariances):
            between = covariance(batch.inputs, facts["centres"])
            fields.append(
                between @ facts["coefficients"][channel] + batch.inputs @ facts["slopes"][channel]
            )
            if features:
                variances.append(self.variance(channel, batch.inputs, between[:, :NEIGHBOURS]))
        field = self.reader(torch.stack(fields, dim=-1) + facts["mean"], batch.points)
        center = self.unwarped(field)
        if not features:
            return toolkit.Answer(center)
        typical = self.reader(facts["typical"].expand(len(batch), -1, -1), batch.points)
        found = self.error_features(center, typical, torch.stack(variances, dim=-1))
        return toolkit.Answer(center, error_features=found)

    def variance(self, channel: int, x: Tensor, to_neighbours: Tensor) -> Tensor:
        explained = torch.linalg.solve_triangular(
            self.factors[channel], to_neighbours.T, upper=False
        )
        prior = self.covariances[channel].variance(x)
        return (prior - explained.square().sum(0)).maximum(1e-13 * prior)

    def unwarped(self, field: Tensor) -> Tensor:
        """From `(N, P, C)` values of the processes to those of the outputs."""
        low, high = self.facts["log_range"]
        return torch.where(
            self.facts["in_logs"], field.clamp(low, high).exp(), field.maximum(self.facts["floor"])
        )

    def error_features(self, center: Tensor, typical: Tensor, variances: Tensor) -> Tensor:
        """Both as logarithms. The error of a logarithm is a share of the centre."""
        size = typical + torch.where(self.facts["in_logs"], center, 1).log()
        return torch.stack(torch.broadcast_tensors(size, variances.log()[:, None]), dim=-1)

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        facts = {name: torch.from_numpy(fact) for name, fact in state["facts"].items()}
        if len(facts["settings"]) > MOST_CHANNELS:
            raise cd.FileError("The Gaussian process in this model file is damaged.")
        return cls(
            toolkit.Normaliser.restore(state["normaliser"]), facts, toolkit.choose_device(device)
        )
