"""The layer of the local model."""

import torch
from torch import Tensor, nn

_LONGEST_DENSE = 64


class Block(nn.Module):
    """Each node sees itself, its neighbours and a filtered view along every whole axis."""

    def __init__(self, width: int, modes: int, grid: tuple[int, ...], periodic: list[bool]) -> None:
        super().__init__()
        self.periodic, self.weights_are_final = periodic, False
        self.matrices: dict[int, Tensor] = {}
        # Zeros beyond an open axis keep its two ends from meeting.
        self.lengths = [n if wraps else 2 * n for n, wraps in zip(grid, periodic, strict=True)]
        self.modes = [min(modes, length // 2 + 1) for length in self.lengths]
        self.filters = nn.Parameter(0.3 * torch.randn(2 * width, sum(self.modes)))
        self.mix = nn.Linear((1 + 3 * len(grid)) * width, 2 * width)

    def forward(self, x: Tensor) -> Tensor:
        """On `(width, N, *grid)`: with channels first, every step runs on contiguous memory."""
        views = []
        for axis, wraps in enumerate(self.periodic, start=2):
            views.append(self._filtered(x, axis))
            if wraps:
                views += [x.roll(1, axis), x.roll(-1, axis)]
            else:
                later = [0, 0] * (x.ndim - 1 - axis)
                views += [nn.functional.pad(x, [*later, shift, -shift]) for shift in (1, -1)]
        own, *weights = self.mix.weight.split(len(x), dim=1)
        mixed = torch.addmm(self.mix.bias[:, None], own, x.flatten(1))
        for weight, view in zip(weights, views, strict=True):
            mixed = torch.addmm(mixed, weight, view.flatten(1))
        value, gate = mixed.view(2, *x.shape)
        return torch.addcmul(x, value, nn.functional.silu(gate))

    def _filtered(self, x: Tensor, axis: int) -> Tensor:
        lines, n = x.movedim(axis, -1), x.shape[axis]
        # Short lines cost less as one product with the filtered identity, if that is used enough.
        if n > _LONGEST_DENSE or not (self.weights_are_final or lines[0].numel() > 2 * n * n):
            return self._filter(lines.flatten(1, -2), axis).view(lines.shape).movedim(-1, axis)
        if (matrix := self.matrices.get(axis)) is None:
            matrix = self._filter(torch.eye(n, dtype=x.dtype, device=x.device), axis).contiguous()
            if self.weights_are_final:
                self.matrices[axis] = matrix
        return (lines.flatten(1, -2) @ matrix).view(lines.shape).movedim(-1, axis)

    def _filter(self, lines: Tensor, axis: int) -> Tensor:
        """Each channel's leading Fourier modes, times that channel's gains."""
        gains = torch.complex(*self.filters.split(self.modes, dim=1)[axis - 2].chunk(2))
        length, modes = self.lengths[axis - 2], self.modes[axis - 2]
        spectrum = torch.fft.rfft(lines, length)[..., :modes] * gains[:, None]
        return torch.fft.irfft(spectrum, length)[..., : lines.shape[-1]]
