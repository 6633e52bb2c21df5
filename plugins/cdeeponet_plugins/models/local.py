"""A translation-equivariant network, for operators whose features move."""

from math import prod
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import nn

import cdeeponet as cd
from cdeeponet_plugins.models.field_network import FieldNetwork
from cdeeponet_plugins.models.fields import FieldLayout, wraps_around
from cdeeponet_plugins.models.grids import axes_facts, grid_axes

_NODES_IN_A_BATCH = 2400


class Local(cd.OperatorModel):
    """Gated stencils and spectral filters on the input's grid: the best where fronts move."""

    width: PositiveInt = 16
    depth: PositiveInt = 5
    modes: PositiveInt = 24
    boundary: Literal["auto", "periodic", "open"] = "auto"
    """By default periodic along each axis whose ends are as alike as neighbours in training."""
    training: cd.Training = cd.Training(steps=4000, batch_size=24, points=None, rate=2e-2)

    def suits(self, data: cd.OperatorData) -> bool:
        return self._layout_of(data) is not None

    def rival(self, fit: cd.Fit) -> "Local | None":
        """The other boundary rule, since the inputs only suggest one."""
        if self.boundary != "auto" or fit.job is None:
            return None
        wraps = fit.job.operator.facts["periodic"].any()
        return self.model_copy(update={"boundary": "open" if wraps else "periodic"})

    def sized_for(self, data: cd.OperatorData) -> "Local":
        """Larger grids get smaller batches, and then fewer steps, for about the same time."""
        if (layout := self._layout_of(data)) is None:
            raise cd.SettingsError(
                "The local model needs an input on a grid of 1 to 3 axes that runs along the "
                f"output's; got inputs {data.query.shapes} and outputs {data.outputs.shape[1:]}."
            )
        if "training" in self.model_fields_set:
            return self
        nodes = prod(layout.grid)
        size = min(self.training.batch_size, max(2, _NODES_IN_A_BATCH // nodes))
        cost = size * nodes * (1 + len(layout.grid)) / (2 * _NODES_IN_A_BATCH)
        steps = round(self.training.steps / min(max(cost, 1), 4))
        recipe = self.training.model_copy(update={"batch_size": size, "steps": steps})
        return self.model_copy(update={"training": recipe})

    @staticmethod
    def _layout_of(data: cd.OperatorData) -> FieldLayout | None:
        axes = grid_axes(torch.from_numpy(data.domain.points).flatten(0, 1))
        return FieldLayout.of(list(data.query.shapes.values()), list(map(len, axes)))

    def study(self, train: cd.Batch) -> cd.Facts:
        axes = grid_axes(train.points.distinct)
        layout = FieldLayout.of(list(train.shapes.values()), list(map(len, axes)))
        if layout is None:
            raise cd.SettingsError("The local model needs training points on the whole grid.")
        for axis, size in zip(layout.matched, layout.grid, strict=True):
            if len(axes[axis]) != size:
                axes[axis] = torch.linspace(0, 1, size, dtype=torch.float64)
        fields = layout.stack(train.inputs[:1000])
        periodic = [
            wraps_around(fields, 1 + axis)
            if self.boundary == "auto"
            else self.boundary == "periodic"
            for axis in range(len(layout.grid))
        ]
        assert train.targets is not None
        limit = (1.5 * train.targets.abs().max()).clamp_min(3)
        found = {"periodic": torch.tensor(periodic), "limit": limit, "gauged": torch.tensor(True)}
        return axes_facts(axes) | found

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        return FieldNetwork(example, facts, slots, self.width, self.depth, self.modes)
