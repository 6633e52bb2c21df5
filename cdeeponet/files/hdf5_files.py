"""HDF5, which is also what MATLAB 7.3 and NetCDF 4 files are."""

from math import prod
from pathlib import Path
from typing import Any

from cdeeponet.data.stored import Source
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.variable import Variable, library


def datasets(path: Path) -> dict[str, Any]:
    """Those in this very file: links are not followed, and data kept elsewhere is refused."""
    h5py = library("h5py", "hdf5")
    found: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        limits.refuse(path, "levels of nesting", name.count("/"), limits.NESTING)
        limits.refuse(path, "arrays or more", len(found), limits.ARRAYS)
        if isinstance(node, h5py.Dataset) and node.shape:
            if node.external or node.is_virtual:
                raise FileError(f"{path}: {name} is kept in other files. Copy it into this one.")
            found[name] = node

    h5py.File(path, "r").visititems(visit)
    limits.check_arrays(path, found.values(), streams=True)
    return found


def read_hdf5(path: Path) -> Any:
    return {
        name: Variable(_source(path, dataset), units=_text(dataset.attrs.get("units")))
        for name, dataset in datasets(path).items()
    }


def read_new_matlab(path: Path) -> Any:
    """MATLAB writes the axes in reverse, and text as numbers."""
    return {
        name: Variable(_source(path, dataset, reverse=True))
        for name, dataset in datasets(path).items()
        if not name.startswith("#")
        and _text(dataset.attrs.get("MATLAB_class")) != "char"
        and not dataset.attrs.get("MATLAB_empty")
    }


def _source(path: Path, dataset: Any, reverse: bool = False) -> Any:
    if library("h5py", "hdf5").check_string_dtype(dataset.dtype):
        return dataset.asstr()[...].astype(str) if dataset.ndim == 1 else None
    shape, chunks, order = dataset.shape, dataset.chunks, -1 if reverse else 1
    written = dataset.id.get_num_chunks() if chunks else min(1, dataset.id.get_storage_size())
    whole = written == prod(-(-n // c) for n, c in zip(shape, chunks or (), strict=False))

    def read(rows: slice) -> Any:
        if not whole and dataset.fillvalue == 0:
            raise FileError(
                f"{path}: part of {dataset.name} was never written, and would be read as zeros."
            )
        return dataset[..., rows].T if reverse else dataset[rows]

    return Source(read, shape[::order], dataset.dtype, chunks and chunks[::order])


def _text(attribute: Any) -> str | None:
    if isinstance(attribute, bytes):
        return attribute.decode(errors="replace")
    return attribute if isinstance(attribute, str) else None
