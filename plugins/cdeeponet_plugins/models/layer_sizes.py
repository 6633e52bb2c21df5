"""What a network on a grid takes and gives."""

from typing import NamedTuple

from torch import nn


class LayerSizes(NamedTuple):
    grid: tuple[int, ...]
    periodic: list[bool]
    """For each axis."""
    inputs: int
    """Channels at each node."""
    conditions: int
    """Numbers for each function."""
    outputs: int


def zeroed(layer: nn.Linear) -> nn.Linear:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
