"""MATLAB's files."""

import mmap
import struct
import zlib
from math import prod
from pathlib import Path
from typing import Any

from cdeeponet.files import limits
from cdeeponet.files.hdf5_files import read_new_matlab

_MATRIX, _PACKED, _COMPLEX = 14, 15, 0x800
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_NUMERIC_CLASSES = range(6, 16)


def read_matlab(path: Path) -> Any:
    from scipy.io import loadmat, matlab, whosmat

    if (version := matlab.matfile_version(path)[0]) == 2:
        return read_new_matlab(path)
    if version == 1:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            _check_tags(path, data, 128, len(data), "<" if data[126:128] == b"IM" else ">", 0)
    limits.check_unpacked(path, sum(8 * prod(map(int, shape)) for _, shape, _ in whosmat(path)))
    return {name: node for name, node in loadmat(path).items() if not name.startswith("__")}


def _check_tags(path: Path, data: Any, start: int, end: int, order: str, depth: int) -> list[int]:
    """The types of the elements in a span. SciPy crashes the process on one that it does not
    expect, so they are checked first: all of a plain file's, and the first of a packed array's."""
    limits.refuse(path, "levels of nesting", depth, limits.NESTING)
    kinds = []
    while start + 8 <= min(end, len(data)):
        kind, size = struct.unpack_from(f"{order}II", data, start)
        start += 8
        if kind >> 16:  # a small element, which holds its data in its tag
            kind, size = kind & 0xFFFF, 0
        if kind == _PACKED and not depth:
            head = zlib.decompressobj().decompress(data[start : start + 2**16], 2**16)
            _check_tags(path, head, 0, len(head), order, 1)
        elif kind == _MATRIX and size and start + 12 <= len(data):
            inner = _check_tags(path, data, start, start + size, order, depth + 1)
            (flags,) = struct.unpack_from(f"{order}I", data, start + 8)
            missing = len(inner) != 4 + bool(flags & _COMPLEX) and start + size <= len(data)
            if flags & 0xFF in _NUMERIC_CLASSES and (missing or _MATRIX in inner):
                raise ValueError("an array lacks some of its parts")
        elif kind not in (*_PLAIN, _MATRIX):
            raise ValueError(f"it has an element of the unknown type {kind}")
        kinds.append(kind)
        start += size + -size % 8 * (kind != _PACKED)
    return kinds
