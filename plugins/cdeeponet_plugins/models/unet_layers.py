"""A U-Net on patches: it works at several scales, and only linearly at full resolution."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cdeeponet_plugins.models.layer_sizes import LayerSizes, zeroed

_MOST_CELLS = 1100
_COARSEST = 4
_CONVOLUTIONS = {2: nn.Conv2d, 3: nn.Conv3d}


def patch_for(grid: tuple[int, ...]) -> tuple[int, ...]:
    """The nodes along each axis of a patch: as few as leave about a thousand patches."""
    patch = [1] * len(grid)
    while prod(cells := [-(-n // p) for n, p in zip(grid, patch, strict=True)]) > _MOST_CELLS:
        patch = [2 * p if 2 * n > max(cells) else p for n, p in zip(cells, patch, strict=True)]
    return tuple(patch)


class UNetLayers(nn.Module):
    """From `(N, *grid, inputs)` and `(N, conditions)` to `(N, *grid, outputs)`. It starts at 0."""

    position: Tensor

    def __init__(self, sizes: LayerSizes, width: int) -> None:
        super().__init__()
        grid, periodic, inputs, conditions, outputs = sizes
        self.grid, self.patch = grid, patch_for(grid)
        cells = [-(-n // p) for n, p in zip(grid, self.patch, strict=True)]
        lines = [torch.linspace(-1, 1, n) for n in cells]
        position = torch.stack(torch.meshgrid(*lines, indexing="ij"), dim=-1)
        self.register_buffer("position", torch.cat([position, position**2], -1), persistent=False)
        nodes = prod(self.patch)
        self.lift = nn.Linear(nodes * inputs, width)
        self.place = zeroed(nn.Linear(2 * len(grid), width, bias=False))
        periodic = [w and n % p == 0 for w, n, p in zip(periodic, grid, self.patch, strict=True)]
        self.levels = Level(cells, periodic, width, conditions)
        self.last = nn.Linear(width, 2 * width)
        self.project = zeroed(nn.Linear(2 * width + nodes * inputs, nodes * outputs))

    def forward(self, fields: Tensor, conditions: Tensor) -> Tensor:
        patches = self._patches(fields)
        x = self.levels(self.lift(patches) + self.place(self.position), conditions)
        value, gate = self.last(x).chunk(2, dim=-1)
        found = self.project(torch.cat([x, value * functional.silu(gate), patches / 4], dim=-1))
        return _cropped(_unfolded(found, self.patch), self.grid)

    def _patches(self, fields: Tensor) -> Tensor:
        for axis, (n, p) in enumerate(zip(self.grid, self.patch, strict=True), start=1):
            if n % p:
                last = fields.narrow(axis, n - 1, 1)
                fields = torch.cat([fields, *[last] * (-n % p)], dim=axis)
        return _folded(fields, self.patch)


class Level(nn.Module):
    """A block on `(N, *cells, width)` before and after the level with half as many cells on each
    axis. At the coarsest level, every cell sees every other."""

    def __init__(self, cells: list[int], periodic: list[bool], width: int, conditions: int) -> None:
        super().__init__()
        self.cells, self.factors = cells, tuple(2 if n > _COARSEST else 1 for n in cells)
        self.condition = zeroed(nn.Linear(conditions, 2 * width, bias=False))
        self.before, self.after = Block(width, periodic), Block(width, periodic)
        self.down = nn.Linear(prod(self.factors) * width, width)
        self.up = nn.Linear(width, prod(self.factors) * width)
        pairs = list(zip(cells, self.factors, strict=True))
        wraps = [own and n % f == 0 for own, (n, f) in zip(periodic, pairs, strict=True)]
        self.coarser: nn.Module = (
            Everywhere(prod(cells))
            if max(self.factors) == 1
            else Level([-(-n // f) for n, f in pairs], wraps, width, conditions)
        )
        self.padding = [0, 0, *(own for n, f in reversed(pairs) for own in (0, n % f))]

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        settings = self.condition(conditions).view(len(x), *[1] * len(self.cells), -1)
        gain, shift = settings.chunk(2, dim=-1)
        x = self.before(torch.addcmul(shift, x, 1 + gain))
        even = functional.pad(x, self.padding) if any(self.padding) else x
        coarse = self.coarser(self.down(_folded(even, self.factors)), conditions)
        found: Tensor = self.after(
            x + _cropped(_unfolded(self.up(coarse), self.factors), self.cells)
        )
        return found


class Everywhere(nn.Module):
    def __init__(self, cells: int) -> None:
        super().__init__()
        self.across = nn.Linear(cells, cells, bias=False)

    def forward(self, x: Tensor, conditions: Tensor) -> Tensor:
        return functional.silu(self.across(x.flatten(1, -2).mT).mT.reshape(x.shape))


class Block(nn.Module):
    """A convolution over each cell and its neighbours, gated and added to its input."""

    def __init__(self, width: int, periodic: list[bool]) -> None:
        super().__init__()
        self.wrapped = [axis for axis, wraps in enumerate(periodic, start=1) if wraps]
        padding: Any = tuple(int(not wraps) for wraps in periodic)
        self.convolution = _CONVOLUTIONS[len(periodic)](width, width, 3, padding=padding)
        self.mix = nn.Linear(width, 2 * width)

    def forward(self, x: Tensor) -> Tensor:
        around = x
        for axis in self.wrapped:
            last, first = around.narrow(axis, -1, 1), around.narrow(axis, 0, 1)
            around = torch.cat([last, around, first], dim=axis)
        nearby = self.convolution(around.movedim(-1, 1)).movedim(1, -1)
        value, gate = self.mix(nearby).chunk(2, dim=-1)
        return torch.addcmul(x, value, functional.silu(gate), value=0.5)


def _folded(x: Tensor, patch: tuple[int, ...]) -> Tensor:
    """From `(N, *grid, K)` to `(N, *cells, nodes of a patch · K)`."""
    d = len(patch)
    sizes = [own for n, p in zip(x.shape[1:-1], patch, strict=True) for own in (n // p, p)]
    order = (0, *range(1, 2 * d, 2), *range(2, 2 * d + 1, 2), 2 * d + 1)
    return x.reshape(len(x), *sizes, -1).permute(order).flatten(1 + d)


def _unfolded(x: Tensor, patch: tuple[int, ...]) -> Tensor:
    """The inverse of `_folded`."""
    d, cells = len(patch), x.shape[1:-1]
    order = (0, *(own for axis in range(1, d + 1) for own in (axis, axis + d)), 2 * d + 1)
    grid = [n * p for n, p in zip(cells, patch, strict=True)]
    return x.unflatten(-1, (*patch, -1)).permute(order).reshape(len(x), *grid, -1)


def _cropped(x: Tensor, grid: tuple[int, ...] | list[int]) -> Tensor:
    return x if x.shape[1:-1] == tuple(grid) else x[(slice(None), *map(slice, grid))]
