"""The second stage of a post-hoc head."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from cdeeponet import Batch, Facts, OperatorData, OperatorModel, SettingsError, Training
from cdeeponet_plugins.models.layers import (
    FourierFeatures,
    frequencies,
    perceptron,
    principal_components,
    project,
)


class Spread(OperatorModel):
    """Learns how large a frozen operator's errors are, and leaves its centre alone."""

    width: PositiveInt = 16
    training: Training = Training(steps=400, batch_size=64, points=64, rate=1e-2, held_out=0.25)

    def suits(self, data: OperatorData) -> bool:
        return False

    def study(self, train: Batch) -> Facts:
        if train.base is None:
            raise SettingsError(
                "The spread model is only the second stage of a head. Use head='scale'."
            )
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
        sizes = (_sizes(facts, inputs).clamp(*facts["size_range"]) - facts["size_mean"]) / facts[
            "size_deviation"
        ]
        # Few and faint components: there are too few held-out functions to learn from more.
        return facts["trust"] * torch.cat(
            [sizes, 0.2 * project(facts, inputs)[:, :4].clamp(-4, 4)], dim=1
        )

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return PointNetwork(example, facts, self.width, slots)


def _sizes(facts: Facts, inputs: Tensor) -> Tensor:
    """How far inputs are from the mean: plainly, and stressing the faint directions."""
    deviations = facts["deviations"]
    plain = (inputs - facts["mean"]).norm(dim=1) / deviations.norm()
    faint = (project(facts, inputs) * (deviations / deviations[0]) ** 0.4).norm(dim=1)
    return torch.stack([plain, faint], dim=1).add(0.3).log()


class PointNetwork(nn.Module):
    """One small network at every value, fed its position, its function and the base's clues."""

    replayable = True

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
        base = batch.base.clamp(*self.get_buffer("base_range"))  # it cannot know what lies beyond
        # asinh, several times faster than torch's own
        squashed = (base.abs() + (base.square() + 1).sqrt()).log().copysign(base)
        mixed = self.value(squashed)
        mixed += batch.points.spread(position.unflatten(1, (batch.channels, -1)))
        mixed += self.function(batch.inputs)[:, None, None]
        hidden, direct = self.output.weight.split([mixed.shape[-1], base.shape[-1]], dim=1)
        output = self.hidden(mixed) @ hidden.T + base.clamp(-6, 6) @ direct.T + self.output.bias
        return nn.functional.pad(output, (1, 0))
