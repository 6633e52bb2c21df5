"""Fields that are learned and the same in every run, such as a steady force or a material."""

import torch
from torch import Tensor, nn

_WAVES = 8


class SmoothFields(nn.Module):
    """Sums of products of a few waves along each axis. They start at 0."""

    def __init__(self, grid: list[int], periodic: list[bool], count: int) -> None:
        super().__init__()
        for axis, (size, wraps) in enumerate(zip(grid, periodic, strict=True)):
            self.register_buffer(f"waves{axis}", _waves(size, wraps), persistent=False)
        self.shape = [count, *(len(waves) for waves in self.buffers())]
        self.coefficients = nn.Parameter(torch.zeros(self.shape).flatten())

    def forward(self) -> Tensor:
        """`(1, *grid, count)`."""
        fields = self.coefficients.view(self.shape)
        for waves in self.buffers():
            fields = fields.movedim(1, -1) @ waves
        return fields.movedim(0, -1)[None]


def _waves(size: int, wraps: bool) -> Tensor:
    """`(waves, size)`, with the faster ones fainter."""
    places = (torch.arange(size) + 0.5) / size
    numbers = torch.arange(min(2 * _WAVES + 1, size))[:, None]
    if wraps:
        angles = 2 * torch.pi * ((numbers + 1) // 2) * places + torch.pi / 2 * (numbers % 2)
    else:
        angles = torch.pi * numbers * places
    return angles.cos() / (1 + numbers / 4)
