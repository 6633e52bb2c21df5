"""An array of a file, with what the file says about it."""

import importlib
from dataclasses import dataclass
from typing import Any

from cdeeponet.errors import FileError

_EXTRAS = {
    "hdf5": "h5py",
    "meshes": "vtk",
    "netcdf": "xarray h5netcdf h5py netCDF4 cftime",
    "onnx": "onnx onnxruntime onnxscript",
    "tables": "pyarrow python-calamine xlsxwriter",
}


@dataclass(frozen=True)
class Variable:
    values: Any
    """An array, or anything with a `shape` and a `dtype` that reads rows when it is sliced."""
    dims: tuple[str, ...] = ()
    units: str | None = None
    runs_named: bool = False
    """Whether the name of its first axis shows that it counts the runs."""
    is_coordinate: bool = False
    since: str | None = None
    """As for `Axis`."""


@dataclass(frozen=True)
class Unread:
    """Something in a file that is no array of real numbers or of labels."""

    what: str


COMPLEX = Unread("complex. Save its real and imaginary parts as two channels")
SPARSE = Unread("a sparse matrix. Save it as a full one")


@dataclass(frozen=True)
class FileOptions:
    """What the readers of the formats need to know."""

    header: bool | None = None
    decimal: str | None = None
    sheets: tuple[str, ...] = ()
    grid_axes: frozenset[str] = frozenset()
    """The names of axes that are known not to count runs."""
    dates: bool = True
    """Whether times such as "hours since 2020" become days. If not, they stay as stored."""
    unpack: bool = True
    """Whether fill values and packing apply in formats whose axes have no names."""


def library(name: str, extra: str) -> Any:
    """A module that only one of the package's extras installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise FileError(
            f"This format needs {name}, from the '{extra}' extra of cdeeponet. "
            f"Install it with: pip install {_EXTRAS[extra]}"
        ) from error
