"""Models as a third party would write them, and data that each is the best model for."""

import numpy as np
import torch
from torch import nn

import cdeeponet as cd
from cdeeponet_pod.model import POD
from cdeeponet_pod.operator import PODOperator


class Fourier(cd.OperatorModel):
    """neuraloperator's FNO, whose spectral weights are complex."""

    training: cd.Training = cd.Training(batch_size=16, rate=1e-2)

    def suits(self, data):
        shape = data.query.shapes.get("inputs", ())
        on_a_grid = data.domain.axes is not None and data.domain.size > 8
        return on_a_grid and shape[: len(data.domain.shape)] == data.domain.shape

    def study(self, train):
        return {"grid": torch.tensor([len(axis.unique()) for axis in train.points.distinct.T])}

    def build(self, example, facts, slots):
        return FourierNetwork(example, facts["grid"].tolist(), slots)


class FourierNetwork(nn.Module):
    def __init__(self, example, grid, slots):
        from neuralop.models import FNO

        super().__init__()
        self.grid, channels = grid, example.inputs.shape[1] // np.prod(grid)
        self.fno = FNO(
            n_modes=(8,) * len(grid),
            in_channels=int(channels),
            out_channels=example.channels * slots,
            hidden_channels=8,
            n_layers=2,
        )

    def forward(self, batch):
        fields = batch.inputs.view(len(batch), *self.grid, -1).movedim(-1, 1)
        return self.fno(fields).flatten(2).mT.unflatten(2, (batch.channels, -1))


class Pooling(cd.OperatorModel):
    """Each point sees the mean of features over all of its function's points."""

    training: cd.Training = cd.Training(batch_size=32, rate=1e-2)

    def build(self, example, facts, slots):
        return PoolingNetwork(example, slots)


class PoolingNetwork(nn.Module):
    def __init__(self, example, slots):
        super().__init__()
        self.function = nn.Linear(example.inputs.shape[1], 8)
        self.point = nn.Linear(example.points.distinct.shape[1], 8)
        self.output = nn.Linear(16, example.channels * slots)

    def forward(self, batch):
        points = batch.points.spread(self.point(batch.points.distinct))
        own = nn.functional.silu(self.function(batch.inputs)[:, None] + points)
        pooled = own.mean(dim=1, keepdim=True).expand_as(own)
        return self.output(torch.cat([own, own - pooled], dim=2)).unflatten(2, (batch.channels, -1))


def register():
    for name, cls in [("pod", POD), ("pod", PODOperator), ("fno", Fourier), ("pooling", Pooling)]:
        cd.register(name, cls)


def regimes(n):
    """Outputs that jump between shapes as two of the inputs cross thresholds."""
    inputs, x = np.random.default_rng(0).uniform(-1, 1, (n, 4)), np.linspace(0, 1, 20)
    first, second = inputs[:, :1] > 0.2, inputs[:, 1:2] > -0.3
    return cd.OperatorData(inputs, x, first * np.sin(6 * x) + second * x)


def shifted_waves(n):
    """A phase shift of each Fourier mode, which real weights cannot express."""
    x = np.arange(32) / 32
    modes = np.random.default_rng(0).normal(size=(n, 3, 2)) @ [1, 1j]
    waves = np.exp(2j * np.pi * np.outer([1, 2, 3], x))
    return cd.OperatorData((modes @ waves).real, x, (1j * modes @ waves).real)


def centred_fields(n):
    """Fields less their mean, on a mesh of 2000 nodes that are numbered from left to right."""
    rng = np.random.default_rng(0)
    nodes, inputs = rng.random((2000, 2)), rng.normal(size=(n, 1))
    nodes = nodes[np.argsort(nodes[:, 0])]
    fields = np.logaddexp(0, inputs + 4 * nodes[:, 0] - 2 * nodes[:, 1])
    return cd.OperatorData(inputs, nodes, fields - fields.mean(axis=1, keepdims=True))
