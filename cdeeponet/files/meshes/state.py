"""A mesh file at one time: its blocks as one mesh, with fields by name."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.matching import Finder, listed
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.mesh import CELLS, NODES
from cdeeponet.errors import DataError
from cdeeponet.files.meshes.vtk_objects import arrays_in, as_one_grid, nodes_and_cells

WHOLE = "run"
"""The place of VTK's field data, which belongs to no node or cell."""
_BOOKKEEPING = ("TIME", "TimeValue", "CYCLE", "ElementBlockIds", "ispatch", "issurface")


class Field(NamedTuple):
    place: str
    name: str
    """As the file spells it."""
    components: tuple[str, ...]
    """Their names, if the file has any."""
    values: Array
    """`(nodes, cells or any, components)`."""


Fields = dict[str, Field]
"""By keys such as "nodes/p", "cells/p" and "run/load"."""


class State:
    """Of the blocks that have the wanted fields, it takes those of the largest dimension."""

    def __init__(self, blocks: list[Any], wanted: tuple[str, ...], dimension: int | None) -> None:
        if not blocks:
            raise DataError("it holds no mesh")
        fields = [_fields_of(block) for block in blocks]
        has = np.array([all(_key_among(own, name) for name in wanted) for own in fields])
        has |= not has.any()
        dimensions = np.array([block.GetMaxSpatialDimension() for block in blocks])
        fits = dimensions == (dimension if dimension in dimensions[has] else dimensions[has].max())
        self.blocks_left_out = int(np.count_nonzero(fits & ~has))
        """How many of that dimension lack a field."""
        chosen = np.flatnonzero(fits & has)
        self._grid = as_one_grid([blocks[place] for place in chosen])
        wholes = [_fields_of_the_whole(blocks[place]) for place in chosen]
        self.fields = _fields_of(self._grid) | wholes[0]
        self._in_doubt = {
            key
            for other in wholes[1:]
            for key in other.keys() & wholes[0].keys()
            if not np.array_equal(other[key].values, wholes[0][key].values)
        }

    def nodes_and_cells(self) -> tuple[Array, Cells | None]:
        return nodes_and_cells(self._grid)

    def has(self, name: str) -> bool:
        return _key_among(self.fields, name) is not None

    def field(self, name: str, at: str | None = None) -> Field:
        """At this place, if it is at several. Raises `DataError` unless one fits the mesh."""
        key = (at and _key_among(self.fields, f"{at}/{name}")) or _key_among(self.fields, name)
        if key is None:
            others = listed(names_of(self.fields), 30) or "a mesh"
            raise DataError(f"it has no field {name!r}, only {others}")
        if key in self._in_doubt:
            raise DataError(f"its blocks have different values of {name!r}")
        field = self.fields[key]
        counts = {NODES: self._grid.GetNumberOfPoints(), CELLS: self._grid.GetNumberOfCells()}
        if len(field.values) != counts.get(field.place, len(field.values)):
            raise DataError(
                f"its field {name!r} has {len(field.values)} values for {counts[field.place]} "
                f"{field.place}"
            )
        return field

    def single_numbers(self) -> dict[str, float]:
        """Those among its field data."""
        wholes = (own for own in self.fields.values() if own.place == WHOLE)
        return {own.name: float(own.values.item()) for own in wholes if own.values.size == 1}


def names_of(keys: Iterable[str]) -> list[str]:
    """Without their places."""
    return list(dict.fromkeys(key.partition("/")[2] for key in keys))


def _fields_of(block: Any) -> Fields:
    return _fields_in(block.GetPointData(), NODES) | _fields_in(block.GetCellData(), CELLS)


def _fields_of_the_whole(block: Any) -> Fields:
    return {
        key: own
        for key, own in _fields_in(block.GetFieldData(), WHOLE).items()
        if own.name not in _BOOKKEEPING and own.values.dtype != np.int8  # which VTK uses for text
    }


def _fields_in(attributes: Any, place: str) -> Fields:
    found = {}
    for name, values in arrays_in(attributes).items():
        array = attributes.GetArray(name)
        components = tuple(map(array.GetComponentName, range(values.shape[1])))
        are_named = all(components) and "".join(components).lower() not in "xyz"
        found[f"{place}/{name}"] = Field(place, name, components if are_named else (), values)
    return found


def _key_among(fields: Fields, name: str) -> str | None:
    """As it is spelt, or else in any letter case. The nodes come before the cells."""
    keys = (name, *(f"{place}/{name}" for place in (NODES, CELLS, WHOLE)))
    exact = [key for key in keys if key in fields]
    return exact[0] if exact else next(filter(None, map(Finder(fields).get, keys)), None)
