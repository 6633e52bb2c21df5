"""Which inputs are fields, and how their axes line up with the output's."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

import numpy as np
import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet_plugins.models.grids import grid_axes, grid_order

LONGEST_CHANNEL_AXIS = 4
_MOST_PARAMETERS = 64
_VALUES_STUDIED = 2**19


@dataclass(frozen=True)
class FieldLayout:
    shapes: list[tuple[int, ...]]
    """Of each input."""
    grid: tuple[int, ...]
    """Of the largest input, without its channels."""
    matched: tuple[int, ...]
    """The output axis that each axis of that grid runs along. The others, such as time, are
    predicted as channels."""
    descending: tuple[int, ...] = ()
    """Axes of that grid, from 1, that are turned round, since the output's are sorted."""

    @classmethod
    def of(cls, shapes: list[tuple[int, ...]], output: list[int]) -> "FieldLayout | None":
        """None where the grids are unrelated."""
        grid = long_axes(max(shapes, key=prod))
        if not 1 <= len(grid) <= min(3, len(output)):
            return None
        if any(long_axes(shape) != grid and prod(shape) > _MOST_PARAMETERS for shape in shapes):
            return None
        if len(grid) == len(output):
            related = all(
                size > max(LONGEST_CHANNEL_AXIS, n / 8)
                for size, n in zip(output, grid, strict=True)
            )
            return cls(shapes, grid, tuple(range(len(grid)))) if related else None
        for axes in combinations(range(len(output)), len(grid)):
            if tuple(output[axis] for axis in axes) == grid and prod(output) <= 1024 * prod(grid):
                return cls(shapes, grid, axes)
        return None

    @classmethod
    def in_facts(cls, example: cd.Batch, facts: cd.Facts) -> "FieldLayout":
        """That of the training data, from its `axes_facts` and `directions_of`."""
        layout = cls.of(list(example.shapes.values()), facts["sizes"].tolist())
        assert layout is not None
        falls = facts["descending"].tolist() if "descending" in facts else ()
        turned = [1 + axis for axis, along in enumerate(layout.matched) if falls and falls[along]]
        return replace(layout, descending=tuple(turned))

    def stack(self, flat: Tensor) -> Tensor:
        """From `(N, F)` to `(N, *grid, channels)`, with parameters repeated at every node."""
        ones = [1] * len(self.grid)
        fields = [
            part if part.ndim > 2 else part.view(len(flat), *ones, -1).expand(-1, *self.grid, -1)
            for part in self._parts(flat)
        ]
        return torch.cat(fields, dim=-1)

    def apart(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """From `(N, F)` to the fields, `(N, *grid, channels)`, and the `(N, K)` parameters."""
        parts = self._parts(flat)
        fields = torch.cat([part for part in parts if part.ndim > 2], dim=-1)
        return fields, torch.cat([flat[:, :0], *(part for part in parts if part.ndim == 2)], dim=1)

    def _parts(self, flat: Tensor) -> list[Tensor]:
        """Each input, as `(N, *grid, channels)` if it is a field and otherwise flat."""
        found = list(flat.split([prod(shape) for shape in self.shapes], 1))
        for place, shape in enumerate(self.shapes):
            if long_axes(shape) == self.grid:
                order = sorted(range(len(shape)), key=lambda i: shape[i] <= LONGEST_CHANNEL_AXIS)
                field = found[place].unflatten(1, shape).permute(0, *(1 + i for i in order))
                field = field.reshape(len(flat), *self.grid, -1)
                found[place] = field.flip(self.descending) if self.descending else field
        return found


def layout_of(data: cd.OperatorData) -> FieldLayout | None:
    axes = data.domain.axes or grid_axes(torch.from_numpy(data.domain.points).flatten(0, 1))
    return FieldLayout.of(list(data.query.shapes.values()), [len(np.unique(own)) for own in axes])


def directions_of(train: cd.Batch) -> cd.Facts:
    """Which coordinates of a shared grid descend, as a latitude often does."""
    points = train.points.distinct
    starts_high = (points[0] == points.amax(0)) & (points[-1] == points.amin(0))
    return {"descending": starts_high & (train.points.index is None)}


def has_a_field(data: cd.OperatorData) -> bool:
    """Whether its largest input is anything but a table of parameters."""
    shapes, labels = data.query.shapes, data.query.labels
    largest = max(shapes, key=lambda key: prod(shapes[key]))
    return not (largest in labels and labels[largest].separate)


def periodic_axes(layout: FieldLayout, train: cd.Batch) -> list[bool]:
    """For each axis of the layout's grid, whether it wraps around in the inputs and the outputs."""
    some = train.take(slice(min(1000, max(16, _VALUES_STUDIED // prod(layout.grid)))))
    inputs = layout.stack(some.inputs)
    outputs = targets_on_grid(some)
    return [
        wraps_around(inputs, 1 + axis) and (outputs is None or wraps_around(outputs, 1 + along))
        for axis, along in enumerate(layout.matched)
    ]


def targets_on_grid(train: cd.Batch) -> Tensor | None:
    """`(N, *grid, C)`, or None unless every function is observed on one whole grid."""
    assert train.targets is not None
    if train.points.index is not None or train.weights is not None:
        return None
    if (order := grid_order(train.points.distinct)) is None:
        return None
    is_in_order = bool((order.diff() > 0).all())
    sizes = [len(axis) for axis in grid_axes(train.points.distinct)]
    return (train.targets if is_in_order else train.targets[:, order]).unflatten(1, sizes)


def long_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size > LONGEST_CHANNEL_AXIS)


def wraps_around(fields: Tensor, axis: int) -> bool:
    """Whether the two ends of an axis are as alike as neighbours are, without being fixed."""
    first, last = fields.select(axis, 0), fields.select(axis, -1)
    gap, step = (first - last).abs().mean(), fields.diff(dim=axis).abs().mean()
    moving = (first - first.mean(0)).abs().mean() > 0.1 * (fields - fields.mean(0)).abs().mean()
    return bool(moving and gap < 2.5 * step)
