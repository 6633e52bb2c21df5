"""What the kernel model fits."""

from dataclasses import replace
from typing import Any, Self

import torch

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import ridge
from cdeeponet_plugins.models.solved_operator import SolvedOperator


class KernelOperator(SolvedOperator):
    """A solved kernel ridge regression: a weighted sum of kernels at the training inputs."""

    def encoded(self, batch: cd.Batch) -> cd.Batch:
        batch = super().encoded(batch)
        components = toolkit.project(self.facts, batch.inputs)
        return replace(batch, inputs=components.repeat(1, 2) * self.facts["scales"])

    def answer(self, batch: cd.Batch, features: bool) -> toolkit.Answer:
        """The error features are the typical error at each point, and the predictive variance."""
        facts = self.facts
        mean, typical_error = facts["per_point"].chunk(2, dim=1)
        gram = ridge.gram(batch.inputs, facts["centres"], facts["shape"])
        field = (gram @ facts["coefficients"]).unflatten(1, mean.shape) + mean
        center = self.reader(field, batch.points)
        if not features:
            return toolkit.Answer(center)
        explained = (gram @ facts["root"]).square().sum(1)
        unexplained = ridge.prior_variance(batch.inputs, facts["shape"]) - explained
        variance = (unexplained.clamp_min(0) + facts["ridge"]).log()[:, None, None]
        typical_error = self.reader(typical_error.expand(len(batch), -1, -1), batch.points)
        found = torch.stack(torch.broadcast_tensors(typical_error, variance), dim=-1)
        return toolkit.Answer(center, error_features=found)

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        facts = {name: torch.from_numpy(fact) for name, fact in state["facts"].items()}
        normaliser = toolkit.Normaliser.restore(state["normaliser"])
        return cls(normaliser, facts, parts[0] if parts else None, toolkit.choose_device(device))
