"""Each file format as a dict of named arrays. No reader runs code from its file."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import as_array
from cdeeponet.data.intake import is_frame
from cdeeponet.data.matching import folded
from cdeeponet.data.stored import Source, Stored
from cdeeponet.errors import FileError, unknown
from cdeeponet.files import limits
from cdeeponet.files.hdf5_files import read_hdf5
from cdeeponet.files.labelled_files import read_netcdf, read_zarr
from cdeeponet.files.matlab_files import read_matlab
from cdeeponet.files.meshes.formats import SUFFIXES as MESH_SUFFIXES
from cdeeponet.files.numpy_files import read_npy, read_npz
from cdeeponet.files.variable import COMPLEX, SPARSE, FileOptions, Unread, Variable
from cdeeponet.paths import PathLike, reading

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".txt", ".dat", *WORKBOOKS, *PARQUET)
_PROSE = re.compile(r"readme|licen[sc]e|notes|changelog|copying|copyright|citation")


def _torch(path: Path) -> Any:
    import pickle

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_unpacked(path, sum(member.file_size for member in archive.infolist()))
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        # Torch's own message advises switching the protection off.
        raise ValueError("only tensors are read, since other objects could run code") from None


READERS: dict[str, Callable[[Path], Any]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_matlab,
    **dict.fromkeys((".pt", ".pth"), _torch),
}
WITH_CONVENTIONS: dict[str, Callable[[Path, FileOptions], Any]] = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), read_netcdf),
    **dict.fromkeys((".zarr", ".zip"), read_zarr),
}


def holds_tables(source: Any) -> bool:
    """Whether it is a data frame, a file with a table, or a folder that holds no arrays."""
    if not isinstance(source, str | os.PathLike):
        return is_frame(source)
    suffix = Path(source).suffix.lower()
    if Path(source).is_dir() and suffix not in WITH_CONVENTIONS:
        return not _array_files_in(Path(source))
    return suffix in TABLES


def tables_in(folder: Path) -> list[Path]:
    """The files that have the extension of a table, and are not named like prose."""
    files = (own for own in sorted(folder.iterdir()) if own.suffix.lower() in TABLES)
    return [own for own in files if not (own.name.startswith((".", "~$")) or is_prose(own.name))]


def is_prose(name: str) -> bool:
    return bool(_PROSE.match(folded(name)))


def _array_files_in(folder: Path) -> list[Path]:
    """None, if it has any table."""
    files = [own for own in sorted(folder.iterdir()) if own.suffix.lower() in READERS]
    return [] if tables_in(folder) else [own for own in files if not own.name.startswith(".")]


def _folder_of_arrays(folder: Path, options: FileOptions) -> dict[str, Variable | Unread]:
    files, found = _array_files_in(folder), {}
    limits.refuse(folder, "files of arrays", len(files), limits.TABLES)
    for file in files:
        for key, variable in read_variables(file, options).items():
            found[key if key == file.stem or len(files) == 1 else f"{file.stem}/{key}"] = variable
    return found


def read_variables(path: PathLike, options: FileOptions) -> dict[str, Variable | Unread]:
    """A file's arrays of numbers or labels. A single nameless array takes the file's name."""
    suffix = Path(path).suffix.lower()
    if Path(path).is_dir() and suffix not in WITH_CONVENTIONS:
        return _folder_of_arrays(Path(path), options)
    with reading(path, f"a {suffix} file") as path:
        if suffix in WITH_CONVENTIONS:
            root = WITH_CONVENTIONS[suffix](path, options)
        elif suffix in READERS:
            root = READERS[suffix](path)
        else:
            known = [*READERS, *WITH_CONVENTIONS, *TABLES, *MESH_SUFFIXES]
            raise FileError(f"Cannot read {path}. {unknown('file type', suffix, known)}")
        found = {}
        for count, (name, node) in enumerate(_nodes(path, root, "", 0)):
            limits.refuse(path, "entries or more", count, 10 * limits.ARRAYS)
            if variable := _variable(path, name, node):
                found[name or path.stem] = variable
        arrays = [own.values for own in found.values() if isinstance(own, Variable)]
        limits.check_arrays(path, arrays, streams=True)
    if not found:
        raise FileError(f"{path} holds no array of numbers.")
    return found


def _nodes(path: Path, node: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    limits.refuse(path, "levels of nesting", depth, limits.NESTING)
    if (labels := _as_labels(node)) is not None:
        yield name, labels
        return
    yield name, node
    if isinstance(node, np.ndarray) and node.dtype.names and node.size == 1:  # a MATLAB struct
        node = {field: node[field].item() for field in node.dtype.names}
    if isinstance(node, Mapping | list | tuple):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from _nodes(path, child, f"{name}/{key}" if name else str(key), depth + 1)


def _as_labels(node: Any) -> Any:
    """A list of texts, or MATLAB's cell array of them, as an array. None for anything else."""
    if isinstance(node, np.ndarray) and node.dtype.kind == "O":
        cells = [np.ravel(cell) for cell in node.ravel()]
        if cells and all(cell.dtype.kind == "U" and cell.size <= 1 for cell in cells):
            return np.array(["".join(cell) for cell in cells]).reshape(node.shape)
    is_list = isinstance(node, list | tuple) and node and all(isinstance(own, str) for own in node)
    return np.array(node) if is_list else None


def _variable(path: Path, name: str, node: Any) -> Variable | Unread | None:
    """With values that are in memory or `Stored`."""
    if isinstance(node, Unread):
        return node
    if hasattr(node, "toarray") or "sparse" in str(getattr(node, "layout", "")):
        return SPARSE
    dtype = getattr(node.values if isinstance(node, Variable) else node, "dtype", None)
    if str(dtype).removeprefix("torch.").startswith("complex"):
        return COMPLEX
    if hasattr(node, "detach") and node.numel():
        limits.check_arrays(path, [node])  # a tensor may repeat one stored value without end
        node = as_array(node, name)
    variable = node if isinstance(node, Variable) else Variable(node)
    values = variable.values
    if not isinstance(getattr(values, "dtype", None), np.dtype) or not prod(values.shape):
        return None
    if values.dtype.kind not in "biufU" or isinstance(values, np.generic) or not values.shape:
        return None
    if isinstance(values, np.ndarray):
        return variable

    def read(rows: slice) -> Any:
        with reading(path, "readable"):
            return np.asarray(values[rows])

    source = Source(read, values.shape, values.dtype, getattr(values, "chunks", None))
    return replace(variable, values=Stored(source))
