"""A translation-equivariant network, for operators whose features move."""

from math import prod
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import nn

import cdeeponet as cd
from cdeeponet_plugins.models.field_network import FieldNetwork
from cdeeponet_plugins.models.fields import (
    FieldLayout,
    directions_of,
    has_a_field,
    layout_of,
    periodic_axes,
)
from cdeeponet_plugins.models.grids import axes_facts, grid_axes
from cdeeponet_plugins.models.sizing import with_training

_NODES_IN_A_BATCH = 2400


class Local(cd.OperatorModel):
    """Gated stencils and spectral filters on the input's grid: the best where fronts move."""

    width: PositiveInt = 16
    depth: PositiveInt = 5
    modes: PositiveInt = 24
    boundary: Literal["auto", "periodic", "open"] = "auto"
    """By default periodic along each axis whose two ends are as alike as neighbours are, in the
    training inputs and in the outputs."""
    symmetries: bool = True
    """Whether to train on those reflections of the grid that hold on held-out functions."""
    error_output: bool = True
    """Whether the network also learns the size of its own error, for the head to use."""
    training: cd.Training = cd.Training(steps=4000, batch_size=24, points=None, rate=2e-2)

    def suits(self, data: cd.OperatorData) -> bool:
        return has_a_field(data) and layout_of(data) is not None

    def sized_for(self, data: cd.OperatorData) -> "Local":
        """Larger grids get smaller batches, and then fewer steps, for about the same time."""
        if (layout := layout_of(data)) is None:
            raise cd.SettingsError(
                "The local model needs an input on a grid of 1 to 3 axes that runs along the "
                f"output's; got inputs {data.query.shapes} and outputs {data.outputs.shape[1:]}."
            )
        nodes = prod(layout.grid)
        size = min(self.training.batch_size, max(2, _NODES_IN_A_BATCH // nodes))
        cost = size * nodes * (1 + len(layout.grid)) / (2 * _NODES_IN_A_BATCH)
        steps = round(self.training.steps / min(max(cost, 1), 4))
        return with_training(self, batch_size=size, steps=steps)

    def study(self, train: cd.Batch) -> cd.Facts:
        axes = grid_axes(train.points.distinct)
        layout = FieldLayout.of(list(train.shapes.values()), list(map(len, axes)))
        if layout is None:
            raise cd.SettingsError("The local model needs training points on the whole grid.")
        for axis, size in zip(layout.matched, layout.grid, strict=True):
            if len(axes[axis]) != size:
                axes[axis] = torch.linspace(0, 1, size, dtype=torch.float64)
        assert train.targets is not None
        limit = (1.5 * train.targets.abs().max()).clamp_min(3)
        periodic = torch.tensor(self._periodic_axes(layout, train))
        return axes_facts(axes) | directions_of(train) | {"periodic": periodic, "limit": limit}

    def _periodic_axes(self, layout: FieldLayout, train: cd.Batch) -> list[bool]:
        if self.boundary != "auto":
            return [self.boundary == "periodic" for _ in layout.grid]
        return periodic_axes(layout, train)

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        return FieldNetwork(
            example,
            facts,
            slots,
            width=self.width,
            depth=self.depth,
            modes=self.modes,
            symmetries=self.symmetries,
            error_output=self.error_output,
        )
