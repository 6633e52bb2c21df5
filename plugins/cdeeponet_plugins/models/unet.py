"""A model for large grids of two or three axes."""

from math import prod

from pydantic import PositiveInt
from torch import nn

import cdeeponet as cd
from cdeeponet_plugins.models.fields import layout_of
from cdeeponet_plugins.models.grid_model import GridModel
from cdeeponet_plugins.models.layer_sizes import LayerSizes
from cdeeponet_plugins.models.sizing import with_training
from cdeeponet_plugins.models.unet_layers import UNetLayers

_LARGE_GRID = 1500
"""Nodes, from which `auto` tries this model in place of `local`."""
_NODES_IN_A_BATCH = 2**17


class UNet(GridModel):
    """A U-Net on patches of the input's grid: the best on large grids of two or three axes."""

    width: PositiveInt = 32
    training: cd.Training = cd.Training(
        steps=3000, batch_size=16, points=None, rate=6e-3, weight_decay=0.02, held_out=0.05
    )

    def suits(self, data: cd.OperatorData) -> bool:
        return prod(_grid_of(data)) >= _LARGE_GRID

    def sized_for(self, data: cd.OperatorData) -> "UNet":
        """Larger grids get smaller batches."""
        if not (grid := _grid_of(data)):
            raise cd.SettingsError(
                "The unet model needs an input on a grid of 2 or 3 axes that runs along the "
                f"output's; got inputs {data.query.shapes} and outputs {data.shape[1:]}."
            )
        size = min(self.training.batch_size, max(4, _NODES_IN_A_BATCH // prod(grid)))
        return with_training(self, batch_size=size)

    def layers(self, sizes: LayerSizes) -> nn.Module:
        return UNetLayers(sizes, self.width)


def _grid_of(data: cd.OperatorData) -> tuple[int, ...]:
    """That of the input; empty unless it has two or three axes."""
    layout = layout_of(data) if data.domain.shared else None
    return layout.grid if layout and len(layout.grid) > 1 else ()
