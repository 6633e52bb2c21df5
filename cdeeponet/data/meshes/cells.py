"""Which nodes make up each cell of a mesh."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.cell_types import CELL_TYPES, POLYHEDRON
from cdeeponet.errors import DataError


class Lists(NamedTuple):
    """Lists of nodes, laid end to end."""

    nodes: Array
    offsets: Array
    """Where each list starts, and where the last one ends."""

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    def tables(self, chosen: Array) -> Iterator[tuple[Array, Array]]:
        """For each length among the chosen lists: their numbers, and a row of nodes for each."""
        sizes = self.sizes[chosen]
        for size in np.flatnonzero(np.bincount(sizes)):
            own = chosen[sizes == size]
            yield own, self.nodes[self.offsets[own, None] + np.arange(size)]


class Pieces(NamedTuple):
    """Corners, edges or faces with equally many nodes."""

    owners: Array
    """The cell that each belongs to."""
    nodes: Array
    """A row for each, in order around it."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells of any mixture of VTK's types."""

    types: Array
    lists: Lists
    faces: Lists | None = None
    """Those of the polyhedra."""
    face_owners: Array | None = None
    """The cell of each of those faces, in ascending order."""

    @classmethod
    def of_table(cls, table: Array, kind: int) -> "Cells":
        """From a row of nodes for each cell, all of one type."""
        offsets = np.arange(len(table) + 1) * table.shape[1]
        return cls(np.full(len(table), kind, np.uint8), Lists(table.ravel(), offsets))

    def __len__(self) -> int:
        return len(self.types)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """A row of nodes for each cell. Raises `DataError` if they differ in length."""
        if np.ptp(self.lists.sizes):
            raise DataError("These cells differ in their numbers of nodes, so they are no table.")
        return np.array(self.lists.nodes.reshape(len(self), -1), dtype)

    @cached_property
    def kinds(self) -> list[int]:
        """The types that occur."""
        return np.flatnonzero(np.bincount(self.types)).tolist()

    @property
    def dimension(self) -> int:
        """The largest of any cell. Cells of a lower one, such as marked edges, have no size."""
        return max(CELL_TYPES[kind].dimension for kind in self.kinds)

    @cached_property
    def digest(self) -> bytes:
        """Equal for the same cells in the same order."""
        parts = (self.types, *self.lists)
        return hashlib.sha256(b"".join(own.astype("<i8").tobytes() for own in parts)).digest()

    def require_valid(self, nodes: int) -> None:
        """Raises `DataError` for an unknown type, or a node that the mesh does not have."""
        if unknown := set(self.kinds) - set(CELL_TYPES):
            raise DataError(f"Cells of VTK's type {min(unknown)} are not supported.")
        for lists in filter(None, (self.lists, self.faces)):
            if lists.sizes.min() < 1 or lists.offsets[-1] != len(lists.nodes):
                raise DataError("The lists of the cells' nodes are damaged.")
            if not 0 <= lists.nodes.min() <= lists.nodes.max() < nodes:
                raise DataError(
                    f"The cells use the nodes {lists.nodes.min()} to {lists.nodes.max()}, "
                    f"but there are {nodes} nodes."
                )
        for kind in self.kinds:
            if self.lists.sizes[self.types == kind].min() < len(CELL_TYPES[kind].corners or ()):
                raise DataError(f"A cell of VTK's type {kind} has too few nodes.")
        if POLYHEDRON in self.kinds and self.faces is None:
            raise DataError("The polyhedra have no faces.")

    def corners(self) -> Iterator[Pieces]:
        """Of the cells of the largest dimension."""
        for kind in self._largest_kinds():
            yield from self._corners_of(kind)

    def facets(self) -> Iterator[Pieces]:
        """The faces of solids, the edges of polygons or the ends of lines, once for each cell."""
        for kind in self._largest_kinds():
            if kind == POLYHEDRON:
                assert self.faces is not None and self.face_owners is not None
                for faces, nodes in self.faces.tables(np.arange(len(self.face_owners))):
                    yield Pieces(self.face_owners[faces], nodes)
                continue
            for owners, corners in self._corners_of(kind):
                for places in _facets_among(corners.shape[1], kind):
                    yield Pieces(owners, corners[:, places])

    def _largest_kinds(self) -> list[int]:
        return [kind for kind in self.kinds if CELL_TYPES[kind].dimension == self.dimension]

    def _corners_of(self, kind: int) -> Iterator[Pieces]:
        corners = CELL_TYPES[kind].corners
        for owners, nodes in self.lists.tables(np.flatnonzero(self.types == kind)):
            yield Pieces(owners, nodes if corners is None else nodes[:, corners])

    def state(self) -> dict[str, Any]:
        return {
            "types": self.types,
            "lists": tuple(self.lists),
            "faces": self.faces and tuple(self.faces),
            "face_owners": self.face_owners,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Cells":
        faces = state["faces"] and Lists(*state["faces"])
        return cls(state["types"], Lists(*state["lists"]), faces, state["face_owners"])


def _facets_among(corners: int, kind: int) -> list[tuple[int, ...]]:
    cell = CELL_TYPES[kind]
    if cell.dimension == 1:
        return [(0,), (corners - 1,)]
    if cell.dimension == 2:
        return [(place, (place + 1) % corners) for place in range(corners)]
    return list(cell.faces)
