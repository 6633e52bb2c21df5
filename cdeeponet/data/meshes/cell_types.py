"""The types of cell, under the numbers and in the order of nodes that VTK gives them."""

from typing import NamedTuple


class CellType(NamedTuple):
    dimension: int
    corners: tuple[int, ...] | None = None
    """The places of its corners among its nodes, in order around a polygon. None for all nodes."""
    faces: tuple[tuple[int, ...], ...] = ()
    """Of a solid, each in order around it."""


VERTEX, LINE, TRIANGLE, POLYGON, QUAD = 1, 3, 5, 7, 9
TETRAHEDRON, HEXAHEDRON, WEDGE, PYRAMID, POLYHEDRON = 10, 12, 13, 14, 42
QUADRATIC_TRIANGLE, QUADRATIC_QUAD, QUADRATIC_TETRAHEDRON, BIQUADRATIC_QUAD = 22, 23, 24, 28
QUADRATIC_HEXAHEDRON, TRIQUADRATIC_HEXAHEDRON = 25, 29


def _solid(*faces: tuple[int, ...]) -> CellType:
    return CellType(3, tuple(range(1 + max(map(max, faces)))), faces)


def _prism(sides: int) -> CellType:
    around = [(k, (k + 1) % sides, sides + (k + 1) % sides, sides + k) for k in range(sides)]
    return _solid(tuple(range(sides)), tuple(range(sides, 2 * sides)), *around)


_TETRAHEDRON = _solid((0, 1, 3), (1, 2, 3), (2, 0, 3), (0, 2, 1))
_HEXAHEDRON = _prism(4)
_VOXEL = _solid((0, 4, 6, 2), (1, 3, 7, 5), (0, 1, 5, 4), (2, 6, 7, 3), (0, 2, 3, 1), (4, 5, 7, 6))
_PYRAMID = _solid((0, 3, 2, 1), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4))

# A cell of higher order lists its corners first, and is measured as if its sides were straight.
CELL_TYPES: dict[int, CellType] = {
    **dict.fromkeys((VERTEX, 2), CellType(0)),
    **dict.fromkeys((LINE, 21, 35, 68), CellType(1, (0, 1))),
    4: CellType(1),  # a line through several nodes
    **dict.fromkeys((TRIANGLE, QUADRATIC_TRIANGLE, 34, 69), CellType(2, (0, 1, 2))),
    **dict.fromkeys((QUAD, QUADRATIC_QUAD, BIQUADRATIC_QUAD, 30, 70), CellType(2, (0, 1, 2, 3))),
    8: CellType(2, (0, 1, 3, 2)),  # a pixel
    POLYGON: CellType(2),
    **dict.fromkeys((TETRAHEDRON, QUADRATIC_TETRAHEDRON, 71), _TETRAHEDRON),
    **dict.fromkeys((HEXAHEDRON, QUADRATIC_HEXAHEDRON, TRIQUADRATIC_HEXAHEDRON), _HEXAHEDRON),
    **dict.fromkeys((33, 72), _HEXAHEDRON),
    11: _VOXEL,
    **dict.fromkeys((WEDGE, 26, 31, 32, 73), _prism(3)),
    **dict.fromkeys((PYRAMID, 27, 37), _PYRAMID),
    15: _prism(5),
    16: _prism(6),
    POLYHEDRON: CellType(3),  # whose faces are listed with it
}

IN_A_PLANE = {
    2: LINE,
    3: TRIANGLE,
    4: QUAD,
    6: QUADRATIC_TRIANGLE,
    8: QUADRATIC_QUAD,
    9: BIQUADRATIC_QUAD,
}
IN_A_SOLID = {
    4: TETRAHEDRON,
    5: PYRAMID,
    6: WEDGE,
    8: HEXAHEDRON,
    10: QUADRATIC_TETRAHEDRON,
    20: QUADRATIC_HEXAHEDRON,
    27: TRIQUADRATIC_HEXAHEDRON,
}
"""The type that a table of cells has, by its number of columns."""
