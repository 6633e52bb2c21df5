"""Formats whose axes have names: NetCDF and zarr, and xarray's own data sets."""

from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.stored import Source
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.hdf5_files import datasets
from cdeeponet.files.variable import Variable, library

_RUN_AXES = ("run", "runs", "sample", "samples", "case", "member", "realization", "function")
_NEVER_WRITTEN = 9.969209968386869e36
"""What NetCDF leaves in floats that got no value, without naming it as their fill value."""
_LAZILY: dict[str, Any] = {
    "decode_times": False,
    "decode_timedelta": False,
    "create_default_indexes": False,
    "cache": False,
}
# numcodecs also has a codec that unpickles, and so runs code.
_SAFE_CODECS = {
    *("blosc", "zstd", "zlib", "gzip", "bz2", "lzma", "lz4", "shuffle", "delta", "vlen-utf8"),
    *("bitround", "quantize", "fixedscaleoffset", "packbits", "crc32", "adler32", "fletcher32"),
}


def read_netcdf(path: Path) -> Any:
    xarray = library("xarray", "netcdf")
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    if classic:
        return variables(xarray.open_dataset(path, engine="scipy", **_LAZILY))
    library("h5netcdf", "netcdf")
    datasets(path)  # checks the limits
    return _groups(xarray.open_groups(path, engine="h5netcdf", phony_dims="sort", **_LAZILY))


def read_zarr(path: Path) -> Any:
    import zarr  # slow to import

    store: Any = path if path.is_dir() else zarr.storage.ZipStore(path, mode="r")
    arrays = zarr_arrays(path, zarr.open(store, mode="r", use_consolidated=False))
    if "" not in arrays and all(map(_has_dims, arrays.values())):
        xarray = library("xarray", "netcdf")
        options = {"engine": "zarr", "consolidated": False, "chunks": None, **_LAZILY}
        return _groups(xarray.open_groups(store, **options))
    return {name: Variable(a, units=a.attrs.get("units")) for name, a in arrays.items() if a.ndim}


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


def variables(dataset: Any) -> dict[str, Variable]:
    """Of an `xarray.Dataset`, with an axis that is named like runs first."""
    found = {}
    for name, variable in dataset.variables.items():
        runs = [dim for dim in variable.dims if str(dim).lower() in _RUN_AXES]
        variable = variable.transpose(*runs[:1], ...)
        dims, units = tuple(map(str, variable.dims)), variable.attrs.get("units")
        if variable.dtype.kind in "biuf" and dims:
            found[str(name)] = Variable(_source(variable), dims, units and str(units))
        elif len(dims) == 1 and variable.dtype.kind in "mM":
            days = (variable.values - variable.values[0]) / np.timedelta64(1, "D")
            found[str(name)] = Variable(days, dims, "days")
        elif len(dims) == 1:
            found[str(name)] = Variable(np.array(variable.values.tolist(), dtype=str), dims)
    return found


def _source(variable: Any) -> Source:
    unfilled = variable.dtype in (np.float32, np.float64) and "_FillValue" not in variable.encoding

    def read(rows: slice) -> Any:
        values = variable[rows].values
        if unfilled and np.fmax.reduce(values, None) > 9e36:
            return np.where(values == values.dtype.type(_NEVER_WRITTEN), np.nan, values)
        return values

    chunks = variable.encoding.get("preferred_chunks", {})
    sizes = tuple(chunks.get(dim, 1) for dim in variable.dims)
    return Source(read, variable.shape, variable.dtype, sizes)


def _groups(groups: dict[str, Any]) -> Any:
    return {
        f"{group}/{name}".strip("/"): variable
        for group, dataset in groups.items()
        for name, variable in variables(dataset).items()
    }


def _has_dims(array: Any) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or not array.ndim
