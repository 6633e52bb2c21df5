"""The deep operator network."""

from typing import Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from cdeeponet import Batch, Facts, OperatorModel, Points
from cdeeponet_plugins.models.layers import (
    FourierFeatures,
    frequencies,
    perceptron,
    principal_components,
    project,
)

ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU, "tanh": nn.Tanh}


class DeepONet(OperatorModel):
    """G(u)(x) = Σ branch_k(u) trunk_k(x): coefficients of the input times a learned basis."""

    width: PositiveInt = 64
    depth: PositiveInt = 3
    """Hidden layers of the branch and of the trunk, which all slots share."""
    basis: PositiveInt = 32
    activation: Literal["gelu", "relu", "tanh"] = "gelu"
    components: NonNegativeInt = 128
    """The most principal components of the inputs to use; 0 uses the inputs as they are."""
    variance_floor: float = Field(1e-10, gt=0, lt=1)
    frequencies: NonNegativeInt = 8
    """Fourier features of each coordinate."""
    skip: bool = True
    """Whether the branch has a linear path beside its hidden layers."""

    def study(self, train: Batch) -> Facts:
        facts = {"waves": frequencies(train, self.frequencies)}
        if self.components:
            # More directions than the functions can pin down only feed overfitting.
            most = min(self.components, max(32, len(train) // 12))
            facts |= principal_components(train.inputs, self.variance_floor, most)
        return facts

    def encode(self, facts: Facts, inputs: Tensor) -> Tensor:
        if not self.components:
            return inputs
        return project(facts, inputs) * facts["deviations"] / facts["deviations"].norm()

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return BranchAndTrunk(self, example, facts, slots)


class BranchAndTrunk(nn.Module):
    def __init__(self, settings: DeepONet, example: Batch, facts: Facts, slots: int) -> None:
        super().__init__()
        features, hidden = example.inputs.shape[1], [settings.width] * settings.depth
        activation = ACTIVATIONS[settings.activation]
        self.shape = (example.channels, slots, settings.basis)
        coefficients = example.channels * slots * settings.basis
        self.branch = perceptron([features, *hidden], activation)
        self.skip = settings.skip
        self.coefficients = nn.Linear(settings.width + features * self.skip, coefficients)
        fourier = FourierFeatures(facts["waves"])
        self.trunk = nn.Sequential(
            fourier,
            perceptron([fourier.size, *hidden], activation),
            nn.Linear(settings.width, slots * settings.basis),
        )
        self.bias = nn.Parameter(torch.zeros(example.channels, slots))

    def forward(self, batch: Batch) -> Tensor:
        return self._product(self._coefficients(batch.inputs), batch.points) + self.bias

    def clues(self, batch: Batch) -> Tensor:
        """The slope and curvature of the centre: errors gather where it changes fast."""
        coefficients, points = self._coefficients(batch.inputs), batch.points

        def center(shift: Tensor | float) -> Tensor:
            return self._product(coefficients, Points(points.distinct + shift, points.index))[
                ..., 0
            ]

        here = center(0.0)
        slope, curvature = torch.zeros_like(here), torch.zeros_like(here)
        for shift in 0.01 * torch.eye(points.distinct.shape[1]).to(here):
            ahead, behind = center(shift), center(-shift)
            slope += (ahead - behind) ** 2
            curvature += (ahead - 2 * here + behind) ** 2
        return torch.stack([slope, curvature], dim=-1) ** 0.25

    def _coefficients(self, inputs: Tensor) -> Tensor:
        hidden = self.branch(inputs)
        if self.skip:
            hidden = torch.cat([hidden, inputs], dim=1)
        return self.coefficients(hidden).unflatten(1, self.shape)

    def _product(self, coefficients: Tensor, points: Points) -> Tensor:
        basis = self.trunk(points.distinct).unflatten(1, self.shape[1:])
        if points.index is None:
            return torch.einsum("ncsk,psk->npcs", coefficients, basis)
        return torch.einsum("ncsk,npsk->npcs", coefficients, points.spread(basis))
