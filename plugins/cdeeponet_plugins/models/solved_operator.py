"""What the operators of the models with a fit of their own share."""

from typing import Any

import torch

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
