"""Checks on single arrays and numbers, at the door."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from cdeeponet.errors import DataError, SettingsError

Array = NDArray[Any]
"""A NumPy array of any type."""
Rows = Array | slice


def as_array(values: Any, name: str) -> Array:
    """Real numbers as a NumPy array, without a copy where there need be none."""
    if hasattr(values, "detach"):  # a torch tensor, recognised without importing torch
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"{name} is not a rectangular array. Pad functions to one length and pass mask=, "
            "or give coords as a list too."
        ) from error
    require_numbers(array, name)
    return array


def require_numbers(array: Any, name: str) -> None:
    if array.dtype.kind == "c":
        raise DataError(f"{name} is complex. Pass the real and imaginary parts as two channels.")
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold numbers, but its type is {array.dtype}.")
    if array.size == 0:
        raise DataError(f"{name} is empty: its shape is {array.shape}.")


def squeezed(shape: tuple[int, ...]) -> list[int]:
    """A shape without its axes of length 1."""
    return [size for size in shape if size != 1]


def first_index(flags: Any) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(flags), flags.shape))


def require_finite(
    array: Array, name: str, where: Any = None, hint: str = "", first_row: int = 0
) -> None:
    if np.isfinite(array).all():
        return
    if (bad := ~np.isfinite(array) & (True if where is None else where)).any():
        index = first_index(bad)
        value = "NaN" if np.isnan(array[index]) else "an infinite value"
        index = (index[0] + first_row, *index[1:]) if index else ()
        raise DataError(f"{name} has {value} at index {index}. {hint}".strip())


def nan_mean(values: Array, axis: int | tuple[int, ...], where: Any = None) -> Array:
    """The mean over `where`, by default what is not NaN; NaN where that is nothing."""
    where = ~np.isnan(values) if where is None else where
    with np.errstate(invalid="ignore"):
        return values.sum(axis, where=where, dtype=np.float64) / where.sum(axis)


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SettingsError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def evenly_spaced(n: int, most: int) -> Array:
    """Up to `most` of `n` rows, from the first to the last."""
    return np.linspace(0, n - 1, min(n, most)).astype(int)


def side_by_side(columns: list[Array]) -> Array:
    """Float64 `(N, columns)`, with each column in one piece.

    Columns that lie one after another in one array, as a table's often do, are not copied.
    """
    first = columns[0]
    are_neighbours = first.base is not None and all(
        own.base is first.base
        and own.dtype == np.float64
        and own.strides == (own.itemsize,)
        and own.ctypes.data == first.ctypes.data + place * first.nbytes
        for place, own in enumerate(columns)
    )
    if are_neighbours and len(columns) > 1:
        return as_strided(first, (len(first), len(columns)), (first.itemsize, first.nbytes))
    return np.stack(columns, dtype=np.float64).T
