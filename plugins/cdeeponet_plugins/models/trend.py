"""The linear link between two fidelities."""

import torch
from torch import Tensor, nn

from cdeeponet import Batch, Facts, OperatorData, OperatorModel, SettingsError


class Trend(OperatorModel):
    """Rescales a frozen operator and adds a linear trend: a stage of `multifidelity`."""

    def suits(self, data: OperatorData) -> bool:
        return False

    def study(self, train: Batch) -> Facts:
        """Least absolute deviations by reweighting, so that a few bad points do not tilt it."""
        if train.base is None:
            raise SettingsError("The trend model is only a stage of the multifidelity model.")
        assert train.targets is not None
        x, y = _terms(train).flatten(0, 1).movedim(1, 0), train.targets.flatten(0, 1).T[..., None]
        observed = torch.ones_like(y) if train.weights is None else train.weights.flatten(0, 1).T
        weights = observed = observed.reshape(y.shape)
        for _ in range(20):
            weighted = (x * weights).mT
            solution = torch.linalg.pinv(weighted @ x, hermitian=True) @ (weighted @ y)
            weights = observed / ((x @ solution - y).abs() + 1e-8)
        return {"coefficients": solution[..., 0]}

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return _Linear(facts["coefficients"])


def _terms(batch: Batch) -> Tensor:
    """`(N, P, C, 2 + d)`: the base's centre, 1, and the coordinates."""
    assert batch.base is not None
    coords = batch.points.spread(batch.points.distinct)[:, :, None].expand(
        *batch.base.shape[:3], -1
    )
    return torch.cat([batch.base[..., :1], torch.ones_like(coords[..., :1]), coords], dim=-1)


class _Linear(nn.Module):
    coefficients: Tensor

    def __init__(self, coefficients: Tensor) -> None:
        super().__init__()
        self.register_buffer("coefficients", coefficients, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        return (_terms(batch) * self.coefficients).sum(-1, keepdim=True)
