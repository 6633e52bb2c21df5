"""NumPy's files. Arrays of arrays are pickled in them, and are read without running code."""

import io
import pickle
import zipfile
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from cdeeponet.data.stored import Source
from cdeeponet.files import limits


class _ArraysOnly(pickle.Unpickler):
    """Rebuilds arrays from inert stand-ins, so that no pickled state reaches NumPy itself."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Pickled
        raise pickle.UnpicklingError(f"it holds a pickled {module}.{name}, which could run code")


class _Pickled:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self, nested: bool = False) -> Any:
        _, shape, dtype, fortran, content = self.state
        if isinstance(content, list):
            if nested or len(content) > limits.ARRAYS:
                raise ValueError("it holds arrays of arrays of arrays, or too many")
            return [item.array(nested=True) for item in content if isinstance(item, _Pickled)]
        if not isinstance(content, bytes):
            raise ValueError("a pickled array holds no data")
        plain = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
        return np.frombuffer(content, plain).reshape(shape, order="F" if fortran else "C")


def _array(file: IO[bytes], size: int, path: Path | None = None) -> Any:
    """From a stream of `size` bytes. With the `path` of a plain file, its rows stay there."""
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        return _ArraysOnly(io.BytesIO(file.read())).load().array()
    start, row = file.tell(), prod(shape[1:])
    if (declared := prod(shape) * dtype.itemsize) > size - start:
        raise ValueError(f"it declares {declared:,} bytes of data, but holds {size - start:,}")
    if path is None or fortran or not shape:
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)

    def read(rows: slice) -> Any:
        count, offset = rows.stop - rows.start, start + rows.start * row * dtype.itemsize
        return np.fromfile(path, dtype, count * row, offset=offset).reshape(count, *shape[1:])

    return Source(read, shape, dtype)


def read_npy(path: Path) -> Any:
    with path.open("rb") as file:
        return _array(file, path.stat().st_size, path.absolute())


def read_npz(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        limits.refuse(path, "arrays", len(members), limits.ARRAYS)
        limits.check_unpacked(path, sum(member.file_size for member in members))
        arrays = {m.filename[:-4]: _array(archive.open(m), m.file_size) for m in members}
    # DeepXDE's aligned layout: X is the pair of branch and trunk inputs.
    for key in [key for key in arrays if key.partition("_")[0] == "X"]:
        if isinstance(pair := arrays[key], list) and len(pair) == 2:
            arrays[key], arrays[f"coords{key[1:]}"] = (array.copy() for array in pair)
    return arrays
