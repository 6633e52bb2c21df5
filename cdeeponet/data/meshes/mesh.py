"""One mesh, with any input fields on it."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, require_finite
from cdeeponet.data.meshes import geometry
from cdeeponet.data.meshes.cell_tables import cells_from
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.geometry import Surface
from cdeeponet.errors import DataError, unknown

NODES, CELLS = "nodes", "cells"
_MEASURES = (NODES, "length", "area", "volume")
_DIFFERENCES: dict[str, Callable[[Any], str]] = {
    "coordinates": lambda count: f"{count} coordinates",
    "dimension": lambda count: f"cells of {count} dimensions" if count else "no cells",
    "at": lambda place: f"outputs at the {place}",
    "fields": lambda widths: f"the input fields {widths}" if widths else "no input fields",
}


class Mesh:
    """The shape of one run, or of all. It can stand wherever `coords` do.

    Args:
        nodes: `(nodes, d)` coordinates, with d from 1 to 3.
        cells: A row of node numbers for each cell, counted from 0 or from 1, in VTK's order. The
            number of columns gives the type. Without cells it is a cloud of points.
        fields: Inputs by name, each with a row for every node or for every cell.
        at: "nodes" or "cells": where the outputs are.
    """

    def __init__(
        self,
        nodes: Any,
        cells: Any = None,
        fields: Mapping[str, Any] | None = None,
        at: str = NODES,
    ) -> None:
        given = as_array(nodes, "nodes")
        if given.ndim not in (1, 2) or given.size > 3 * len(given):
            raise DataError(f"nodes has shape {given.shape}, but must be (nodes, 1 to 3).")
        require_finite(given, "nodes")
        self.nodes = given.astype(np.float64).reshape(len(given), -1)
        self.cells = None if cells is None else cells_from(cells, self.nodes)
        """`numpy.asarray` makes a table of them, if all have equally many nodes."""
        self.at = self._checked_place(at)
        self.fields: dict[str, Array] = self._checked_fields(fields or {})
        """Each is `(points, components)`."""

    def __len__(self) -> int:
        """The number of its points."""
        return len(self.cells) if self.cells and self.at == CELLS else len(self.nodes)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.points, dtype, copy=copy or None)

    @property
    def points(self) -> Array:
        """Where the outputs are: the nodes, or the centres of the cells."""
        if self.cells and self.at == CELLS:
            return geometry.cell_means(self.cells, self.nodes)
        return self.nodes

    @property
    def shape(self) -> tuple[int, int]:
        """Of its points."""
        return len(self), self.nodes.shape[1]

    @property
    def dimension(self) -> int:
        """Of its cells: 2 for a plate or a surface, 3 for a solid, and 0 if it has none."""
        return self.cells.dimension if self.cells else 0

    @property
    def measure_name(self) -> str:
        """What `measure` measures: "length", "area" or "volume"."""
        return _MEASURES[self.dimension]

    @cached_property
    def measure(self) -> Array:
        """The length, area or volume that each point stands for; 1 if there are no cells.

        A cell is shared evenly among its nodes, so that a sum with these weights is the exact
        integral of a field that is linear on each triangle or tetrahedron.
        """
        if not (self.cells and self.dimension):
            return np.ones(len(self))
        sizes = geometry.cell_sizes(self.nodes, self.cells)
        return sizes if self.at == CELLS else geometry.node_sums(self.cells, sizes, len(self))

    @cached_property
    def boundary(self) -> Surface:
        """The outer faces of a solid, or the outer edges of a plate or an open surface."""
        if self.cells and self.dimension:
            return geometry.boundary(self.nodes, self.cells)
        return Surface(self.nodes[:0], self.nodes[:0], np.empty(0))

    def surface(self) -> Surface:
        """For a surface in space: its cells, with their normals."""
        assert self.cells and self.dimension == 2 and self.shape[1] == 3
        return geometry.surface_of(self.nodes, self.cells)

    def with_fields(self, fields: Mapping[str, Any], at: str | None = None) -> "Mesh":
        """The same shape with just these fields, and optionally its outputs elsewhere."""
        changed = copy.copy(self)
        changed.at = self._checked_place(at or self.at)
        if changed.at != self.at:
            vars(changed).pop("measure", None)
        changed.fields = changed._checked_fields(fields)
        return changed

    @property
    def kind(self) -> dict[str, Any]:
        """What all the meshes of a study have in common."""
        return {
            "coordinates": self.nodes.shape[1],
            "dimension": self.dimension,
            "at": self.at,
            "fields": {name: self.fields[name].shape[1] for name in sorted(self.fields)},
        }

    def unlike(self, other: "Mesh | dict[str, Any]", called: str = "the first") -> str:
        """How it differs from a mesh, or from the `kind` of one, as the rest of a sentence.
        Empty if it does not."""
        ours, theirs = self.kind, other.kind if isinstance(other, Mesh) else other
        for key, words in _DIFFERENCES.items():
            if ours[key] != theirs[key]:
                return f"has {words(ours[key])}, unlike {called} with {words(theirs[key])}"
        return ""

    def has_cells_of(self, other: "Mesh") -> bool:
        """Whether both have as many nodes, joined into the same cells."""
        if self.nodes.shape != other.nodes.shape or not (self.cells and other.cells):
            return False
        return self.cells is other.cells or self.cells.digest == other.cells.digest

    def equals(self, other: "Mesh") -> bool:
        """Whether both have the same cells and nodes, up to rounding to single precision."""
        clouds = not (self.cells or other.cells) and self.nodes.shape == other.nodes.shape
        if not (clouds or self.has_cells_of(other)):
            return False
        tolerance = 1e-6 * np.ptp(self.nodes, axis=0).max()
        return bool(np.abs(self.nodes - other.nodes).max() <= tolerance)

    def _checked_place(self, at: str) -> str:
        if at not in (NODES, CELLS):
            raise DataError(unknown("place for the outputs", at, (NODES, CELLS)))
        if at == CELLS and not self.cells:
            raise DataError("The outputs belong to cells, but this mesh has none.")
        return at

    def _checked_fields(self, fields: Mapping[str, Any]) -> dict[str, Array]:
        return {str(name): self._at_points(str(name), own) for name, own in fields.items()}

    def _at_points(self, name: str, given: Any) -> Array:
        """Averaged from cells to nodes or from nodes to cells, if it is at the others."""
        values = np.atleast_1d(as_array(given, name))
        require_finite(values, name)
        values = values.reshape(len(values), -1)
        if len(values) == len(self):
            return values
        cells, count = self.cells, len(self.nodes)
        if cells and len(values) == count:
            return geometry.cell_means(cells, values)
        if cells and len(values) == len(cells):
            return geometry.node_means(self.nodes, cells, values)
        raise DataError(f"{name} has {len(values)} values, but its mesh has {self.description}.")

    @property
    def description(self) -> str:
        """Its size in words."""
        cells = f" and {len(self.cells):,} cells" if self.cells else ""
        return f"{len(self.nodes):,} nodes{cells}"

    def __repr__(self) -> str:
        return f"Mesh({', '.join([self.description, *self.fields])})"

    def state(self) -> dict[str, Any]:
        """For `Operator.state`."""
        return {
            "nodes": self.nodes,
            "cells": self.cells and self.cells.state(),
            "fields": list(self.fields.items()),
            "at": self.at,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Mesh":
        """The inverse of `state`."""
        cells = state["cells"] and Cells.restore(state["cells"])
        return cls(state["nodes"], cells, dict(state["fields"]), state["at"])
