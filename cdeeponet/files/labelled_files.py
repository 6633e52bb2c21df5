"""Formats whose axes have names: NetCDF and zarr, and xarray's own data sets."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.xarrays import is_named_like_runs, run_axis, source_of, vector_of
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.conventions import unpacked
from cdeeponet.files.hdf5_files import datasets, refusing_unwritten
from cdeeponet.files.variable import COMPLEX, FileOptions, Unread, Variable, library

_LAZILY: dict[str, Any] = {
    "decode_times": False,  # which is done for each vector, so that one bad axis spoils no other
    "decode_timedelta": False,
    "create_default_indexes": False,
    "cache": False,
}
# numcodecs also has a codec that unpickles, and so runs code.
_SAFE_CODECS = {
    *("blosc", "zstd", "zlib", "gzip", "bz2", "lzma", "lz4", "shuffle", "delta", "vlen-utf8"),
    *("bitround", "quantize", "fixedscaleoffset", "packbits", "crc32", "adler32", "fletcher32"),
}


def read_netcdf(path: Path, options: FileOptions) -> Any:
    xarray = library("xarray", "netcdf")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"CDF\x05":
        return variables(_cdf5(path), options)
    if magic.startswith(b"CDF"):
        return variables(xarray.open_dataset(path, engine="scipy", **_LAZILY), options)
    library("h5netcdf", "netcdf")
    stored = datasets(path)  # which checks the limits
    groups = xarray.open_groups(path, engine="h5netcdf", phony_dims="sort", **_LAZILY)
    found = _groups(groups, options)
    for name in found.keys() & stored.keys():
        if isinstance(own := found[name], Variable) and not isinstance(own.values, np.ndarray):
            found[name] = replace(own, values=refusing_unwritten(path, stored[name], own.values))
    return found


def _cdf5(path: Path) -> Any:
    """Only the NetCDF library itself reads these. It would give zeros for what is cut off."""
    library("netCDF4", "netcdf")
    dataset = library("xarray", "netcdf").open_dataset(path.absolute(), engine="netcdf4", **_LAZILY)
    sizes = (
        own.size * np.dtype(own.encoding["dtype"]).itemsize for own in dataset.variables.values()
    )
    if sum(sizes) > path.stat().st_size:
        raise ValueError("it declares more data than it holds")
    return dataset


def read_zarr(path: Path, options: FileOptions) -> Any:
    import zarr  # slow to import

    store: Any = path if path.is_dir() else zarr.storage.ZipStore(path, mode="r")
    arrays = zarr_arrays(path, zarr.open(store, mode="r", use_consolidated=False))
    if "" not in arrays and all(map(_has_dims, arrays.values())):
        xarray = library("xarray", "netcdf")
        lazily = {"engine": "zarr", "consolidated": False, "chunks": None, **_LAZILY}
        return _groups(xarray.open_groups(store, **lazily), options)
    return {
        name: Variable(
            unpacked(array, dict(array.attrs)) if options.unpack else array,
            units=array.attrs.get("units"),
        )
        for name, array in arrays.items()
        if array.ndim
    }


def zarr_arrays(path: Path, root: Any) -> dict[str, Any]:
    """Every array under `root`, once it is known to be safe to read."""
    import zarr

    arrays = {}
    members = [("", root)] if isinstance(root, zarr.Array) else root.members(limits.NESTING + 1)
    for name, node in members:
        limits.refuse(path, "levels of nesting", name.count("/"), limits.NESTING)
        if isinstance(node, zarr.Array):
            arrays[name] = node
            for codec in (*node.filters, *node.compressors):
                used = getattr(codec, "codec_id", None) or codec.to_dict()["name"]
                if used.removeprefix("numcodecs.") not in {*_SAFE_CODECS, "transpose", "crc32c"}:
                    raise FileError(f"{path}: {name} uses the codec {used}, which is not read.")
    limits.check_arrays(path, arrays.values(), streams=True)
    return arrays


def variables(dataset: Any, options: FileOptions) -> dict[str, Variable | Unread]:
    """Of an `xarray.Dataset`, with the axis of the runs first."""
    found: dict[str, Variable | Unread] = {}
    for name, variable in dataset.variables.items():
        if first := run_axis(variable.dims, options.grid_axes):
            variable = variable.transpose(first, ...)
        dims, units = tuple(map(str, variable.dims)), variable.attrs.get("units")
        named = bool(dims) and is_named_like_runs(dims[0])
        if len(dims) == 1 and options.dates:
            variable = _with_times(variable)
        about = Variable(None, dims, units and str(units), named, name in dataset.coords)
        if variable.dtype.kind in "biuf" and dims:
            found[str(name)] = replace(about, values=source_of(variable))
        elif variable.dtype.kind == "c":
            found[str(name)] = COMPLEX
        elif len(dims) == 1 and variable.size:
            vector = vector_of(variable, from_first=dims == (name,) and not named)
            found[str(name)] = replace(
                about, values=vector.ticks, units=vector.units, since=vector.since
            )
    return found


def _with_times(vector: Any) -> Any:
    """As xarray itself would open it. Units that it cannot read leave the numbers as they are."""
    attributes = vector.attrs
    if " since " not in str(attributes.get("units")) and "timedelta" not in str(
        attributes.get("dtype")
    ):
        return vector
    xarray = library("xarray", "netcdf")
    library("cftime", "netcdf")
    try:
        with warnings.catch_warnings(action="ignore"):
            return xarray.decode_cf(xarray.Dataset({"": vector}))[""].variable.load()
    except (ValueError, OverflowError):
        return vector


def _groups(groups: dict[str, Any], options: FileOptions) -> dict[str, Variable | Unread]:
    return {
        f"{group}/{name}".strip("/"): variable
        for group, dataset in groups.items()
        for name, variable in variables(dataset, options).items()
    }


def _has_dims(array: Any) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or not array.ndim
