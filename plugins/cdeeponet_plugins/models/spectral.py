"""A model for fields along one axis."""

from pydantic import PositiveFloat, PositiveInt
from torch import nn

import cdeeponet as cd
from cdeeponet_plugins.models.fields import has_a_field, layout_of
from cdeeponet_plugins.models.grid_model import GridModel
from cdeeponet_plugins.models.layer_sizes import LayerSizes
from cdeeponet_plugins.models.sizing import with_training
from cdeeponet_plugins.models.spectral_layers import SpectralLayers

_NODES_IN_A_BATCH = 2**12


class Spectral(GridModel):
    """Smooth filters of every reach, and products of what they give: the best along one axis."""

    width: PositiveInt = 16
    depth: PositiveInt = 6
    gate_limit: PositiveFloat | None = 2.0
    """Without it each layer can square its input, and an unusual function then blows up."""
    training: cd.Training = cd.Training(steps=4000, batch_size=16, points=None, rate=2e-2)

    def suits(self, data: cd.OperatorData) -> bool:
        layout = layout_of(data) if data.domain.shared and has_a_field(data) else None
        return layout is not None and len(layout.grid) == 1

    def sized_for(self, data: cd.OperatorData) -> "Spectral":
        """Longer grids get smaller batches."""
        if not self.suits(data) or (layout := layout_of(data)) is None:
            raise cd.SettingsError(
                "The spectral model needs an input along one axis of the output's grid; got "
                f"inputs {data.query.shapes} and outputs {data.shape[1:]}."
            )
        size = min(self.training.batch_size, max(4, _NODES_IN_A_BATCH // layout.grid[0]))
        return with_training(self, batch_size=size)

    def layers(self, sizes: LayerSizes) -> nn.Module:
        return SpectralLayers(sizes, self.width, self.depth, self.gate_limit)
