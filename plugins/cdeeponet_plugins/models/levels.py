"""Models with parameters of their own at each output point."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from cdeeponet import Batch, DataError, Facts, OperatorData, SettingsError
from cdeeponet_plugins.models.branch import ACTIVATIONS, Branch, BranchModel, combine


class LevelModel(BranchModel):
    """Predicts only at the points, or levels, that it was trained on."""

    def suits(self, data: OperatorData) -> bool:
        return False  # a baseline: the DeepONet has the same branch, and does as well

    def study(self, train: Batch) -> Facts:
        levels = train.points.distinct
        if len(train) * train.size < 2 * len(levels):
            raise SettingsError(
                f"{type(self).__name__} has parameters for each output point, but hardly any "
                "point recurs in these functions. Use a model with a trunk, such as 'deeponet'."
            )
        return super().study(train) | {"levels": levels}


class ExDeepONet(LevelModel):
    """A DeepONet whose trunk has its own parameters at each level."""

    basis: PositiveInt = 32

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return LevelTrunk(self, example, facts, slots)


class MLP(LevelModel):
    """A plain network with one output for each level, or for a scalar."""

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return LevelOutputs(self, example, facts, slots)


class Levels(nn.Module):
    """The index of each coordinate among the levels."""

    levels: Tensor

    def __init__(self, levels: Tensor) -> None:
        super().__init__()
        self.register_buffer("levels", levels, persistent=False)

    def forward(self, coords: Tensor) -> Tensor:
        distance, index = torch.cdist(coords, self.levels, p=torch.inf).min(dim=1)
        if distance.max() > 1e-6:
            raise DataError(
                "This model has parameters for each point that it was trained on, and cannot "
                "predict at others. Use the training grid, or a model such as 'deeponet'."
            )
        return index


class LevelTrunk(nn.Module):
    """Σ_k branch_k(u) σ(φ_k^r · l_r + ζ_k^r) + b at level r."""

    def __init__(self, settings: ExDeepONet, example: Batch, facts: Facts, slots: int) -> None:
        super().__init__()
        (count, dimension), shape = facts["levels"].shape, (example.channels, slots, settings.basis)
        branch = Branch(settings, example)
        last = nn.Linear(branch.size, example.channels * slots * settings.basis)
        self.branch = nn.Sequential(branch, last, nn.Unflatten(1, shape))
        self.find, self.activation = Levels(facts["levels"]), ACTIVATIONS[settings.activation]()
        self.trunk = nn.Parameter(
            0.1 * torch.randn(count, slots * settings.basis * (dimension + 1))
        )
        self.bias = nn.Parameter(torch.zeros(example.channels, slots))
        self.shape = (slots, settings.basis, dimension + 1)

    def forward(self, batch: Batch) -> Tensor:
        coords = batch.points.distinct
        own = self.trunk.index_select(0, self.find(coords)).unflatten(1, self.shape)
        basis = self.activation((own[..., 1:] * coords[:, None, None]).sum(-1) + own[..., 0])
        return combine(self.branch(batch.inputs), basis, batch.points) + self.bias


class LevelOutputs(nn.Module):
    def __init__(self, settings: MLP, example: Batch, facts: Facts, slots: int) -> None:
        super().__init__()
        self.branch, self.find = Branch(settings, example), Levels(facts["levels"])
        self.shape = (example.channels * slots, self.branch.size + 1)
        self.rows = nn.Parameter(torch.zeros(len(facts["levels"]), self.shape[0] * self.shape[1]))

    def forward(self, batch: Batch) -> Tensor:
        features = nn.functional.pad(self.branch(batch.inputs), (0, 1), value=1.0)
        rows = self.rows.index_select(0, self.find(batch.points.distinct)).unflatten(1, self.shape)
        outputs = combine(features[:, None, None], rows, batch.points)
        return outputs.reshape(len(batch), batch.size, batch.channels, -1)
