"""What the `coordinate` model fits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.coordinate_network import Architecture
from cdeeponet_plugins.models.parameters import standardised
from cdeeponet_plugins.models.solved_operator import FactsOperator

_SHARE_OF_THE_MEAN = 0.25
"""Of a function's mean disagreement, which is added everywhere: members may agree by chance."""
_FARTHEST = 30
"""In deviations of a parameter. It keeps single precision from overflowing."""
_VALUES_AT_A_TIME = 2**12


class CoordinateOperator(FactsOperator):
    """The median of the members, with their disagreement as its spread."""

    def __init__(
        self, normaliser: toolkit.Normaliser, facts: cd.Facts, device: torch.device
    ) -> None:
        super().__init__(normaliser, facts, None, device)
        sizes = len(facts["columns"]), facts["probes"].shape[1], normaliser.channels
        self.network = Architecture(*sizes, int(facts["width"]), int(facts["waves"]))

    def encoded(self, batch: cd.Batch) -> cd.Batch:
        batch = super().encoded(batch)
        z = standardised(self.facts, batch.inputs).clamp(-_FARTHEST, _FARTHEST)
        return replace(batch, inputs=z).to(self.device, torch.float32)

    def pieces(self, batch: cd.Batch) -> Iterator[tuple[slice, slice]]:
        values = _VALUES_AT_A_TIME * (1 if self.device.type == "cpu" else 64)
        rows = max(1, values // (batch.size + len(self.facts["probes"])))
        for start in range(0, len(batch), rows):
            for first in range(0, batch.size, 2 * values):
                yield slice(start, start + rows), slice(first, first + 2 * values)

    def answer(self, batch: cd.Batch, features: bool) -> toolkit.Answer:
        facts = self.facts
        center, local = self._center_and_disagreement(
            batch.inputs, batch.points.spread(batch.points.distinct)
        )
        # At fixed points, so that no value depends on which others are asked for.
        usual = self._center_and_disagreement(batch.inputs, facts["probes"])[1].mean(1, True)
        spread = facts["unit"] * (local + _SHARE_OF_THE_MEAN * usual + 1e-6)
        return toolkit.Answer(facts["zero"] + facts["unit"] * center, spread, spread)

    def _center_and_disagreement(self, z: Tensor, coords: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.facts["weights"]
        members = self.network(weights, z[:, None].expand(len(weights), -1, -1, -1), coords)
        center = _median(members)
        return center, (members - center).abs().mean(0)

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        facts = {name: torch.from_numpy(fact) for name, fact in state["facts"].items()}
        normaliser = toolkit.Normaliser.restore(state["normaliser"])
        operator = cls(normaliser, facts, toolkit.choose_device(device))
        if facts["weights"].shape[1:] != (operator.network.size,):
            raise cd.FileError("The coordinate network in this model file is damaged.")
        return operator


def _median(members: Tensor) -> Tensor:
    """By exchanging neighbours, which for a few members is much quicker than torch's own."""
    ordered = list(members)
    for turn in range(len(ordered)):
        for low in range(turn % 2, len(ordered) - 1, 2):
            pair = ordered[low], ordered[low + 1]
            ordered[low : low + 2] = torch.minimum(*pair), torch.maximum(*pair)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
