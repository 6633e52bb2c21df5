"""Lengths, areas, volumes and boundaries, in time that is about linear in the cells."""

from typing import NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.cells import Cells, Pieces


class Surface(NamedTuple):
    """Flat patches, each with one row in every array."""

    centres: Array
    normals: Array
    """Of length 1, and outwards where the surface has an outside."""
    sizes: Array
    """Lengths or areas."""


def cell_means(cells: Cells, values: Array) -> Array:
    """From `(nodes, k)` values to the mean over each cell's nodes."""
    lists = cells.lists
    return np.add.reduceat(values[lists.nodes], lists.offsets[:-1]) / lists.sizes[:, None]


def node_sums(cells: Cells, values: Array, nodes: int) -> Array:
    """Shares each cell's value evenly among its nodes."""
    sizes = cells.lists.sizes
    return np.bincount(cells.lists.nodes, np.repeat(values / sizes, sizes), nodes)


def node_means(nodes: Array, cells: Cells, values: Array) -> Array:
    """From `(cells, k)` values to the mean, by size, over the cells around each node."""
    sizes = cell_sizes(nodes, cells)
    totals = node_sums(cells, sizes, len(nodes))
    sums = np.column_stack([node_sums(cells, sizes * own, len(nodes)) for own in values.T])
    return sums / np.where(totals > 0, totals, 1.0)[:, None]


def cell_sizes(nodes: Array, cells: Cells) -> Array:
    """The length, area or volume of each cell; 0 for one of a lower dimension than the mesh."""
    sizes, nodes = np.zeros(len(cells)), _in_space(nodes)
    if cells.dimension == 3:  # as pyramids from the cell's centre to each face
        centres = cell_means(cells, nodes)
        for owners, face in cells.facets():
            corners = nodes[face]
            heights = corners.mean(axis=1) - centres[owners]
            volumes = np.abs(np.vecdot(_vector_areas(corners), heights)) / 3
            sizes += np.bincount(owners, volumes, len(cells))
        return sizes
    for owners, corners in cells.corners():
        if cells.dimension == 2:
            sizes[owners] = _lengths(_vector_areas(nodes[corners]))
        else:
            sizes[owners] = _lengths(np.diff(nodes[corners], axis=1)).sum(axis=1)
    return sizes


def outer_facets(nodes: Array, cells: Cells) -> list[Pieces]:
    """The facets that only one cell has. Nodes at one place count as one, so that the seams
    between the blocks of a file are no boundary."""
    facets, keys = list(cells.facets()), keys_of(nodes)
    sums = np.concatenate([keys[own.nodes].sum(axis=1) for own in facets])
    _, which, counts = np.unique(sums, return_inverse=True, return_counts=True)
    ends = np.cumsum([len(own.owners) for own in facets])
    flags = np.split(counts[which] == 1, ends[:-1])
    outer = [Pieces(f.owners[own], f.nodes[own]) for f, own in zip(facets, flags, strict=True)]
    return [own for own in outer if len(own.owners)]


def boundary(nodes: Array, cells: Cells) -> Surface:
    """It is empty for a closed surface."""
    dimension, space = nodes.shape[1], _in_space(nodes)
    centres, found = cell_means(cells, space), []
    for owners, facet in outer_facets(nodes, cells):
        corners = space[facet]
        middles = corners.mean(axis=1)
        outwards, sizes = middles - centres[owners], np.ones(len(owners))
        if cells.dimension == 3:
            areas = _vector_areas(corners)
            outwards, sizes = areas * np.sign(np.vecdot(areas, outwards))[:, None], _lengths(areas)
        elif cells.dimension == 2:
            edges = corners[:, 1] - corners[:, 0]
            along, sizes = _units(edges), _lengths(edges)
            outwards -= along * np.vecdot(along, outwards)[:, None]
        found.append(Surface(middles, _units(outwards), sizes))
    return _joined(found, dimension)


def surface_of(nodes: Array, cells: Cells) -> Surface:
    """The polygons of a surface in space. Their order of nodes gives the normals, which are
    turned over together if they point inwards."""
    found = []
    for _, polygon in cells.corners():
        corners = nodes[polygon]
        areas = _vector_areas(corners)
        found.append(Surface(corners.mean(axis=1), _units(areas), _lengths(areas)))
    centres, normals, sizes = _joined(found, 3)
    heights = np.vecdot(centres - np.average(centres, axis=0, weights=sizes), normals)
    is_inside_out = sizes @ heights < -0.5 * sizes @ np.abs(heights)
    return Surface(centres, -normals if is_inside_out else normals, sizes)


def _joined(parts: list[Surface], dimension: int) -> Surface:
    empty = Surface(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
    centres, normals, sizes = map(np.concatenate, zip(empty, *parts, strict=True))
    return Surface(centres[:, :dimension], normals[:, :dimension], sizes)


def _in_space(nodes: Array) -> Array:
    return np.column_stack([nodes, np.zeros((len(nodes), 3 - nodes.shape[1]))])


def _vector_areas(corners: Array) -> Array:
    """Of `(polygons, corners, 3)`: normal to each, and as long as its area."""
    spokes = corners[:, 1:] - corners[:, :1]
    return np.cross(spokes[:, :-1], spokes[:, 1:]).sum(axis=1) / 2


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))


def _units(vectors: Array) -> Array:
    lengths = _lengths(vectors)[:, None]
    return vectors / np.where(lengths > 0, lengths, 1.0)


def keys_of(rows: Array) -> Array:
    """A 64-bit hash of each row of float64. Sums of these tell sets of rows apart."""
    keys = np.zeros(len(rows), np.uint64)
    for column in (rows + 0.0).T:  # which turns -0.0 into 0.0
        keys += np.ascontiguousarray(column).view(np.uint64) + np.uint64(1)
        for _ in range(2):
            keys = (keys ^ keys >> 32) * np.uint64(0xD6E8FEB86659FD93)
        keys ^= keys >> 32
    return keys
