"""Symmetries of an operator, found from the data, as free training functions."""

from collections.abc import Callable
from itertools import combinations
from math import prod

import torch
from torch import Tensor, nn

LEARNED = 0.3
"""The held-out error, in deviations of the targets, below which a symmetry can be told."""
OVERFITTING = 1.1
"""The ratio of held-out to training error above which more functions would help."""
AS_GOOD = 1.25
"""An image is a symmetry if it makes the held-out error less than this many times larger."""


class SymmetryAugmentation(nn.Module):
    """Shows a network its fields reflected or transposed, in the ways that it has adopted.

    An order is `(2, nodes)`: where each node's input comes from, and where its output goes. Each
    way has a flag among the network's inputs, so that a rough symmetry does not limit accuracy.
    """

    orders: Tensor
    adopted: Tensor

    def __init__(self, grid: tuple[int, ...], periodic: list[bool]) -> None:
        super().__init__()
        nodes, ways = torch.arange(prod(grid)).view(grid), []
        for axis, (size, wraps) in enumerate(zip(grid, periodic, strict=True)):
            # A grid that lacks its far end is reflected about a node, not between two. On an
            # open axis, the last input stands in for the one that is missing.
            moved = nodes.flip(axis).roll(1, axis)
            filled = nodes.index_select(axis, (size - torch.arange(size)).clamp_max(size - 1))
            ways.append([nodes.flip(axis)] * 2 + [moved if wraps else filled, moved])
        pairs = [(a, b) for a, b in combinations(range(len(grid)), 2) if grid[a] == grid[b]]
        ways += [[nodes.transpose(a, b)] * 4 for a, b in pairs]
        self.size = len(ways)
        orders = torch.stack([torch.stack([nodes, nodes, *forms]) for forms in ways])
        self.register_buffer("orders", orders.view(self.size, 3, 2, -1), persistent=False)
        self.register_buffer("adopted", torch.zeros(self.size, dtype=torch.long), persistent=False)

    def draw(self, n: int) -> tuple[Tensor, Tensor]:
        """For each of `n` functions, a random order and its flags."""
        forms = self.adopted * torch.randint(2, (n, self.size), device=self.adopted.device)
        order = self.orders[0, forms[:, 0]]
        for way in range(1, self.size):
            order = order.gather(2, self.orders[way, forms[:, way]])
        return order, forms > 0

    def adopt(self, error: Callable[[Tensor], float], plain: float) -> None:
        """Those ways in which the network is about as good, though never trained in them."""
        for way in torch.nonzero(self.adopted == 0)[:, 0].tolist():
            lowest, form = min((error(self.orders[way, form][None]), form) for form in (1, 2))
            if lowest < AS_GOOD * plain:
                self.adopted[way] = form
