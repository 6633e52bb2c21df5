"""Numbers that describe a mesh as seen from each of its points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import Array
from cdeeponet_plugins.models.mesh_moments import moments, nearest, pooled, products

_WALL_SOURCES, _INNER_SOURCES = 256, 128
_LARGEST_SCALE, _BETWEEN_SCALES, _MOST_SCALES = 0.5, 2.7, 6
_MESHES_STUDIED = 16


class Patches(NamedTuple):
    """Pieces of a mesh in the frame of the features."""

    centres: Array
    normals: Array
    sizes: Array
    dimension: int


class Block(NamedTuple):
    """Some features, and how each changes under a reflection."""

    values: Array | Tensor
    """`(points, features)`."""
    axes: list[tuple[int, ...]]
    """For each feature: it changes its sign once for each time that it lists the reflected axis."""


@dataclass(frozen=True)
class MeshFeatures:
    """They are sums over the cells, so they do not depend on the order of the nodes, settle as
    the mesh is refined, and take the same time for each point however many there are."""

    axes: Array
    """Those along which the meshes are more than flat, or one cell thick."""
    centre: Array
    length: float
    """Of the box around all training meshes, which becomes the unit of length."""
    scales: Array
    has_rim: bool
    """Whether they are open surfaces or lines."""

    @classmethod
    def of(cls, meshes: Sequence[cd.Mesh]) -> "MeshFeatures":
        """The finest scale is about the width of the finer pieces of their walls."""
        low = np.min([mesh.nodes.min(axis=0) for mesh in meshes], axis=0)
        high = np.max([mesh.nodes.max(axis=0) for mesh in meshes], axis=0)
        some = [meshes[row] for row in range(0, len(meshes), -(-len(meshes) // _MESHES_STUDIED))]
        axes = np.flatnonzero(np.any([_is_spread_out(mesh) for mesh in some], axis=0))
        axes = axes if len(axes) else np.arange(len(low))
        has_rim = some[0].dimension < len(axes) and any(len(own.boundary.sizes) for own in some)
        length = float((high - low)[axes].max()) or 1.0
        frame = cls(axes, (low + high)[axes] / 2, length, np.ones(1), has_rim)
        widths: list[float] = []
        for walls in map(frame._walls, some):
            sizes = pooled(walls.centres, walls.sizes, walls.normals, *_counts(walls))[2]
            widths += (sizes ** (1 / walls.dimension)).tolist() if walls.dimension else []
        finest = np.clip(1.5 * np.quantile(widths or [0.02], 0.25), 1e-4, _LARGEST_SCALE / 8)
        count = 1 + np.ceil(np.log(_LARGEST_SCALE / finest) / np.log(_BETWEEN_SCALES))
        return replace(
            frame, scales=np.geomspace(finest, _LARGEST_SCALE, int(min(count, _MOST_SCALES)))
        )

    def __call__(self, mesh: cd.Mesh, chosen: Array) -> Tensor:
        """`(chosen points, features)`."""
        blocks = self._blocks(mesh, chosen)
        return torch.cat([torch.as_tensor(own.values, dtype=torch.float32).T for own in blocks]).T

    def signs(self, mesh: cd.Mesh) -> Tensor:
        """`(axes, features)`: what a reflection along each axis multiplies each feature by."""
        listed = [own for block in self._blocks(mesh, np.zeros(1, int)) for own in block.axes]
        return torch.tensor(
            [[(-1.0) ** own.count(a) for own in listed] for a in range(len(self.axes))]
        )

    def _blocks(self, mesh: cd.Mesh, chosen: Array) -> Iterator[Block]:
        points, count = self._placed(mesh.points[chosen]), len(self.axes)
        yield Block(points, products(count, 1)[1:])
        walls = self._walls(mesh)
        yield from self._nearest(points, walls)
        # In a plane, finer detail costs little.
        yield self._of_patches(points, walls, *((3, 2) if count < 3 else (2, 1)))
        if self.has_rim:
            rim = self._patches(*mesh.boundary, mesh.dimension - 1)
            yield from self._nearest(points, rim)
            yield self._of_patches(points, rim, 1, 0)
        if mesh.fields:
            yield from self._of_fields(mesh, chosen, points)

    def _nearest(self, points: Array, walls: Patches) -> Iterator[Block]:
        height, normal = nearest(points, walls.centres, walls.normals)
        near = np.abs(height) / self.scales[0]
        yield Block(np.hstack([height, np.exp(-near), np.log(near + 0.1)]), [()] * 3)
        yield Block(np.hstack([normal, normal * height]), products(len(self.axes), 1)[1:] * 2)

    def _of_patches(self, points: Array, walls: Patches, degree: int, of_normals: int) -> Block:
        """The moments of their size, and of products of their normals up to a degree."""
        terms = products(len(self.axes), of_normals)
        if of_normals == 2:
            terms.pop()  # the squares add up to 1
        values = np.column_stack([walls.normals[:, term].prod(axis=1) for term in terms])
        sources, values, _ = pooled(walls.centres, walls.sizes, values, *_counts(walls))
        return self._moments(points, sources, values, terms, self.scales, degree)

    def _of_fields(self, mesh: cd.Mesh, chosen: Array, points: Array) -> Iterator[Block]:
        """Their values at the points, and their moments. A field with a component for each
        coordinate is taken for a vector."""
        fields = [mesh.fields[name] for name in sorted(mesh.fields)]
        terms: list[tuple[int, ...]] = []
        for field in fields:
            is_vector = field.shape[1] == mesh.shape[1] > 1
            along = [
                tuple(np.flatnonzero(self.axes == own).tolist()) for own in range(field.shape[1])
            ]
            terms += along if is_vector else [()] * field.shape[1]
        values, body = np.column_stack([*fields, np.ones(len(mesh))]), self._body(mesh)
        yield Block(values[chosen, :-1], terms)
        sources, values, _ = pooled(
            body.centres, body.sizes, values, body.dimension, _INNER_SOURCES
        )
        yield self._moments(points, sources, values, [*terms, ()], self.scales[-3:], 1)

    def _moments(
        self,
        points: Array,
        sources: Array,
        values: Array,
        terms: list[tuple[int, ...]],
        scales: Array,
        degree: int,
    ) -> Block:
        axes = [own + term for own in products(len(self.axes), degree) for term in terms]
        return Block(moments(points, sources, values, scales, degree), axes * len(scales))

    def _walls(self, mesh: cd.Mesh) -> Patches:
        """What gives a mesh its shape: the boundary of a solid, or all of anything thinner."""
        if mesh.dimension >= len(self.axes):
            return self._patches(*mesh.boundary, mesh.dimension - 1)
        if mesh.dimension == 2:
            return self._patches(*mesh.surface(), 2)
        return self._body(mesh)

    def _body(self, mesh: cd.Mesh) -> Patches:
        points = self._placed(mesh.points)
        sizes = mesh.measure / (self.length**mesh.dimension if mesh.dimension else len(mesh))
        dimension = min(mesh.dimension or len(self.axes), len(self.axes))
        return Patches(points, np.zeros_like(points), sizes / self._depth(mesh), dimension)

    def _patches(self, centres: Array, normals: Array, sizes: Array, dimension: int) -> Patches:
        """Without those that face along a flat axis, such as the two sides of a 2-D flow case."""
        if dimension < len(self.axes):
            sizes = sizes / self.length**dimension
            return Patches(self._placed(centres), normals[:, self.axes], sizes, dimension)
        depth = np.ptp(np.delete(centres, self.axes, axis=1), axis=0).prod()
        kept = np.linalg.norm(normals[:, self.axes], axis=1) > 0.5
        lower = len(self.axes) - 1
        return self._patches(centres[kept], normals[kept], sizes[kept] / (depth or 1.0), lower)

    def _depth(self, mesh: cd.Mesh) -> float:
        """Of a mesh that is one cell thick, in units of the length; otherwise 1."""
        if mesh.dimension <= len(self.axes):
            return 1.0
        return float(
            (np.ptp(np.delete(mesh.nodes, self.axes, axis=1), axis=0) / self.length).prod()
        )

    def _placed(self, points: Array) -> Array:
        return np.asarray((points[:, self.axes] - self.centre) / self.length)

    def facts(self) -> cd.Facts:
        return {name: torch.tensor(np.asarray(value)) for name, value in vars(self).items()}

    @classmethod
    def from_facts(cls, facts: cd.Facts) -> "MeshFeatures":
        axes, centre, scales = (facts[name].numpy() for name in ("axes", "centre", "scales"))
        return cls(axes, centre, float(facts["length"]), scales, bool(facts["has_rim"]))


def _counts(walls: Patches) -> tuple[int, int]:
    """For `pooled`."""
    return max(walls.dimension, 1), _WALL_SOURCES


def _is_spread_out(mesh: cd.Mesh) -> Array:
    """For each axis, whether any node lies between the two ends."""
    low, high = mesh.nodes.min(axis=0), mesh.nodes.max(axis=0)
    rounding = 1e-6 * (high - low).max()
    return np.asarray(((mesh.nodes > low + rounding) & (mesh.nodes < high - rounding)).any(axis=0))
