"""MATLAB's files."""

import mmap
import struct
import warnings
import zlib
from math import prod
from pathlib import Path
from typing import Any

from cdeeponet.files import limits
from cdeeponet.files.hdf5_files import read_new_matlab
from cdeeponet.files.variable import Unread

_MATRIX, _PACKED, _COMPLEX = 14, 15, 0x800
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_NUMERIC_CLASSES, _SPARSE, _OPAQUE = range(6, 16), 5, 17
_OBJECT = "a MATLAB string, date or other object. Save numbers, or text in a cell array"


def read_matlab(path: Path) -> Any:
    from scipy.io import loadmat, matlab, whosmat

    if (version := matlab.matfile_version(path)[0]) == 2:
        return read_new_matlab(path)
    sizes: list[int] = []
    if version == 1:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            order = "<" if data[126:128] == b"IM" else ">"
            _check_tags(path, data, 128, len(data), order, 0, sizes)
    else:
        sizes.extend(8 * prod(map(int, shape)) for _, shape, _ in whosmat(path))
    limits.check_unpacked(path, sum(sizes))
    with warnings.catch_warnings(action="ignore"):  # that each object is called None
        nodes = loadmat(path)
    objects = [name for name, node in nodes.items() if isinstance(node, matlab.MatlabOpaque)]
    found = {name: node for name, node in nodes.items() if name not in objects and name[:2] != "__"}
    return found | {_name_of(nodes[name], name): Unread(_OBJECT) for name in objects}


def _name_of(opaque: Any, name: str) -> str:
    """SciPy keeps that of an object in its first field."""
    own = opaque[0][0]
    return own.decode(errors="replace") if name == "None" and isinstance(own, bytes) else name


def _check_tags(
    path: Path, data: Any, start: int, end: int, order: str, depth: int, sizes: list[int]
) -> list[int]:
    """The types of the elements in a span. SciPy crashes the process on one that it does not
    expect, so they are checked first: all of a plain file's, and the first of a packed array's.

    The bytes that each full array declares are added to `sizes`.
    """
    limits.refuse(path, "levels of nesting", depth, limits.NESTING)
    kinds = []
    while start + 8 <= min(end, len(data)):
        kind, size = struct.unpack_from(f"{order}II", data, start)
        start += 8
        if kind >> 16:  # a small element, which holds its data in its tag
            kind, size = kind & 0xFFFF, 0
        if kind == _PACKED and not depth:
            head = zlib.decompressobj().decompress(data[start : start + 2**16], 2**16)
            _check_tags(path, head, 0, len(head), order, 1, sizes)
        elif kind == _MATRIX and size and start + 12 <= len(data):
            inner = _check_tags(path, data, start, start + size, order, depth + 1, sizes)
            (flags,) = struct.unpack_from(f"{order}I", data, start + 8)
            if flags & 0xFF not in (_SPARSE, _OPAQUE) and start + 24 <= len(data):
                sizes.append(8 * prod(_dimensions(data, start + 16, order)))
            missing = len(inner) != 4 + bool(flags & _COMPLEX) and start + size <= len(data)
            if flags & 0xFF in _NUMERIC_CLASSES and (missing or _MATRIX in inner):
                raise ValueError("an array lacks some of its parts")
        elif kind not in (*_PLAIN, _MATRIX):
            raise ValueError(f"it has an element of the unknown type {kind}")
        kinds.append(kind)
        start += size + -size % 8 * (kind != _PACKED)
    return kinds


def _dimensions(data: Any, start: int, order: str) -> tuple[int, ...]:
    """From the element that starts there."""
    _, size = struct.unpack_from(f"{order}II", data, start)
    count = min(size, len(data) - start - 8, 4 * limits.NESTING) // 4
    return struct.unpack_from(f"{order}{count}I", data, start + 8)
