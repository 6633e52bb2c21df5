"""Coordinates as people save them, in the forms that `OperatorData` takes."""

from itertools import groupby
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.files.contents import Contents
from cdeeponet.files.formats import holds_tables
from cdeeponet.files.variable import FileOptions

_MOST_DIMENSIONS = 3


def read(path: str, options: FileOptions) -> list[Array]:
    """The arrays, or the columns, of a file that holds only coordinates."""
    if holds_tables(path):
        from cdeeponet.data.tables.id_column import data_columns
        from cdeeponet.files.tables.opening import open_tables

        (table,), _ = open_tables(
            path, FileOptions(decimal=options.decimal, header=False), ("inputs",)
        )
        return [np.stack([table.numbers(name) for name in data_columns(table)], axis=1)]
    file = Contents(path, options)
    return [file.in_memory(key) for key in file.called("coords")[:1] or file.variables]


def fitted(arrays: list[Array], shape: tuple[int, ...], runs: int = 0, times: Any = None) -> Any:
    """For outputs of this shape. What does not fit is returned as it is, to be refused later.

    Vectors are the axes of a grid, or the coordinates of scattered points. Points may be stored
    `(d, P)`. Where they fit the second axis, the first holds `times`, by default from 0 to 1.
    """
    arrays = [a.ravel() if a.ndim == 2 and 1 in a.shape else a for a in arrays]
    if shape and shape[0] > _MOST_DIMENSIONS and runs not in (0, shape[0]):
        if all(a.shape == (runs, shape[0]) for a in arrays):
            return np.stack(arrays, axis=-1)
        if all(a.shape == (shape[0], runs) for a in arrays) and runs > _MOST_DIMENSIONS:
            return np.stack([a.T for a in arrays], axis=-1)
    arrays = [a.T if _has_points_last(a, shape) else a for a in arrays]
    if any(a.ndim > 2 for a in arrays):
        return arrays[0] if len(arrays) == 1 else tuple(arrays)
    if tuple(map(len, arrays)) != shape[: len(arrays)]:
        alike = [list(own) for _, own in groupby(arrays, len)]
        merged = [np.column_stack(own) if len(own) > 1 else own[0] for own in alike]
        sizes = tuple(map(len, merged))
        if sizes == shape[: len(sizes)]:
            arrays = merged
        elif sizes == shape[1:2] and merged[0].ndim == 2:
            arrays = [np.linspace(0, 1, shape[0]) if times is None else times, *merged]
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


def _has_points_last(array: Array, shape: tuple[int, ...]) -> bool:
    return (
        array.ndim == 2
        and len(array) <= _MOST_DIMENSIONS < array.shape[1]
        and len(array) not in shape[:1]
    )
