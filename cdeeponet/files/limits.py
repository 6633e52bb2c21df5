"""What a file may declare. Each limit is checked before anything is unpacked or allocated."""

from collections.abc import Iterable
from math import prod
from pathlib import Path
from typing import Any

from cdeeponet.errors import FileError

ARRAYS, NESTING, AXES = 10_000, 32, 8
VALUES = 2**38
"""Of one array."""
IN_MEMORY = 2**35
"""Bytes that are read at once: a file, or an array, that cannot stream."""
CELLS, TABLES = 2**27, 100
"""In a sheet of a workbook, and in a folder."""
PACKING, PACKING_ABOVE = 500, 2**30
"""How many times its own size a file may unpack to, where that is above so many bytes."""


def refuse(path: Path | str, what: str, found: float, limit: float) -> None:
    if found > limit:
        raise FileError(f"{path} declares {found:,.0f} {what}, but the limit is {limit:,.0f}.")


def check_unpacked(path: Path, size: int, streams: bool = False) -> None:
    if not streams:
        refuse(path, "bytes to hold in memory", size, IN_MEMORY)
    if size > PACKING_ABOVE:
        files = path.rglob("*") if path.is_dir() else [path]
        packed = sum(file.stat().st_size for file in files)
        refuse(
            path, f"bytes of data in {packed:,} bytes", size, max(PACKING * packed, PACKING_ABOVE)
        )


def check_arrays(path: Path, arrays: Iterable[Any], streams: bool = False) -> None:
    """For anything with a `shape` and a `dtype`."""
    size = 0
    for count, array in enumerate(arrays, start=1):
        refuse(path, "arrays or more", count, ARRAYS)
        refuse(path, "axes in one array", len(array.shape), AXES)
        refuse(path, "values in one array", prod(array.shape), VALUES)
        chunk = getattr(array, "chunks", None) or array.shape[1:]
        refuse(path, "bytes in one row or chunk", prod(chunk) * array.dtype.itemsize, 2**32)
        size += prod(array.shape) * array.dtype.itemsize
    check_unpacked(path, size, streams)
