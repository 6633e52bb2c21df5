"""The deep operator network."""

from functools import partial, reduce

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call

from cdeeponet import Batch, Facts
from cdeeponet.toolkit import FourierFeatures, Network, frequencies
from cdeeponet_plugins.models.branch import Branch, BranchModel, combine


class DeepONet(BranchModel):
    """G(u)(x) = Σ branch_k(u) trunk_k(x): coefficients of the input times a learned basis."""

    basis: PositiveInt = 32
    frequencies: NonNegativeInt = 32
    """Fourier features of each coordinate: enough to place a jump between two of 100 points."""

    def study(self, train: Batch) -> Facts:
        return super().study(train) | {"waves": frequencies(train, self.frequencies)}

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return BranchAndTrunk(self, example, facts, slots)


class BranchAndTrunk(Network):
    """Each slot has its own last layer in the branch and in the trunk, and shares the rest."""

    allows_cuda_graph = True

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
        self.weights_are_final = False
        self.cache: dict[bool, tuple[Tensor, Tensor]] = {}

    def on_final_weights(self) -> None:
        self.weights_are_final = True

    def forward(self, batch: Batch) -> Tensor:
        basis = self._basis(batch.points.distinct, differences=False)
        return combine(self.branch(batch.inputs), basis, batch.points) + self.bias

    def forward_with_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The slope and curvature of the centre: errors gather where it changes fast."""
        coefficients, points = self.branch(batch.inputs), batch.points
        output = combine(coefficients, self._basis(points.distinct, False), points) + self.bias
        changes = combine(coefficients[:, :, :1], self._basis(points.distinct, True), points)
        squares = changes.square().split(2, dim=3)  # for each axis
        return output, reduce(torch.add, squares).clamp_min(1e-36).sqrt().sqrt()

    def _basis(self, coords: Tensor, differences: bool) -> Tensor:
        """The trunk, or the centre's first and second differences along each axis. Once the
        weights are final, those of the last grid are kept."""
        if (known := self.cache.get(differences)) and torch.equal(known[0], coords):
            return known[1]
        basis = self._differences(coords) if differences else self.trunk(coords)
        if self.weights_are_final:
            self.cache[differences] = coords, basis
        return basis

    def _differences(self, coords: Tensor) -> Tensor:
        """In double precision, since they cancel most digits of the trunk."""
        exact, found = coords.double(), []
        state = (*self.trunk.named_parameters(), *self.trunk.named_buffers())
        trunk = partial(functional_call, self.trunk, {name: own.double() for name, own in state})
        here = trunk(exact)[:, 0]
        for shift in 0.01 * torch.eye(coords.shape[1]).to(exact):
            ahead, behind = trunk(exact + shift)[:, 0], trunk(exact - shift)[:, 0]
            found += [ahead - behind, ahead - 2 * here + behind]
        return torch.stack(found, dim=1).to(coords.dtype)
