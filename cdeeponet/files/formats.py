"""Each file format as a dict of named arrays. No reader runs code from its file."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.errors import FileError, unknown
from cdeeponet.files.numpy_files import read_npy, read_npz
from cdeeponet.files.paths import PathLike, reading


def _torch(path: Path) -> Any:
    import pickle

    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        # Torch's own message advises switching the protection off.
        raise ValueError("only tensors are read, since other objects could run code") from None


def _matlab(path: Path) -> Any:
    from scipy.io import loadmat

    return loadmat(path)


READERS: dict[str, Callable[[Path], Any]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".pt": _torch,
    ".pth": _torch,
    ".mat": _matlab,
}


def read_arrays(path: PathLike) -> dict[str, Array]:
    """A file's arrays of numbers or labels. A single nameless array takes the file's name."""
    suffix = Path(path).suffix.lower()
    with reading(path, f"a {suffix} file") as path:
        if suffix not in READERS:
            raise FileError(f"Cannot read {path}. {unknown('file type', suffix, READERS)}")
        arrays = {name or path.stem: array for name, array in _leaves(READERS[suffix](path), "")}
    if not arrays:
        raise FileError(f"{path} holds no array of numbers.")
    return arrays


def _leaves(node: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(node, Mapping | list | tuple):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _leaves(child, f"{name}/{key}" if name else str(key))
    elif hasattr(node, "detach"):
        yield name, as_array(node, name)
    elif isinstance(node, np.ndarray) and node.dtype.kind in "biufcU" and node.size:
        yield name, node
