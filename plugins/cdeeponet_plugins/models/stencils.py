"""The layer of the local model."""

import torch
from torch import Tensor, nn

_LONGEST_DENSE = 64


class Block(nn.Module):
    """Each node sees itself, its neighbours and a filtered view along every whole axis."""

    def __init__(self, width: int, modes: int, grid: tuple[int, ...], periodic: list[bool]) -> None:
        super().__init__()
        self.periodic = periodic
        # Zeros beyond an open axis keep its two ends from meeting.
        self.lengths = [n if wraps else 2 * n for n, wraps in zip(grid, periodic, strict=True)]
        self.modes = [min(modes, length // 2 + 1) for length in self.lengths]
        self.filters = nn.Parameter(0.3 * torch.randn(2 * width, sum(self.modes)))
        self.mix = nn.Linear((1 + 3 * len(grid)) * width, 2 * width)

    def forward(self, x: Tensor) -> Tensor:
        """On `(width, N, *grid)`: with channels first, every step runs on contiguous memory."""
        views, filters = [], torch.complex(*self.filters.chunk(2)).split(self.modes, dim=1)
        for axis, (wraps, length, gains) in enumerate(
            zip(self.periodic, self.lengths, filters, strict=True), start=2
        ):
            views.append(_filtered(x, axis, length, gains))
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


def _filtered(x: Tensor, axis: int, length: int, gains: Tensor) -> Tensor:
    """Each channel's leading Fourier modes along an axis, times that channel's gains."""
    lines, n = x.movedim(axis, -1), x.shape[axis]
    # Many short lines cost less as one product with the filtered identity.
    dense = n <= _LONGEST_DENSE and lines[0].numel() > 2 * n * n
    given = torch.eye(n, dtype=x.dtype, device=x.device) if dense else lines.flatten(1, -2)
    spectrum = torch.fft.rfft(given, length)[..., : gains.shape[1]] * gains[:, None]
    found = torch.fft.irfft(spectrum, length)[..., :n]
    return (lines.flatten(1, -2) @ found if dense else found).view(lines.shape).movedim(-1, axis)
