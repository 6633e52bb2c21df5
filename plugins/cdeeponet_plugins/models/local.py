"""A translation-equivariant network, for operators whose features move."""

from math import prod
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet_plugins.models.fields import FieldLayout, wraps_around
from cdeeponet_plugins.models.grids import GridReader, axes_facts, grid_axes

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
        limit = (2 * train.targets.abs().max()).clamp_min(16)
        return axes_facts(axes) | {"periodic": torch.tensor(periodic), "limit": limit}

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        return _Network(self, example, facts, slots)


class _Block(nn.Module):
    """Each node sees itself, its neighbours and a filtered view along every whole axis."""

    def __init__(self, settings: Local, grid: tuple[int, ...], periodic: list[bool]) -> None:
        super().__init__()
        self.periodic, width = periodic, settings.width
        # Zeros beyond an open axis keep its two ends from meeting.
        self.lengths = [n if wraps else 2 * n for n, wraps in zip(grid, periodic, strict=True)]
        self.modes = [min(settings.modes, length // 2 + 1) for length in self.lengths]
        self.filters = nn.Parameter(0.3 * torch.randn(2 * width, sum(self.modes)))
        self.mix = nn.Linear((1 + 3 * len(grid)) * width, 2 * width)

    def forward(self, x: Tensor) -> Tensor:
        """On `(width, N, *grid)`: with channels first, every step runs on contiguous memory."""
        views, filters = [x], torch.complex(*self.filters.chunk(2)).split(self.modes, dim=1)
        for axis, (wraps, length, gains) in enumerate(
            zip(self.periodic, self.lengths, filters, strict=True), start=2
        ):
            n, modes = x.shape[axis], gains.shape[1]
            gains = gains.view(len(x), *(modes if a == axis else 1 for a in range(1, x.ndim)))
            spectrum = torch.fft.rfft(x, length, axis).narrow(axis, 0, modes) * gains
            views.append(torch.fft.irfft(spectrum, length, axis).narrow(axis, 0, n))
            if wraps:
                views += [x.roll(1, axis), x.roll(-1, axis)]
            else:
                later = [0, 0] * (x.ndim - 1 - axis)
                views += [nn.functional.pad(x, [*later, shift, -shift]) for shift in (1, -1)]
        mixed = torch.addmm(self.mix.bias[:, None], self.mix.weight, torch.cat(views).flatten(1))
        value, gate = mixed.view(2, *x.shape)
        return torch.addcmul(x, value, nn.functional.silu(gate))


class _Network(nn.Module):
    position: Tensor

    def __init__(self, settings: Local, example: cd.Batch, facts: cd.Facts, slots: int) -> None:
        super().__init__()
        self.reader = GridReader(facts)
        layout = FieldLayout.of(list(example.shapes.values()), self.reader.sizes)
        assert layout is not None
        self.layout, self.slots, self.limit = layout, slots, float(facts["limit"])
        self.others = [axis for axis in range(len(self.reader.sizes)) if axis not in layout.matched]
        lines = [torch.linspace(-1, 1, size) for size in layout.grid]
        position = torch.stack(torch.meshgrid(*lines, indexing="ij"), dim=-1)
        self.register_buffer("position", position, persistent=False)
        self.lift = nn.Linear(layout.stack(example.inputs).shape[-1] + len(lines), settings.width)
        with torch.no_grad():  # position counts only once the data shows that it should
            self.lift.weight[:, -len(lines) :] = 0
        periodic = facts["periodic"].tolist()
        self.blocks = nn.Sequential(
            *(_Block(settings, layout.grid, periodic) for _ in range(settings.depth))
        )
        self.extra = [self.reader.sizes[axis] for axis in self.others]
        self.project = nn.Linear(settings.width, prod(self.extra) * example.channels * slots)
        nn.init.zeros_(self.project.weight)

    def forward(self, batch: cd.Batch) -> Tensor:
        return self._read(self._field(batch), batch).unflatten(2, (-1, self.slots))

    def clues(self, batch: cd.Batch) -> Tensor:
        """The centre's slope and curvature, and how curved it is nearby and in all."""
        center = self._field(batch)[..., :: self.slots]
        axes = [1 + axis for axis in self.layout.matched]
        slope = sum((center.roll(1, a) - center.roll(-1, a)).abs() for a in axes)
        curvature = sum((center.roll(1, a) - 2 * center + center.roll(-1, a)).abs() for a in axes)
        assert isinstance(slope, Tensor) and isinstance(curvature, Tensor)
        nearby = curvature
        for axis in axes * 3:
            nearby = (nearby.roll(1, axis) + nearby + nearby.roll(-1, axis)) / 3
        overall = curvature.mean(axes, keepdim=True).expand_as(center)
        found = (torch.stack([slope, curvature, nearby, overall], dim=-1) + 1e-3).log()
        return self._read(found.flatten(-2), batch).unflatten(2, (-1, 4))

    def _field(self, batch: cd.Batch) -> Tensor:
        """`(N, *output grid, C · slots)`."""
        fields = self.layout.stack(batch.inputs)
        x = torch.cat([fields, self.position.expand(len(fields), *self.position.shape)], dim=-1)
        x = self.blocks(self.lift(x).movedim(-1, 0).contiguous())
        y = self.project(x.movedim(0, -1)).unflatten(-1, (*self.extra, -1))
        if not self.training:  # stacked gates grow like a high power of an input beyond the data
            y = y.nan_to_num().clamp(-self.limit, self.limit)
        places = [1 + axis for axis in (*self.layout.matched, *self.others)]
        return y.movedim(sorted(places), places)

    def _read(self, field: Tensor, batch: cd.Batch) -> Tensor:
        return self.reader(field.flatten(1, -2), batch.points)
