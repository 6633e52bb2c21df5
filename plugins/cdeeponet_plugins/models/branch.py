"""The input side that the DeepONet and its relatives share."""

from typing import Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from cdeeponet import Batch, Facts, OperatorModel, Points
from cdeeponet.toolkit import perceptron, principal_components, project

ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU, "tanh": nn.Tanh}


class BranchModel(OperatorModel):
    """A model that sees the whole input through one dense network."""

    width: PositiveInt = 64
    depth: int = Field(3, ge=1, le=1000)
    """Hidden layers, which all slots share."""
    activation: Literal["gelu", "relu", "tanh"] = "gelu"
    components: NonNegativeInt = 128
    """The most principal components of the inputs to use; 0 uses the inputs as they are."""
    variance_floor: float = Field(1e-10, gt=0, lt=1)
    skip: bool = True
    """Whether the branch has a linear path beside its hidden layers."""

    def study(self, train: Batch) -> Facts:
        if not self.components:
            return {}
        # More directions than the functions can pin down only feed overfitting.
        most = min(self.components, max(32, len(train) // 12))
        facts = principal_components(train.inputs, self.variance_floor, most)
        # Where a few directions hold all the variance, the faint ones are signal too, and are
        # raised. In a spectrum that goes on they are mostly noise, and stay faint.
        weights = facts["deviations"] ** (0.4 if len(facts["deviations"]) < most else 1)
        return facts | {"weights": 2 * weights / weights.norm()}

    def encode(self, facts: Facts, inputs: Tensor) -> Tensor:
        if not self.components:
            return inputs
        return project(facts, inputs) * facts["weights"]

    def hidden_layers(self, features: int) -> nn.Module:
        return perceptron([features, *[self.width] * self.depth], ACTIVATIONS[self.activation])


class Branch(nn.Module):
    """From encoded inputs to `size` features: the last hidden layer and the linear path."""

    def __init__(self, settings: BranchModel, example: Batch) -> None:
        super().__init__()
        self.hidden, self.skip = settings.hidden_layers(example.inputs.shape[1]), settings.skip
        self.size = settings.width + (example.inputs.shape[1] if self.skip else 0)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.hidden(inputs)
        return torch.cat([hidden, inputs], dim=1) if self.skip else hidden


def combine(coefficients: Tensor, basis: Tensor, points: Points) -> Tensor:
    """A dot product for each slot: `(N, C, S, K)` and `(U, S, K)` give `(N, P, C, S)`."""
    if points.index is None:
        if coefficients.shape[2] == basis.shape[1] == 1:
            return (coefficients[:, :, 0] @ basis[:, 0].T).mT[..., None]
        return torch.einsum("ncsk,psk->npcs", coefficients, basis)
    return (coefficients[:, None] * points.spread(basis)[:, :, None]).sum(-1)
