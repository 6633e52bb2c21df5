"""What the kernel model fits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import ridge
from cdeeponet_plugins.models.covariance import exact_factor_of
from cdeeponet_plugins.models.solved_operator import KernelSolution

_LEAST_RIDGE = 1e-13
"""As a share of the prior variance, for a Cholesky factor to exist."""


class KernelOperator(KernelSolution):
    """A solved kernel ridge regression: a weighted sum of kernels at the training inputs."""

    def encoded(self, batch: cd.Batch) -> cd.Batch:
        batch = super().encoded(batch)
        components = toolkit.project(self.facts, batch.inputs)
        return replace(batch, inputs=torch.cat([components] * 2, dim=1) * self.facts["scales"])

    def answer(self, batch: cd.Batch, features: bool) -> toolkit.Answer:
        """The error features are the typical error at each point, and the predictive variance."""
        facts = self.facts
        mean, typical_error = facts["per_point"].chunk(2, dim=1)
        gram = ridge.gram(batch.inputs, facts["centres"], facts["shape"])
        field = (gram @ facts["coefficients"]).unflatten(1, mean.shape) + mean
        center = self.reader(field, batch.points)
        if not features:
            return toolkit.Answer(center)
        explained = (gram[:, : len(facts["root"])] @ facts["root"]).square_().sum(1)
        unexplained = ridge.prior_variance(batch.inputs, facts["shape"]) - explained
        variance = (unexplained.clamp_min(0) + facts["ridge"]).log()[:, None, None]
        typical_error = self.reader(typical_error.expand(len(batch), -1, -1), batch.points)
        found = torch.stack(torch.broadcast_tensors(typical_error, variance)).movedim(0, -1)
        return toolkit.Answer(center, error_features=found)

    def solved_for(self, data: cd.OperatorData, solved: cd.Array) -> Self:
        facts, batch = self.facts, self.encoded(self.normaliser.labelled(data))
        assert batch.targets is not None
        y = (batch.targets - facts["per_point"].chunk(2, dim=1)[0]).flatten(1)
        size = ridge.prior_variance(facts["centres"], facts["shape"]).mean()
        solution = {"centres": batch.inputs, "ridge": facts["ridge"].maximum(_LEAST_RIDGE * size)}
        factor = _factor(facts | solution)
        identity = torch.eye(len(y)).to(y)
        solution["coefficients"] = torch.cholesky_solve(y, factor)
        solution["root"] = torch.linalg.solve_triangular(factor.T, identity, upper=True)
        return type(self)(self.normaliser, facts | solution, None, self.device)

    def regressions(self) -> Iterator[toolkit.Regression]:
        mean, typical = (own.cpu().numpy() for own in self.facts["per_point"].chunk(2, dim=1))
        scaling = self.normaliser.targets

        def outputs(values: Any) -> Any:
            middle, scale, shift = (
                toolkit.like(values, own) for own in (mean, scaling.scale, scaling.shift)
            )
            return (values + middle) * scale + shift

        yield toolkit.Regression(
            self._whole_factor,
            self.facts["coefficients"].unflatten(1, mean.shape).cpu().numpy(),
            np.exp(typical),
            outputs,
        )

    def kernel_rows(self, x: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        facts = self.facts
        prior = ridge.prior_variance(x, facts["shape"]) + facts["ridge"]
        yield ridge.gram(x, facts["centres"], facts["shape"]), prior

    @cached_property
    def _whole_factor(self) -> cd.Array:
        return _factor(self.facts).cpu().numpy()

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        facts = {name: torch.from_numpy(fact) for name, fact in state["facts"].items()}
        normaliser = toolkit.Normaliser.restore(state["normaliser"])
        return cls(normaliser, facts, parts[0] if parts else None, toolkit.choose_device(device))


def _factor(facts: cd.Facts) -> torch.Tensor:
    matrix = ridge.gram(facts["centres"], facts["centres"], facts["shape"])
    matrix.diagonal().add_(facts["ridge"])
    return exact_factor_of(matrix)
