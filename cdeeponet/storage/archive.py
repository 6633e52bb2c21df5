"""A tree of arrays and JSON values as one checksummed zarr zip file."""

import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import ZipStore

from cdeeponet.data.arrays import Array
from cdeeponet.errors import FileError, PluginError
from cdeeponet.files import limits
from cdeeponet.files.labelled_files import zarr_arrays
from cdeeponet.paths import PathLike, reading
from cdeeponet.storage.migrations import migrated

FORMAT_VERSION = 8


def write_archive(path: Path, tree: dict[str, Any]) -> None:
    """Raises `PluginError` for a tree with anything but arrays of numbers and JSON values."""
    arrays: list[Array] = []
    try:
        contents = json.dumps(_pack(tree, arrays), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise PluginError(
            f"A plugin's state must hold only NumPy arrays of numbers and JSON values: {error}."
        ) from error
    attributes = {
        "format": "cdeeponet",
        "format_version": FORMAT_VERSION,
        "contents": json.loads(contents),
        "arrays": len(arrays),
        "sha256": _checksum(contents, arrays),
    }
    with ZipStore(path, mode="w") as store:
        root = zarr.create_group(store, attributes=attributes)
        for number, array in enumerate(arrays):
            # Some releases of zarr take a chunk of -0.0 for an empty one, and read it back as 0.0.
            root.create_array(str(number), data=array, config={"write_empty_chunks": True})


def read_archive(path: PathLike) -> dict[str, Any]:
    """The tree, in the form of the current format version."""
    with reading(path, "a cdeeponet model") as path, ZipStore(path, mode="r") as store:
        root = zarr.open_group(store, mode="r", zarr_format=3, use_consolidated=False)
        attributes: dict[str, Any] = root.attrs.asdict()
        if attributes.get("format") != "cdeeponet":
            raise FileError(f"{path} is a zarr file, but not a cdeeponet model.")
        if attributes["format_version"] > FORMAT_VERSION:
            raise FileError(
                f"{path} has format version {attributes['format_version']}, but this cdeeponet "
                f"reads up to {FORMAT_VERSION}. Upgrade cdeeponet."
            )
        with warnings.catch_warnings(action="ignore"):  # of entries that damage has renamed
            found = zarr_arrays(path, root)
        limits.check_arrays(path, found.values())
        arrays = [np.asarray(found[str(number)]) for number in range(attributes["arrays"])]
        # zarr reads a missing chunk as zeros, so only the checksum shows that all is there.
        if _checksum(json.dumps(attributes["contents"]), arrays) != attributes["sha256"]:
            raise FileError(f"{path} is damaged: its contents do not match its checksum.")
        tree = dict(_unpack(attributes["contents"], arrays))
        return migrated(tree, attributes["format_version"])


def _checksum(contents: str, arrays: list[Array]) -> str:
    digest = hashlib.sha256(contents.encode())
    for array in arrays:
        portable = array.astype(array.dtype.newbyteorder("<"), copy=False)
        digest.update(f"{portable.dtype.str}{portable.shape}".encode())
        digest.update(np.ascontiguousarray(portable).data)
    return digest.hexdigest()


def _pack(node: Any, arrays: list[Array]) -> Any:
    if isinstance(node, np.generic):
        return node.item()
    if isinstance(node, np.ndarray):
        if node.dtype.kind not in "biufc":
            raise TypeError(f"got an array of {node.dtype}")
        arrays.append(node)
        return {"$array": len(arrays) - 1}
    if isinstance(node, dict):
        return {key: _pack(value, arrays) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_pack(value, arrays) for value in node]
    return node


def _unpack(node: Any, arrays: list[Array]) -> Any:
    """Sequences come back as tuples."""
    if isinstance(node, dict):
        if "$array" in node:
            return arrays[node["$array"]]
        return {key: _unpack(value, arrays) for key, value in node.items()}
    if isinstance(node, list):
        return tuple(_unpack(value, arrays) for value in node)
    return node
