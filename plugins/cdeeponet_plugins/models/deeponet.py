"""The deep operator network."""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from cdeeponet import Batch, Facts
from cdeeponet_plugins.models.branch import Branch, BranchModel, combine
from cdeeponet_plugins.models.layers import FourierFeatures, frequencies


class DeepONet(BranchModel):
    """G(u)(x) = Σ branch_k(u) trunk_k(x): coefficients of the input times a learned basis."""

    basis: PositiveInt = 32
    frequencies: NonNegativeInt = 32
    """Fourier features of each coordinate: enough to place a jump between two of 100 points."""

    def study(self, train: Batch) -> Facts:
        return super().study(train) | {"waves": frequencies(train, self.frequencies)}

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return BranchAndTrunk(self, example, facts, slots)


class BranchAndTrunk(nn.Module):
    """Each slot has its own last layer in the branch and in the trunk, and shares the rest."""

    replayable = True

    def __init__(self, settings: DeepONet, example: Batch, facts: Facts, slots: int) -> None:
        super().__init__()
        branch, fourier = Branch(settings, example), FourierFeatures(facts["waves"])
        self.branch = nn.Sequential(
            branch,
            nn.Linear(branch.size, example.channels * slots * settings.basis),
            nn.Unflatten(1, (example.channels, slots, settings.basis)),
        )
        self.trunk = nn.Sequential(
            fourier,
            settings.hidden_layers(fourier.size),
            nn.Linear(settings.width, slots * settings.basis),
            nn.Unflatten(1, (slots, settings.basis)),
        )
        self.bias = nn.Parameter(torch.zeros(example.channels, slots))

    def forward(self, batch: Batch) -> Tensor:
        basis = self.trunk(batch.points.distinct)
        return combine(self.branch(batch.inputs), basis, batch.points) + self.bias

    def clues(self, batch: Batch) -> Tensor:
        """The slope and curvature of the centre: errors gather where it changes fast."""
        coefficients, coords = self.branch(batch.inputs), batch.points.distinct
        here, squares = self.trunk(coords), []
        for shift in 0.01 * torch.eye(coords.shape[1]).to(coords):
            ahead, behind = self.trunk(coords + shift), self.trunk(coords - shift)
            differences = torch.cat([ahead - behind, ahead - 2 * here + behind], dim=1)
            pair = differences[:, :: here.shape[1]]
            squares.append(combine(coefficients[:, :, :1], pair, batch.points).square())
        return torch.stack(squares).sum(0).sqrt().sqrt()
