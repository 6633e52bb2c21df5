"""Layers that filter each channel in Fourier space and multiply channels at each node, as a
pseudo-spectral solver does."""

from itertools import combinations

import torch
from torch import Tensor, nn

from cdeeponet_plugins.models.layer_sizes import LayerSizes, zeroed

_BANDS = 10
"""Of wave numbers. A line gets twice as many, and larger gains, as it has no directions to mix."""


class SpectralLayers(nn.Module):
    """From `(N, *grid, inputs)` and `(N, conditions)` to `(N, *grid, outputs)`. It starts at 0."""

    even: Tensor
    odd: Tensor
    position: Tensor
    slack: Tensor
    """A factor on the limit of the gates."""

    def __init__(
        self, sizes: LayerSizes, width: int, depth: int, gate_limit: float | None = None
    ) -> None:
        super().__init__()
        self.gate_limit = gate_limit
        self.register_buffer("slack", None if gate_limit is None else torch.tensor(1.0))
        grid, periodic, inputs, conditions, outputs = sizes
        # Zeros beyond an open axis keep its two ends from meeting.
        self.grid = list(grid)
        self.lengths = [n if wraps else 2 * n for n, wraps in zip(grid, periodic, strict=True)]
        for name, basis in zip(("even", "odd"), _bases(self.lengths), strict=True):
            self.register_buffer(name, basis, persistent=False)
        self.register_buffer("position", _position(grid, periodic), persistent=False)
        self.lift = nn.Linear(inputs, width, bias=False)
        self.place = zeroed(nn.Linear(self.position.shape[0], width, bias=False))
        self.condition = nn.Linear(conditions, width, bias=False)
        size = len(self.even) + len(self.odd)
        self.gains = nn.ParameterList(
            torch.randn(width, size) / size**0.5 for _ in range(depth + 1)
        )
        self.final_filters: list[Tensor] | None = None
        self.mixes = nn.ModuleList(nn.Linear(2 * width, 2 * width) for _ in range(depth))
        self.project = zeroed(nn.Linear(2 * width, outputs))

    def filters(self) -> list[Tensor]:
        """For each layer, `(width, 1, *modes)`: smooth functions of the wave vector."""
        even, odd = torch.stack(list(self.gains)).split([len(self.even), len(self.odd)], dim=2)
        found = torch.complex(even @ self.even.flatten(1), odd @ self.odd.flatten(1))
        return list(found.unflatten(2, (1, *self.even.shape[1:])))

    def forward(
        self, fields: Tensor, conditions: Tensor, filters: list[Tensor] | None = None
    ) -> Tensor:
        filters = filters or self.final_filters or self.filters()
        # With channels first, every step runs on contiguous memory.
        x = (self.lift.weight @ fields.flatten(0, -2).T).unflatten(1, (len(fields), -1))
        x = x + (self.place.weight @ self.position)[:, None]
        x = (x + self.condition(conditions).T[..., None]).flatten(1)
        limit = None if self.gate_limit is None else self.gate_limit * self.slack
        for mix, gains in zip(self.mixes, filters, strict=False):
            value, gate = self._mixed(mix, x, gains).chunk(2)
            gate = gate if limit is None else gate.clamp_max(limit)
            x = torch.addcmul(x, value, nn.functional.silu(gate), value=0.5)
        return self._mixed(self.project, x, filters[-1]).T.unflatten(0, fields.shape[:-1])

    def _mixed(self, layer: nn.Module, x: Tensor, gains: Tensor) -> Tensor:
        """The layer, on each node's own channels and its filtered ones."""
        assert isinstance(layer, nn.Linear)
        spectrum = torch.fft.rfftn(x.view(len(x), -1, *self.grid), self.lengths)
        filtered = torch.fft.irfftn(spectrum * gains, self.lengths)
        if self.lengths != self.grid:
            filtered = filtered[(..., *map(slice, self.grid))]
        own, other = layer.weight.chunk(2, dim=1)
        return torch.addmm(torch.addmm(layer.bias[:, None], own, x), other, filtered.flatten(1))


def _bases(lengths: list[int]) -> tuple[Tensor, Tensor]:
    """Bands of the wave number times low powers of the direction: the even ones, and the odd."""
    lines = [torch.fft.fftfreq(n) for n in lengths[:-1]] + [torch.fft.rfftfreq(lengths[-1])]
    waves = max(lengths) * torch.stack(torch.meshgrid(*lines, indexing="ij"))
    sizes = waves.norm(dim=0)
    directions = waves / sizes.clamp_min(1e-9) * (waves.abs() < max(lengths) / 2 - 1e-3)
    places = (sizes + 2).log()
    count = _BANDS * (2 if len(lengths) == 1 else 1)
    places = (places - places.min()) / (places.max() - places.min()) * (count - 1)
    bands = torch.stack([(-0.7 * (places - band) ** 2).exp() for band in range(count)])
    pairs = [first * second * 2 for first, second in combinations(directions, 2)]
    squares = [own**2 - directions[0] ** 2 for own in directions[1:]]
    bands *= 2.5 if len(lengths) == 1 else 1
    even = torch.cat([bands * own for own in (1, *pairs, *squares)])
    return even, torch.cat([bands * own for own in directions])


def _position(grid: tuple[int, ...], periodic: list[bool]) -> Tensor:
    """`(features, nodes)`: a few waves along each axis, and the nearness of any ends."""
    found = []
    steps = torch.meshgrid(*(torch.arange(float(n)) for n in grid), indexing="ij")
    for step, n, wraps in zip(steps, grid, periodic, strict=True):
        angles = torch.pi * (2 if wraps else 1) * step / n
        found += [wave(k * angles) for k in range(1, 5) for wave in (torch.cos, torch.sin)]
        found += [] if wraps else [(-d / s).exp() for d in (step, n - 1 - step) for s in (0.5, 3)]
    return torch.stack(found).flatten(1) / len(found) ** 0.5
