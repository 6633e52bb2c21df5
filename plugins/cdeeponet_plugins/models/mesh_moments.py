"""What a point sees of a set of sources around it, near and far.

At the scale s, a source at the offset r counts with the weight s² / (s² + r²), times each product
of the components of r / √(s² + r²) up to some degree. Solutions of elliptic equations are such sums
over the boundary, so few runs suffice to learn them, and fewer than on a grid of pixels.
"""

from itertools import combinations_with_replacement

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from cdeeponet import Array

_NEIGHBOURS = 8
_PAIRS_AT_A_TIME = 2**17


def products(axes: int, degree: int) -> list[tuple[int, ...]]:
    """The axes that each product multiplies, from the empty product up."""
    return [own for k in range(degree + 1) for own in combinations_with_replacement(range(axes), k)]


def moments(points: Array, sources: Array, values: Array, scales: Array, degree: int) -> Tensor:
    """`(points, scales · products · values)`: the weighted sums of the sources' values."""
    terms = products(points.shape[1], degree)
    x, y, weights = (torch.tensor(own.T, dtype=torch.float32) for own in (points, sources, values))
    found = torch.empty(len(scales), len(terms), len(weights), len(points))
    step = max(1, _PAIRS_AT_A_TIME // max(1, len(sources)))
    for start in range(0, len(points), step):
        offsets = y[:, :, None] - x[:, None, start : start + step]
        squares = offsets.square().sum(0)
        kernels = torch.empty(len(terms), *squares.shape)
        for place, scale in enumerate(scales.tolist()):
            inverse = (squares + scale**2).rsqrt_()
            directions = offsets * inverse
            torch.square(inverse, out=kernels[0])
            for row, term in enumerate(terms[1:], start=1):
                torch.mul(kernels[terms.index(term[:-1])], directions[term[-1]], out=kernels[row])
            found[place, ..., start : start + step] = (weights * scale**2) @ kernels
    return found.flatten(0, 2).T


def nearest(points: Array, centres: Array, normals: Array) -> tuple[Array, Array]:
    """The distance to the nearest of some flat patches along its normal, and that normal.

    Both are blends over a few patches. The weights fall to 0 at the farthest of those, so that
    nothing depends on how a tie is broken.
    """
    if not len(centres):
        return np.ones((len(points), 1)), np.zeros_like(points)
    ranks = list(range(1, min(_NEIGHBOURS, len(centres)) + 1))
    distances, patches = KDTree(centres).query(points, ranks)
    distances += 1e-3 * distances[:, -1:] + 1e-12
    weights = np.square(distances[:, :1] * (1 / distances - 1 / distances[:, -1:]))
    weights = np.square(weights) / (np.square(weights).sum(axis=1, keepdims=True) + 1e-12)
    heights = np.vecdot(centres[patches] - points[:, None], normals[patches])
    unweighted = 1 - weights.sum(axis=1, keepdims=True)  # where all are equally far
    height = np.vecdot(weights, heights)[:, None] + unweighted * distances[:, :1]
    return height, np.einsum("pk,pkd->pd", weights, normals[patches])


def pooled(
    centres: Array, sizes: Array, values: Array, dimension: int, most: int
) -> tuple[Array, Array, Array]:
    """About `most` sources in place of many, with the sums of their values times their sizes.

    Each source joins the others in a box that is some times its own width, so the result is fine
    where the mesh is, and much the same however often that is refined. Also returns their sizes.
    """
    real = sizes > 0
    centres, sizes, values = centres[real], sizes[real], values[real] * sizes[real, None]
    if len(sizes) <= most:
        return centres, values, sizes
    widths = (sizes * len(sizes) / most) ** (1 / dimension)
    # Offsets keep round numbers, which regular meshes have, off the edges of the boxes.
    levels = np.round(np.log2(widths) / 2 + 0.0137)
    widths = 4**levels * np.exp2(np.mean(np.log2(widths) - 2 * levels))
    boxes = np.column_stack([levels, np.floor(centres / widths[:, None] + 0.3719)])
    keys = boxes.astype(np.int64) @ np.array([1, 64, 64 * 2**19, 64 * 2**38])[: boxes.shape[1]]
    box = np.unique(keys, return_inverse=True)[1]

    def sums(columns: Array) -> Array:
        return np.column_stack([np.bincount(box, own) for own in columns.T])

    totals = np.bincount(box, sizes)
    return sums(centres * sizes[:, None]) / totals[:, None], sums(values), totals
