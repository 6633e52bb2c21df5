"""NumPy's files. Arrays of arrays are pickled in them, and are read without running code."""

import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy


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

    def array(self) -> Any:
        _, shape, dtype, fortran, content = self.state
        if isinstance(content, list):
            return [item.array() for item in content if isinstance(item, _Pickled)]
        plain = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
        return np.frombuffer(bytearray(content), plain).reshape(
            shape, order="F" if fortran else "C"
        )


def _array(file: IO[bytes]) -> Any:
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    if read_header(file)[2].hasobject:
        return _ArraysOnly(file).load().array()
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_npy(path: Path) -> Any:
    with path.open("rb") as file:
        return _array(file)


def read_npz(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        arrays = {
            name.removesuffix(".npy"): _array(archive.open(name)) for name in archive.namelist()
        }
    # DeepXDE's aligned layout: X is the pair of branch and trunk inputs.
    if isinstance(pair := arrays.get("X"), list) and len(pair) == 2:
        arrays["X"], arrays["coords"] = pair
    return arrays
