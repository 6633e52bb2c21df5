"""HDF5, which is also what MATLAB 7.3 and NetCDF 4 files are."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.stored import Source
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.conventions import unpacked
from cdeeponet.files.variable import SPARSE, FileOptions, Unread, Variable, library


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


def read_hdf5(path: Path, options: FileOptions) -> Any:
    found = {}
    for name, dataset in datasets(path).items():
        attributes = dict(dataset.attrs)
        if (values := _source(path, dataset)) is not None:
            found[name] = Variable(
                unpacked(values, attributes) if options.unpack else values,
                units=_text(attributes.get("units")),
            )
    return found


def read_new_matlab(path: Path) -> Any:
    """MATLAB writes the axes in reverse, and text as numbers."""
    found: dict[str, Variable | Unread] = {}
    for name, dataset in datasets(path).items():
        kind = _text(dataset.attrs.get("MATLAB_class"))
        if name.startswith("#") or kind == "char" or dataset.attrs.get("MATLAB_empty"):
            continue
        if "MATLAB_sparse" in dataset.parent.attrs:
            found[name.rpartition("/")[0]] = SPARSE
        elif "MATLAB_object_decode" in dataset.attrs:
            found[name] = Unread(f"a MATLAB {kind}. Save numbers, or text in a cell array")
        elif kind == "cell":
            found[name] = _cell_array(dataset)
        else:
            found[name] = Variable(_source(path, dataset, reverse=True))
    return found


def refusing_unwritten(path: Path, dataset: Any, source: Source) -> Source:
    """Where part of it was never written and nothing marks that, zeros would pass for data."""
    if dataset.fillvalue != 0 or "_FillValue" in dataset.attrs or _is_whole(dataset):
        return source

    def refuse(_: slice) -> Any:
        raise FileError(
            f"{path}: part of {dataset.name} was never written, and would be read as zeros."
        )

    return replace(source, read=refuse)


def _source(path: Path, dataset: Any, reverse: bool = False) -> Any:
    """A fill value other than 0 marks what was never written, and is read as NaN."""
    if library("h5py", "hdf5").check_string_dtype(dataset.dtype):
        return dataset.asstr(errors="replace")[...].astype(str) if dataset.ndim == 1 else None
    if dataset.dtype.kind not in "biuf":
        return dataset if dataset.dtype.kind == "c" else None
    order, chunks, fill = -1 if reverse else 1, dataset.chunks, dataset.fillvalue
    marks = dataset.dtype.kind != "b" and fill != 0 and "_FillValue" not in dataset.attrs
    dtype = np.result_type(dataset.dtype, np.float32) if marks else dataset.dtype

    def read(rows: slice) -> Any:
        values = dataset[..., rows].T if reverse else dataset[rows]
        return np.where(values == fill, np.nan, values).astype(dtype) if marks else values

    source = Source(read, dataset.shape[::order], dtype, chunks and chunks[::order])
    return refusing_unwritten(path, dataset, source)


def _is_whole(dataset: Any) -> bool:
    chunks = dataset.chunks
    written = dataset.id.get_num_chunks() if chunks else min(1, dataset.id.get_storage_size())
    return bool(
        written == prod(-(-n // c) for n, c in zip(dataset.shape, chunks or (), strict=False))
    )


def _cell_array(dataset: Any) -> Variable | Unread:
    """Of texts, each of which is a data set of its own."""
    cells = (
        [dataset.file[own] for own in dataset[...].T.ravel()]
        if dataset.size <= limits.ARRAYS
        else []
    )
    if not cells or any(_text(cell.attrs.get("MATLAB_class")) != "char" for cell in cells):
        return Unread("a cell array of other things than text")
    texts = [
        ""
        if cell.attrs.get("MATLAB_empty")
        else cell[...].astype("<u2").tobytes().decode("utf-16-le")
        for cell in cells
    ]
    return Variable(np.array(texts).reshape(dataset.shape[::-1]))


def _text(attribute: Any) -> str | None:
    if isinstance(attribute, bytes):
        return attribute.decode(errors="replace")
    return attribute if isinstance(attribute, str) else None
