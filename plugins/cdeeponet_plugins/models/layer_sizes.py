"""What networks take and give."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_LARGEST_SLOT = 16.0
"""Of those beside the centre, which may hold the logarithm of a spread."""


class LayerSizes(NamedTuple):
    grid: tuple[int, ...]
    periodic: list[bool]
    """For each axis."""
    inputs: int
    """Channels at each node."""
    conditions: int
    """Numbers for each function."""
    outputs: int


def slot_limits(of_center: Tensor, slots: int) -> Tensor:
    """`(slots,)`: the largest size that a network may give in each."""
    return torch.tensor([float(of_center), *[_LARGEST_SLOT] * (slots - 1)])


def zeroed(layer: nn.Linear) -> nn.Linear:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
