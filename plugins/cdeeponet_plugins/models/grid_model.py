"""What the models share that map fields to fields through one network on the input's grid."""

from abc import abstractmethod

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet_plugins.models.fields import (
    FieldLayout,
    directions_of,
    periodic_axes,
    targets_on_grid,
)
from cdeeponet_plugins.models.grid_network import GridNetwork
from cdeeponet_plugins.models.grids import axes_facts, grid_axes
from cdeeponet_plugins.models.layer_sizes import LayerSizes

_CLEAR_MEAN = 10
"""The mean field is used if its variance is this many times that of its sampling error."""


class GridModel(cd.OperatorModel):
    width: PositiveInt
    symmetries: bool = True
    """Whether to train on those reflections and shifts that hold on held-out functions."""

    @abstractmethod
    def layers(self, sizes: LayerSizes) -> nn.Module:
        """From `(N, *grid, inputs)` and `(N, conditions)` to `(N, *grid, outputs)`."""

    def study(self, train: cd.Batch) -> cd.Facts:
        axes = grid_axes(train.points.distinct)
        layout = FieldLayout.of(list(train.shapes.values()), list(map(len, axes)))
        assert layout is not None and train.targets is not None
        facts = _mean_field(train)
        for axis, size in zip(layout.matched, layout.grid, strict=True):
            if len(axes[axis]) != size:
                axes[axis], facts = torch.linspace(0, 1, size, dtype=torch.float64), {}
        facts["periodic"] = torch.tensor(periodic_axes(layout, train))
        facts["limit"] = (1.5 * torch.stack(train.targets.aminmax()).abs().max()).clamp_min(3)
        return facts | axes_facts(axes) | directions_of(train)

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        return GridNetwork(example, facts, slots, self.layers, self.symmetries)


def _mean_field(train: cd.Batch) -> dict[str, Tensor]:
    """Each `(*grid, C)`: the mean output, and the typical distance from it, which is 0 where the
    output is fixed. Neither, if the mean is only the noise of sampling."""
    if (targets := targets_on_grid(train)) is None:
        return {}
    mean = targets.mean(0)
    variance = (targets - mean).square_().mean(0)
    overall = variance.flatten(0, -2).mean(0)
    is_clear = mean.flatten(0, -2).var(0) > _CLEAR_MEAN * overall / len(targets)
    if not is_clear.any():
        return {}
    scale = torch.where(is_clear, overall.sqrt(), 1)
    # An output that was fixed in few functions, such as a plume's far side, may vary in the next.
    is_fixed = (variance <= 1e-24 * overall) & (len(targets) >= 100)
    return {"mean": (mean * (is_clear | is_fixed)).float(), "scale": (scale * ~is_fixed).float()}
