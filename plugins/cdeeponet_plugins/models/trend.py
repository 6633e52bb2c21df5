"""The linear link between two fidelities."""

from typing import Any, Self

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit


class TrendOperator(toolkit.TensorOperator):
    """Another operator, rescaled and with a linear trend added: a stage of `multifidelity`."""

    def __init__(
        self,
        normaliser: toolkit.Normaliser,
        base: cd.Operator,
        coefficients: Tensor,
        device: torch.device,
    ) -> None:
        super().__init__(normaliser, base, device)
        self.coefficients = coefficients.to(device).contiguous()

    @classmethod
    def fitted(cls, base: cd.Operator, data: cd.OperatorData, device: str) -> Self:
        """By least absolute deviations, so that a few bad points do not tilt it."""
        prediction = base.predict_with_features(data.query)
        normaliser = toolkit.Normaliser.of(data, prediction)
        train = normaliser.labelled(data, prediction)
        assert train.targets is not None
        x, y = _terms(train).flatten(0, 1).movedim(1, 0), train.targets.flatten(0, 1).T[..., None]
        observed = torch.ones_like(y) if train.weights is None else train.weights.flatten(0, 1).T
        weights = observed = observed.reshape(y.shape)
        for _ in range(20):  # of reweighted least squares
            weighted = (x * weights).mT
            solution = torch.linalg.pinv(weighted @ x, hermitian=True) @ (weighted @ y)
            weights = observed / ((x @ solution - y).abs() + 1e-8)
        return cls(normaliser, base, solution[..., 0], torch.device(device))

    def answer(self, batch: cd.Batch, features: bool) -> toolkit.Answer:
        return toolkit.Answer((_terms(batch) * self.coefficients).sum(-1))

    def state(self) -> dict[str, Any]:
        facts = {"coefficients": self.coefficients.cpu().numpy()}
        return {"normaliser": self.normaliser.state(), "facts": facts}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        normaliser = toolkit.Normaliser.restore(state["normaliser"])
        coefficients = torch.from_numpy(state["facts"]["coefficients"])
        return cls(normaliser, parts[0], coefficients, toolkit.choose_device(device))


def _terms(batch: cd.Batch) -> Tensor:
    """`(N, P, C, 2 + d)`: the base's centre, 1, and the coordinates."""
    assert batch.base is not None
    coords = batch.points.spread(batch.points.distinct)[:, :, None]
    coords = coords.expand(*batch.base.shape[:3], -1)
    return torch.cat([batch.base[..., :1], torch.ones_like(coords[..., :1]), coords], dim=-1)
