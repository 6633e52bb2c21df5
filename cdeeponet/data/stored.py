"""Arrays that stay where they are until some of their rows are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows, as_array, require_finite, require_numbers
from cdeeponet.data.blocks import CACHE, LARGE, SMALL, row_blocks

STREAM_ABOVE = 2**28
"""In bytes. A smaller array on disk is simply read."""


@dataclass(frozen=True, eq=False, repr=False)
class Stored:
    """Some rows of an array on disk or in memory. Indexing reads, and gives a NumPy array."""

    source: Any
    """Anything with a `shape` and a `dtype` whose first axis can be sliced."""
    rows: Array | None = None
    labelled: Any = None
    """The `Labelled` array whose values these are, where a user holds them."""

    @property
    def shape(self) -> tuple[int, ...]:
        first, *rest = self.source.shape
        return (first if self.rows is None else len(self.rows), *rest)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.source.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def on_disk(self) -> bool:
        return type(self.source) is not np.ndarray

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if rows is Ellipsis or rows is None:
            return np.asarray(self)[key]
        if isinstance(rows, int | np.integer):
            return np.asarray(view(self, np.array([rows])))[(0, *rest)]
        return np.asarray(view(self, rows))[(slice(None), *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.rows is None:
            return np.array(self.source[:], dtype, copy=copy or None)
        if self.on_disk:
            return np.asarray(self._gather(self.rows), dtype)
        if self.ndim == 2 and np.isfortran(self.source):  # the columns of a table
            return np.asarray(self.source.T.take(self.rows, axis=1).T, dtype)
        return np.asarray(self.source[self.rows], dtype)

    def __repr__(self) -> str:
        return f"Stored({self.shape}, {self.dtype}; index it to read rows)"

    def _gather(self, rows: Array) -> Array:
        """Reads rows that lie close together as one span, so that a chunk is unpacked once."""
        if len(rows) and (np.diff(rows) == 1).all():
            return np.asarray(self.source[int(rows[0]) : int(rows[-1]) + 1])
        found, order = np.empty(self.shape, self.dtype), np.argsort(rows, kind="stable")
        size, chunk = max(1, prod(self.shape[1:])), _chunk_of(self.source)
        wanted, span = rows[order], max(1, LARGE // (size * chunk)) * chunk
        apart = (np.diff(wanted) > max(chunk, CACHE // size)) | (np.diff(wanted // span) > 0)
        for part in np.split(order, np.flatnonzero(apart) + 1) if len(rows) else ():
            start, end = int(rows[part[0]]), int(rows[part[-1]]) + 1
            found[part] = np.asarray(self.source[start:end])[rows[part] - start]
        return found


Values = Array | Stored


@dataclass(frozen=True)
class Source:
    """For `Stored`: an array that is computed or read by a function of a slice of rows."""

    read: Callable[[slice], Array]
    shape: tuple[int, ...]
    dtype: Any
    chunks: tuple[int, ...] | None = None

    def __getitem__(self, rows: slice) -> Array:
        return self.read(slice(*rows.indices(self.shape[0])[:2]))


def _chunk_of(source: Any) -> int:
    """How many rows are packed together."""
    sizes = getattr(source, "chunks", None) or (1,)
    return int(np.max(sizes[0]))


def as_values(values: Any, name: str) -> Values:
    """As an array, unless it is large and on disk: in zarr, HDF5, xarray or a memory map."""
    library = type(values).__module__.partition(".")[0]
    lazy = library in ("zarr", "h5py") or isinstance(values, np.memmap)
    lazy |= library == "xarray" and not values.variable._in_memory
    if lazy and prod(values.shape) * values.dtype.itemsize > STREAM_ABOVE:
        values = Stored(values)
    if not isinstance(values, Stored):
        return as_array(values, name)
    require_numbers(values, name)
    return values


def loaded_if_small(source: Source, in_memory: bool = False) -> Values:
    """As an array, unless it is large and not `in_memory` already."""
    large = prod(source.shape) * np.dtype(source.dtype).itemsize > STREAM_ABOVE
    return Stored(source) if large and not in_memory else source[:]


def view(values: Values, rows: Rows) -> Values:
    """These rows, without a copy."""
    if not isinstance(values, Stored):
        if isinstance(rows, slice):
            return values[rows]
        values = Stored(values)
    if values.rows is not None:
        return replace(values, rows=values.rows[rows])
    n = len(values)
    chosen = np.arange(*rows.indices(n)) if isinstance(rows, slice) else np.arange(n)[rows]
    return replace(values, rows=chosen)


def on_disk(*values: Any) -> bool:
    return any(isinstance(part, Stored) and part.on_disk for part in values)


def settled(values: Values) -> Values:
    """As a plain array, unless it is on disk."""
    return values if on_disk(values) else np.asarray(values)


def derived(change: Callable[..., Array], parts: Sequence[Values]) -> Values:
    """A function of arrays that treats each row alone: at once, or if on disk as they are read."""
    if not on_disk(*parts):
        return change(*map(np.asarray, parts))

    def read(rows: slice) -> Array:
        return change(*(part[rows] for part in parts))

    first = read(slice(1))
    chunk = max(_chunk_of(part.source) for part in parts if isinstance(part, Stored))
    return Stored(Source(read, (len(parts[0]), *first.shape[1:]), first.dtype, (chunk,)))


def blocks_of(values: Values) -> list[slice]:
    """Slices for one pass: small enough for the cache, or on disk for few reads."""
    size = max(1, prod(values.shape[1:]))
    if not (isinstance(values, Stored) and values.on_disk):
        return row_blocks(len(values), size, SMALL)
    packed = _chunk_of(values.source) * size
    return row_blocks(len(values), size, max(1, LARGE // packed) * packed)


def require_all_finite(
    values: Values, name: str, where: Values | None = None, hint: str = ""
) -> None:
    for rows in blocks_of(values) if values.dtype.kind == "f" else ():
        require_finite(values[rows], name, None if where is None else where[rows], hint, rows.start)
