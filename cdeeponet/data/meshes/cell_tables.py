"""Cells as people save them: a table with a row of node numbers for each."""

from itertools import combinations
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.data.meshes import cell_types
from cdeeponet.data.meshes.cell_types import IN_A_PLANE, IN_A_SOLID
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.errors import DataError

WIDTHS = frozenset({*IN_A_PLANE, *IN_A_SOLID})
_SAMPLE = 20_000


def cells_from(given: Any, nodes: Array) -> Cells:
    """Raises `DataError` unless they fit these `(nodes, d)`."""
    if not isinstance(given, Cells):
        table = counted_from_zero(as_table(given), len(nodes))
        Cells.of_table(table, cell_types.POLYGON).require_valid(len(nodes))
        kind = _type_of(table, nodes)
        _require_order(table, nodes, kind)
        return Cells.of_table(table, kind)
    given.require_valid(len(nodes))
    return given


def as_table(given: Any) -> Array:
    """Whole numbers, with a row for each cell even if it was saved with a column for each."""
    table = as_array(given, "cells")
    if table.ndim != 2 or table.dtype.kind == "b" or (table % 1).any():
        raise DataError(
            f"cells must be a table of node numbers; got {table.dtype} of shape {table.shape}."
        )
    if table.shape[1] not in WIDTHS and len(table) in WIDTHS:
        table = table.T
    return table.astype(np.int64)


def counted_from_zero(table: Array, nodes: int) -> Array:
    """MATLAB and Fortran count from 1, and so reach one past the last node."""
    return table - 1 if table.min() >= 1 and table.max() == nodes else table


def _type_of(table: Array, nodes: Array) -> int:
    width = table.shape[1]
    if width in IN_A_SOLID and not _is_flat(nodes):
        may_be_surface = width in IN_A_PLANE and not _share_faces(table, nodes)
        if not may_be_surface:
            return IN_A_SOLID[width]
    if width not in IN_A_PLANE:
        raise DataError(f"No type of cell has {width} nodes in {nodes.shape[1]} dimensions.")
    return IN_A_PLANE[width]


def _is_flat(nodes: Array) -> bool:
    if nodes.shape[1] < 3:
        return True
    extents = np.linalg.svd(nodes - nodes.mean(axis=0), compute_uv=False)
    return bool(extents[-1] <= 1e-7 * extents[0])


def _share_faces(table: Array, nodes: Array) -> bool:
    """Whether cells that may be solids or polygons are solids.

    Tetrahedra have three corners in common with a neighbour, and quadrilaterals only two. In a
    quadratic polygon, the node after the corners lies near the middle of the first edge.
    """
    table = table[:_SAMPLE]
    if table.shape[1] > 4:
        first, second, next_node = nodes[table[:, [0, 1, table.shape[1] // 2]].T]
        gaps = np.linalg.norm(next_node - (first + second) / 2, axis=1)
        return bool(np.median(gaps - 0.3 * np.linalg.norm(second - first, axis=1)) > 0)
    ordered = np.sort(table, axis=1)
    triples = np.concatenate([ordered[:, own] for own in combinations(range(4), 3)])
    return len(table) == 1 or len(np.unique(triples, axis=0)) < len(triples)


def _require_order(table: Array, nodes: Array, kind: int) -> None:
    """Some programs list corners row by row, which would make each cell a bow tie of no size."""
    if kind not in (cell_types.QUAD, cell_types.HEXAHEDRON):
        return
    a, b, c, d = nodes[table[:_SAMPLE, :4].T]
    if np.mean(np.vecdot(b - a, c - d) < 0) > 0.5:
        raise DataError(
            "The corners of these cells do not go around them, as they do in VTK's order. "
            "Exchange the third and fourth columns, and for hexahedra the last two as well."
        )
