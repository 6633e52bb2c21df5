"""Which inputs are fields, and how their axes line up with the output's."""

from dataclasses import dataclass
from itertools import combinations
from math import prod

import torch
from torch import Tensor

_LONGEST_CHANNEL_AXIS = 4
_MOST_PARAMETERS = 64


@dataclass(frozen=True)
class FieldLayout:
    shapes: list[tuple[int, ...]]
    """Of each input."""
    grid: tuple[int, ...]
    """Of the largest input, without its channels."""
    matched: tuple[int, ...]
    """The output axis that each axis of that grid runs along. The others, such as time, are
    predicted as channels."""

    @classmethod
    def of(cls, shapes: list[tuple[int, ...]], output: list[int]) -> "FieldLayout | None":
        """None where the grids are unrelated."""
        grid = _long(max(shapes, key=prod))
        if not 1 <= len(grid) <= min(3, len(output)):
            return None
        if any(_long(shape) != grid and prod(shape) > _MOST_PARAMETERS for shape in shapes):
            return None
        if len(grid) == len(output):
            related = all(
                size > max(_LONGEST_CHANNEL_AXIS, n / 8)
                for size, n in zip(output, grid, strict=True)
            )
            return cls(shapes, grid, tuple(range(len(grid)))) if related else None
        for axes in combinations(range(len(output)), len(grid)):
            if tuple(output[axis] for axis in axes) == grid and prod(output) <= 1024 * prod(grid):
                return cls(shapes, grid, axes)
        return None

    def stack(self, flat: Tensor) -> Tensor:
        """From `(N, F)` to `(N, *grid, channels)`, with parameters repeated at every node."""
        fields = []
        for shape, part in zip(
            self.shapes, flat.split([prod(s) for s in self.shapes], 1), strict=True
        ):
            if _long(shape) == self.grid:
                order = sorted(range(len(shape)), key=lambda i: shape[i] <= _LONGEST_CHANNEL_AXIS)
                part = part.unflatten(1, shape).permute(0, *(1 + i for i in order))
                fields.append(part.reshape(len(flat), *self.grid, -1))
            else:
                fields.append(
                    part.view(len(flat), *[1] * len(self.grid), -1).expand(-1, *self.grid, -1)
                )
        return torch.cat(fields, dim=-1)


def _long(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size > _LONGEST_CHANNEL_AXIS)


def wraps_around(fields: Tensor, axis: int) -> bool:
    """Whether the two ends of an axis are as alike as neighbours are, without being fixed."""
    first, last = fields.select(axis, 0), fields.select(axis, -1)
    gap, step = (first - last).abs().mean(), fields.diff(dim=axis).abs().mean()
    moving = (first - first.mean(0)).abs().mean() > 0.1 * (fields - fields.mean(0)).abs().mean()
    return bool(moving and gap < 2.5 * step)
