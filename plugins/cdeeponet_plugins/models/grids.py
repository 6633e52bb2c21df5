"""Reading values that live on a tensor grid at any points."""

from functools import reduce
from itertools import product
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet import DataError, Facts, Points


def grid_axes(points: Tensor) -> list[Tensor]:
    """The sorted values that each coordinate takes."""
    return [axis.unique() for axis in points.T]


def grid_order(points: Tensor) -> Tensor | None:
    """The order that puts points row by row along their grid; None if they form no whole grid."""
    if prod(map(len, grid_axes(points))) != len(points):
        return None
    order = torch.from_numpy(np.lexsort(points.T.numpy()[::-1]))
    return order if points[order].diff(dim=0).any(dim=1).all() else None


def axes_facts(axes: list[Tensor]) -> Facts:
    return {"axes": torch.cat(axes), "sizes": torch.tensor([len(axis) for axis in axes])}


class GridReader(nn.Module):
    """Piecewise cubic interpolation, which is exact at the nodes."""

    nodes: Tensor
    mesh: Tensor

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.known: Tensor | None = None
        self.sizes: list[int] = facts["sizes"].tolist()
        self.register_buffer("nodes", facts["axes"], persistent=False)
        mesh = torch.stack(torch.meshgrid(*self.nodes.split(self.sizes), indexing="ij"), dim=-1)
        self.register_buffer("mesh", mesh.flatten(0, -2), persistent=False)

    def forward(self, field: Tensor, points: Points) -> Tensor:
        """From `(N, nodes, K)` to `(N, P, K)`."""
        # Remembered, since a comparison makes a GPU wait.
        if points.index is None and (
            points.distinct is self.known or self._are_nodes(points.distinct)
        ):
            self.known = points.distinct
            return field
        if (points.distinct - 0.5).abs().max() > 0.55:
            raise DataError(
                "This model predicts only within the domain that it was trained on. "
                "To extrapolate, use model='deeponet'."
            )
        axes = self.nodes.split(self.sizes)
        stencils = [_stencil(*pair) for pair in zip(axes, points.distinct.T, strict=True)]
        terms = []
        for corner in product(*stencils):
            index, weight = corner[0]
            for size, (along, factor) in zip(self.sizes[1:], corner[1:], strict=True):
                index, weight = index * size + along, weight * factor
            chosen = points.spread(index)[..., None].expand(len(field), -1, field.shape[2])
            terms.append(field.gather(1, chosen) * points.spread(weight)[..., None])
        return reduce(torch.add, terms)

    def _are_nodes(self, points: Tensor) -> bool:
        """Up to rounding to single precision."""
        if points.shape != self.mesh.shape:
            return False
        return torch.equal(points, self.mesh) or torch.equal(points.float(), self.mesh.float())


def _stencil(axis: Tensor, x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Up to four neighbouring nodes of each x, with their Lagrange weights."""
    count = min(4, len(axis))
    first = (torch.searchsorted(axis, x.contiguous()) - 2).clamp(0, len(axis) - count)
    index = first + torch.arange(count, device=x.device)[:, None]
    nodes, same = axis[index], torch.eye(count, dtype=torch.bool, device=x.device)[..., None]
    weights = ((x - nodes) / (nodes[:, None] - nodes)).masked_fill(same, 1).prod(1)
    return list(zip(index, weights, strict=True))
