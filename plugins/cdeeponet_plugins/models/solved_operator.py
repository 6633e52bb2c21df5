"""What the operators of the models with a fit of their own share."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.places import PlaceReader


class FactsOperator(toolkit.TensorOperator):
    """An operator that keeps all that it has fitted in `facts`."""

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

    def state(self) -> dict[str, Any]:
        facts = {name: fact.cpu().numpy() for name, fact in self.facts.items()}
        return {"normaliser": self.normaliser.state(), "facts": facts}


class SolvedOperator(FactsOperator):
    """One whose facts are a solution at the places of the training outputs."""

    def __init__(
        self,
        normaliser: toolkit.Normaliser,
        facts: cd.Facts,
        base: cd.Operator | None,
        device: torch.device,
    ) -> None:
        super().__init__(normaliser, facts, base, device)
        self.reader = PlaceReader(self.facts)


class KernelSolution(SolvedOperator, toolkit.Solvable):
    """One that is a kernel ridge regression on its encoded inputs."""

    @abstractmethod
    def kernel_rows(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """As `covariances`, for encoded inputs."""

    def covariances(self, query: cd.Query) -> Iterator[tuple[cd.Array, cd.Array]]:
        for between, prior in self.kernel_rows(self.encoded(self.normaliser.batch(query)).inputs):
            yield between.cpu().numpy(), prior.cpu().numpy()

    def covariances_on_tensors(
        self, inputs: toolkit.Tensors, domain: cd.Domain
    ) -> Iterator[tuple[Tensor, Tensor]]:
        batch = self.encoded(self.normaliser.batch_of_tensors(inputs, domain, None))
        return ((between.cpu(), prior.cpu()) for between, prior in self.kernel_rows(batch.inputs))
