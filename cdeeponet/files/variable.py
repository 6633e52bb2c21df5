"""An array of a file, with what the file says about it."""

import importlib
from dataclasses import dataclass, replace
from typing import Any

from cdeeponet.data.arrays import Array
from cdeeponet.errors import FileError

_EXTRAS = {"hdf5": "h5py", "netcdf": "xarray h5netcdf h5py"}


@dataclass(frozen=True)
class Variable:
    values: Any
    """An array, or anything with a `shape` and a `dtype` that reads rows when it is sliced."""
    dims: tuple[str, ...] = ()
    units: str | None = None
    columns: tuple[str, ...] = ()
    """From the header of a table."""
    axis: Array | None = None
    """The coordinates in that header, if it has any."""
    axis_down: bool = False
    """Whether the table's first column looks like coordinates, so that its columns may be runs."""

    def ordered_as(self, columns: tuple[str, ...]) -> "Variable":
        """With its columns in this order, if it has just these."""
        if not (len(set(columns)) == len(columns) > 0 and sorted(columns) == sorted(self.columns)):
            return self
        order = [self.columns.index(name) for name in columns]
        return replace(self, values=self.values[:, order], columns=columns, axis=None)


@dataclass(frozen=True)
class TableOptions:
    """As in `read`."""

    header: bool | None = None
    decimal: str | None = None
    runs_last: bool | None = None


def library(name: str, extra: str) -> Any:
    """A module that only one of the package's extras installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise FileError(
            f"This format needs {name}, from the '{extra}' extra of cdeeponet. "
            f"Install it with: pip install {_EXTRAS[extra]}"
        ) from error
