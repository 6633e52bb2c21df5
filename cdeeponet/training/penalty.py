"""An equation's residual as a term of the loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet.data.physics import Physics
from cdeeponet.errors import SettingsError
from cdeeponet.networks.network_operator import NetworkOperator


class Penalty:
    """Called with a network, it gives the mean residual on a random batch of unlabelled inputs."""

    def __init__(
        self,
        physics: Physics,
        operator: NetworkOperator,
        channel_axis: tuple[int, ...],
        batch_size: int,
    ) -> None:
        query, self.device = physics.query, operator.device
        operator.normaliser.require_fitting(query)
        self.physics, self.batch_size = physics, batch_size
        self.shape = (-1, *query.domain.shape, *channel_axis)
        base = operator.base_prediction(query)
        self.batch = operator.encoded(operator.normaliser.batch(query, base), torch.float32)
        shift = operator.normaliser.targets.shift if base is None else base.center
        self.shift = self._tensors(shift).expand(len(query), query.domain.size, -1)
        self.scale = self._tensors(operator.normaliser.targets.scale)
        rows = torch.arange(min(len(query), batch_size))
        trial = self._residual(rows, self.shift[rows].clone().requires_grad_())
        if not (isinstance(trial, Tensor) and trial.requires_grad and trial.isfinite().all()):
            raise SettingsError("The residual must be a finite tensor computed from the outputs.")
        self.unit = float(trial.detach().abs().mean()) or 1.0
        wavy = torch.arange(self.shift[rows].numel()).square().to(self.scale).sin()
        self.signature = self._residual(
            rows, self.shift[rows] + self.scale * wavy.view_as(self.shift[rows])
        )
        """Tells one equation from another, for checkpoints."""

    def __call__(self, network: nn.Module) -> Tensor:
        rows = torch.randperm(len(self.batch))[: self.batch_size]
        center = network(self.batch.take(rows))[..., 0] * self.scale + self.shift[rows]
        return self.physics.weight * self._residual(rows, center).abs().mean() / self.unit

    def _residual(self, rows: Tensor, center: Tensor) -> Tensor:
        query = self.physics.query.take(rows.numpy())
        inputs, coords = self._tensors(query.inputs), self._tensors(query.domain.coords)
        return self.physics.residual(inputs, coords, center.reshape(self.shape))

    def _tensors(self, values: Any) -> Any:
        if isinstance(values, dict):
            return {name: self._tensors(value) for name, value in values.items()}
        if isinstance(values, tuple):
            return tuple(map(self._tensors, values))
        return torch.tensor(np.asarray(values, dtype=np.float64), device=self.device)
