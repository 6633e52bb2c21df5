"""What the kernel model fits."""

from dataclasses import replace
from math import prod
from typing import Any, Self

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import ridge
from cdeeponet_plugins.models.grids import GridReader
from cdeeponet_plugins.models.levels import Levels


class KernelOperator(toolkit.TensorOperator):
    """A solved kernel ridge regression: a weighted sum of kernels at the training inputs."""

    def __init__(
        self,
        normaliser: toolkit.Normaliser,
        facts: cd.Facts,
        base: cd.Operator | None,
        device: torch.device,
    ) -> None:
        super().__init__(normaliser, base, device)
        # Laid out as they come back from a file, since the layout changes how sums round.
        self.facts = {name: fact.to(device).contiguous() for name, fact in facts.items()}
        self.reader = GridReader(self.facts) if "order" in facts else Levels(self.facts["points"])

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
        center = self._at(field, batch.points)
        if not features:
            return toolkit.Answer(center)
        explained = (gram @ facts["root"]).square().sum(1)
        unexplained = ridge.prior_variance(batch.inputs, facts["shape"]) - explained
        variance = (unexplained.clamp_min(0) + facts["ridge"]).log()[:, None, None]
        typical_error = self._at(typical_error.expand(len(batch), -1, -1), batch.points)
        found = torch.stack(torch.broadcast_tensors(typical_error, variance), dim=-1)
        return toolkit.Answer(center, error_features=found)

    def _at(self, field: Tensor, points: cd.Points) -> Tensor:
        """From values at the training points to values at these."""
        if isinstance(self.reader, GridReader):
            return self.reader(field[:, self.facts["order"]], points)
        index = points.spread(self.reader(points.distinct))
        return field.gather(1, index[..., None].expand(len(field), -1, field.shape[2]))

    def state(self) -> dict[str, Any]:
        facts = {name: fact.cpu().numpy() for name, fact in self.facts.items()}
        return {"normaliser": self.normaliser.state(), "facts": facts}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        facts = {name: torch.from_numpy(fact) for name, fact in state["facts"].items()}
        if "order" in facts and prod(facts["sizes"].tolist()) != len(facts["order"]):
            raise cd.FileError("The grid of the kernel in this model file is damaged.")
        normaliser = toolkit.Normaliser.restore(state["normaliser"])
        return cls(normaliser, facts, parts[0] if parts else None, toolkit.choose_device(device))
