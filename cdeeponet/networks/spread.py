"""The small network that learns how large the errors of a fitted operator are."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from cdeeponet.interfaces.batch import Batch
from cdeeponet.interfaces.model import Facts, OperatorModel
from cdeeponet.interfaces.settings import Training
from cdeeponet.networks.layers import (
    FourierFeatures,
    frequencies,
    perceptron,
    principal_components,
    project,
)
from cdeeponet.networks.network import Network
from cdeeponet.networks.network_operator import NetworkOperator


class SpreadModel(OperatorModel):
    """Fills every slot of a head but the centre's, which stays that of the base operator.

    It is a stage of the core, and has no name under which it could be chosen.
    """

    width: PositiveInt = 16
    linear: bool = False
    """Whether the slots are only a linear function of the base's error features."""
    training: Training = Training(steps=400, batch_size=64, points=64, rate=1e-2, held_out=0.25)

    def study(self, train: Batch) -> Facts:
        assert train.base is not None
        facts = principal_components(train.inputs, floor=1e-8, most=32)
        sizes = _sizes(facts, train.inputs)
        return facts | {
            "waves": frequencies(train, 4),
            "trust": torch.tensor(min(1.0, len(train) / 100)),
            "base_range": torch.stack(train.base.flatten(0, 1).aminmax(dim=0)),
            "size_range": torch.stack(sizes.aminmax(dim=0)),
            "size_mean": sizes.mean(0),
            "size_deviation": sizes.std(0, correction=0) + 0.05,
        }

    def encode(self, facts: Facts, inputs: Tensor) -> Tensor:
        sizes = _sizes(facts, inputs).clamp(*facts["size_range"])
        sizes = (sizes - facts["size_mean"]) / facts["size_deviation"]
        # Few and faint components: there are too few held-out functions to learn from more.
        components = 0.2 * project(facts, inputs)[:, :4].clamp(-4, 4)
        return facts["trust"] * torch.cat([sizes, components], dim=1)

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        if self.linear:
            return LinearSpread(example, facts, slots)
        return SpreadNetwork(example, facts, self.width, slots)


class SpreadOperator(NetworkOperator):
    """A fitted operator with a spread that was learned from its held-out errors."""

    @property
    def plugins(self) -> Sequence[Any]:
        return [self, self.head]

    def _record_model(self) -> dict[str, Any]:
        return {"params": self.model.model_dump(mode="json")}

    @classmethod
    def _restore_model(cls, stored: dict[str, Any]) -> OperatorModel:
        return SpreadModel(**stored["params"])


def _sizes(facts: Facts, inputs: Tensor) -> Tensor:
    """`(N, 2)`: how far inputs are from the mean, plainly and with faint directions stressed."""
    deviations = facts["deviations"]
    plain = (inputs - facts["mean"]).norm(dim=1) / deviations.norm()
    faint = (project(facts, inputs) * (deviations / deviations[0]) ** 0.4).norm(dim=1)
    return torch.stack([plain, faint], dim=1).add(0.3).log()


class LinearSpread(Network):
    """For too few functions to support a network: a level for each channel, and a slope for each
    error feature. It goes no farther than the features that it has seen."""

    allows_cuda_graph = True
    base_range: Tensor

    def __init__(self, example: Batch, facts: Facts, slots: int) -> None:
        super().__init__()
        assert example.base is not None
        self.register_buffer("base_range", facts["base_range"], persistent=False)
        self.levels = nn.Parameter(torch.zeros(example.channels, slots - 1))
        self.slopes = nn.Parameter(torch.zeros(example.base.shape[-1] - 1, slots - 1))

    def forward(self, batch: Batch) -> Tensor:
        assert batch.base is not None
        features = batch.base.clamp(*self.base_range)[..., 1:].clamp(-6, 6)
        return nn.functional.pad(features @ self.slopes + self.levels, (1, 0))


class SpreadNetwork(Network):
    """The same layers at every value. They see its position, the size of its function's input,
    and the centre and error features of the base."""

    allows_cuda_graph = True
    base_range: Tensor

    def __init__(self, example: Batch, facts: Facts, width: int, slots: int) -> None:
        super().__init__()
        assert example.base is not None
        self.fourier = FourierFeatures(facts["waves"])
        self.register_buffer("base_range", facts["base_range"], persistent=False)
        self.position = nn.Linear(self.fourier.size, example.channels * width)
        self.function = nn.Linear(example.inputs.shape[1], width, bias=False)
        self.value = nn.Linear(example.base.shape[-1], width, bias=False)
        self.hidden = nn.Sequential(nn.SiLU(), perceptron([width, width], nn.SiLU))
        self.output = nn.Linear(width + example.base.shape[-1], slots - 1)
        # Start from a constant width, so that early stopping can always fall back on it.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, batch: Batch) -> Tensor:
        assert batch.base is not None
        position = self.position(self.fourier(batch.points.distinct))
        base = batch.base.clamp(*self.base_range)  # it cannot know what lies beyond
        # asinh, several times faster than torch's own
        squashed = (base.abs() + (base.square() + 1).sqrt()).log().copysign(base)
        mixed = self.value(squashed)
        mixed += batch.points.spread(position.unflatten(1, (batch.channels, -1)))
        mixed += self.function(batch.inputs)[:, None, None]
        hidden, direct = self.output.weight.split([mixed.shape[-1], base.shape[-1]], dim=1)
        output = self.hidden(mixed) @ hidden.T + base.clamp(-6, 6) @ direct.T + self.output.bias
        return nn.functional.pad(output, (1, 0))
