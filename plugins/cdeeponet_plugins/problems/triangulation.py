"""Graded triangles on the unit square with elliptical holes."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

from cdeeponet import Array

_GROWTH = 0.35
"""By how much the spacing of the nodes grows with the distance from a hole."""
_AT_A_HOLE = 0.4
"""The spacing there, as a share of the largest."""
_CLEARANCE = 0.1
"""Between two holes, and between a hole and the edge."""


@dataclass(frozen=True)
class Hole:
    centre: Array
    radii: Array
    angle: float

    def outline(self, spacing: float, margin: float = 0.0) -> Array:
        """Points about so far apart, at about this distance from its rim."""
        radii = self.radii + margin
        count = max(12, round(2 * np.pi * radii.mean() / spacing))
        turns = 2 * np.pi * (np.arange(count) + margin / spacing / 2) / count
        local = radii * np.column_stack([np.cos(turns), np.sin(turns)])
        return self.centre + local @ self._axes

    def holds(self, points: Array, margin: float = 0.0) -> Array:
        local = (points - self.centre) @ self._axes.T / (self.radii + margin)
        return np.asarray(np.vecdot(local, local) < 1)

    @property
    def _axes(self) -> Array:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])


def draw_holes(count: int, rng: np.random.Generator) -> list[Hole]:
    """Ellipses that keep clear of each other and of the edge."""
    while True:
        radii = rng.uniform(0.07, 0.13, (count, 1)) * rng.uniform(0.75, 1.0, (count, 2))
        reach = radii.max(axis=1) + _CLEARANCE
        centres = rng.uniform(reach[:, None], 1 - reach[:, None], (count, 2))
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2) - reach[:, None] - reach
        if (gaps[np.triu_indices(count, 1)] > -_CLEARANCE).all():
            return list(map(Hole, centres, radii, rng.uniform(0, np.pi, count)))


def triangulate(holes: list[Hole], spacing: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The nodes, in random order, and the triangles. They are finest at the holes."""
    ticks = np.linspace(0, 1, round(1 / spacing) + 1)
    square = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    on_edge = np.isin(square, (0, 1)).any(axis=1)
    nodes = np.concatenate([square[on_edge], *(h.outline(_AT_A_HOLE * spacing) for h in holes)])
    margin, local = 0.0, _AT_A_HOLE * spacing
    while local < 0.8 * spacing:
        margin, local = margin + local, local * (1 + _GROWTH)
        for hole in holes:
            nodes = _joined(nodes, hole.outline(local, margin), holes, 0.6 * local)
    inner = square[~on_edge] + rng.uniform(-0.15, 0.15, square[~on_edge].shape) * spacing
    nodes = rng.permutation(_joined(nodes, inner, holes, 0.6 * spacing))
    triangles = Delaunay(nodes).simplices
    centres = nodes[triangles].mean(axis=1)
    return nodes, triangles[~np.any([hole.holds(centres) for hole in holes], axis=0)]


def _joined(nodes: Array, new: Array, holes: list[Hole], gap: float) -> Array:
    """With those new points that lie in the material, and no nearer than `gap` to any node."""
    free = KDTree(nodes).query(new)[0] > gap
    free &= (np.abs(new - 0.5) < 0.5 - gap).all(axis=1)
    free &= ~np.any([hole.holds(new) for hole in holes], axis=0)
    return np.concatenate([nodes, new[free]])
