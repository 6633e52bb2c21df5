"""Carrying a field along a displacement, as a semi-Lagrangian solver does."""

import torch
from torch import Tensor
from torch.nn import functional

_REFINEMENT = {2: 4, 3: 2}
"""By the number of axes. Linear interpolation on the grid itself would blur the field."""


def transported(fields: Tensor, displacement: Tensor, periodic: list[bool]) -> Tensor:
    """`(N, *grid, K)` fields, read so many nodes away: `(N, *grid, axes)`, for 2 or 3 axes."""
    factor, fine, places = _REFINEMENT[len(periodic)], fields.movedim(-1, 1), []
    for axis, wraps in enumerate(periodic):
        size = fields.shape[1 + axis]
        fine = _refined(fine, 2 + axis, factor, wraps)
        steps = torch.arange(size).to(fields).view(-1, *[1] * (len(periodic) - 1 - axis))
        place = steps + displacement[..., axis]
        places.append(2 * (place % size / size if wraps else place / (size - 1)) - 1)
    grid = torch.stack(places[::-1], dim=-1)
    found = functional.grid_sample(fine, grid, padding_mode="border", align_corners=True)
    return found.movedim(1, -1)


def _refined(fields: Tensor, axis: int, factor: int, wraps: bool) -> Tensor:
    """By its Fourier series, or that of its mirrored copy. Both ends of the axis are included."""
    size = fields.shape[axis]
    if not wraps:
        fields = torch.cat([fields, fields.narrow(axis, 1, size - 2).flip(axis)], dim=axis)
    length = fields.shape[axis]
    spectrum = torch.fft.rfft(fields, dim=axis, norm="forward")
    if length % 2 == 0:  # the highest mode has no twin on the coarse grid, but gets one
        shares = fields.new_tensor([1.0] * (length // 2) + [0.5])
        spectrum = spectrum * shares.view(-1, *[1] * (fields.ndim - 1 - axis))
    fine: Tensor = torch.fft.irfft(spectrum, factor * length, dim=axis, norm="forward")
    if wraps:
        return torch.cat([fine, fine.narrow(axis, 0, 1)], dim=axis)
    return fine.narrow(axis, 0, factor * (size - 1) + 1)
