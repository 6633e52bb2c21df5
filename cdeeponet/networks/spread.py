"""The small network that learns how large the errors of a fitted operator are."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.functional import silu

from cdeeponet.interfaces.batch import Batch
from cdeeponet.interfaces.model import Facts, OperatorModel
from cdeeponet.interfaces.settings import Training
from cdeeponet.networks.layers import (
    FourierFeatures,
    frequencies,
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
        sizes = _sizes(facts, train.inputs, project(facts, train.inputs))
        return facts | {
            "waves": frequencies(train, 4),
            "trust": torch.tensor(min(1.0, len(train) / 100)),
            "base_range": torch.stack(train.base.flatten(0, 1).aminmax(dim=0)),
            "size_range": torch.stack(sizes.aminmax(dim=0)),
            "size_mean": sizes.mean(0),
            "size_deviation": sizes.std(0, correction=0) + 0.05,
        }

    def encode(self, facts: Facts, inputs: Tensor) -> Tensor:
        components = project(facts, inputs)
        sizes = _sizes(facts, inputs, components).clamp(*facts["size_range"])
        sizes = (sizes - facts["size_mean"]) / facts["size_deviation"]
        # Few and faint components: there are too few held-out functions to learn from more.
        components = 0.2 * components[:, :4].clamp(-4, 4)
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


def _sizes(facts: Facts, inputs: Tensor, components: Tensor) -> Tensor:
    """`(N, 2)`: how far inputs are from the mean, plainly and with faint directions stressed."""
    deviations = facts["deviations"]
    plain = vector_norm(inputs - facts["mean"], dim=1) / vector_norm(deviations)
    faint = vector_norm(components * (deviations / deviations[0]) ** 0.4, dim=1)
    return torch.stack([plain, faint], dim=1).add_(0.3).log_()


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
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width + example.base.shape[-1], slots - 1)
        self.weights_are_final = False
        self.known: tuple[Tensor, Tensor] | None = None
        self.values_in_a_piece = 2**14
        # Start from a constant width, so that early stopping can always fall back on it.
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, batch: Batch) -> Tensor:
        assert batch.base is not None
        shape, layer = batch.base.shape[:-1], self.hidden
        base = batch.base.clamp(*self.base_range)  # it cannot know what lies beyond
        # With features first, every step runs on contiguous memory.
        base = base.flatten(0, 2).T.contiguous()
        # asinh, several times faster than torch's own
        squashed = (base.abs() + (base.square() + 1).sqrt()).log().copysign(base)
        of_functions = (self.function.weight @ batch.inputs.T)[..., None, None]
        mixed = (self._of_positions(batch) + of_functions).flatten(1)
        mixed = silu(mixed.addmm_(self.value.weight, squashed), inplace=self.weights_are_final)
        hidden = torch.addmm(layer.bias[:, None], layer.weight, mixed)
        hidden = silu(hidden, inplace=self.weights_are_final)
        of_hidden, direct = self.output.weight.split([len(hidden), len(base)], dim=1)
        output = torch.addmm(self.output.bias[:, None], of_hidden, hidden)
        output.addmm_(direct, base.clamp(-6, 6))
        return nn.functional.pad(output, (0, 0, 1, 0)).T.unflatten(0, shape)

    def on_final_weights(self) -> None:
        self.weights_are_final = True

    def _of_positions(self, batch: Batch) -> Tensor:
        """`(width, N or 1, P, C)`. Once the weights are final, that of the last grid is kept."""
        points, on_a_grid = batch.points.distinct, batch.points.index is None
        if on_a_grid and self.known and torch.equal(self.known[0], points):
            return self.known[1]
        found: Tensor = self.position(self.fourier(points)).unflatten(1, (batch.channels, -1))
        found = batch.points.spread(found).movedim(-1, 0).contiguous()
        self.known = (points, found) if on_a_grid and self.weights_are_final else None
        return found
