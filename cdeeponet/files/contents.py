"""The arrays of one file, by their keys."""

import copy
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cdeeponet.data import stored
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.xarrays import axis_from, labels_from_axes
from cdeeponet.errors import DataError, unknown
from cdeeponet.files import limits
from cdeeponet.files.formats import read_variables
from cdeeponet.files.labelled_files import variables
from cdeeponet.files.options import Keys, joined_keys
from cdeeponet.files.variable import FileOptions, Unread, Variable

PARTS = {
    "train": "train|training",
    "validation": "val|vali|valid|validation",
    "calibration": "cal|calib|calibration",
    "test": "test|testing",
}
_SPARE = ("validation", "calibration")
"""In a file with only one of these parts, it answers to both names."""


class Contents:
    def __init__(self, path: Any, options: FileOptions) -> None:
        """From a file, or from an `xarray.Dataset`."""
        self.path: Any
        if hasattr(path, "data_vars"):
            self.path, found = "the data set", variables(path, options)
        elif isinstance(path, str | os.PathLike):
            self.path, found = path, read_variables(path, options)
        else:
            raise DataError(
                f"read takes a path, a data frame or an xarray.Dataset; got {type(path).__name__}. "
                "For arrays, use OperatorData."
            )
        self.variables = {key: own for key, own in found.items() if isinstance(own, Variable)}
        self.unread = {key: own.what for key, own in found.items() if isinstance(own, Unread)}

    def __getitem__(self, key: str) -> Any:
        """In memory, unless it is large and its format can stream."""
        values = self.variables[self.spelled(key)].values
        if isinstance(values, stored.Source):
            values = stored.Stored(values)
        large = values.size * values.dtype.itemsize > stored.STREAM_ABOVE
        return values if large else np.asarray(values)

    def in_memory(self, key: str) -> Any:
        values = self[key]
        if stored.on_disk(values):
            size = values.size * values.dtype.itemsize
            limits.refuse(self.path, f"bytes in {key}, which cannot stream", size, limits.IN_MEMORY)
        return np.asarray(values)

    def labelled(self, key: str, run_axis: int = 0, flat: bool = False) -> Labelled:
        """With the axis of its runs first. With `flat`, a row or a column becomes a vector."""
        variable = self.variables[key]
        if flat and self.is_vector(key) and not variable.dims:
            return Labelled(self.in_memory(key).ravel())
        values, axes = self.in_memory(key) if run_axis else self[key], self.axes(key)
        if run_axis:
            values = np.moveaxis(values, run_axis, 0)
            axes = axes and [axes.pop(run_axis), *axes]
        return Labelled(values, *labels_from_axes(axes, variable.units))

    def field(self, key: str) -> Labelled:
        """An array without an axis of runs, as if it were one run."""
        return Labelled(self.in_memory(key)[None], Labels(tuple(self.axes(self.spelled(key)))))

    def axes(self, key: str) -> list[Axis]:
        """Its named axes, with their coordinates."""

        def vector(own: str) -> Axis:
            return Axis(
                "", self.in_memory(own), self.variables[own].units, self.variables[own].since
            )

        return [
            axis_from(
                dim, {own.rpartition("/")[2]: vector(own) for own in self.coordinates(key, dim)}
            )
            for dim in self.variables[key].dims
        ]

    def coordinates(self, key: str, dim: str) -> list[str]:
        """The keys of those along one of its axes: at the top of the file, then in its group."""
        found = [
            own
            for own, variable in self.variables.items()
            if variable.is_coordinate and variable.dims == (dim,)
            if own.rpartition("/")[0] in ("", key.rpartition("/")[0])
        ]
        return sorted(found, key=lambda own: "/" in own)

    def shape(self, key: str) -> tuple[int, ...]:
        return tuple(self.variables[key].values.shape)

    def is_vector(self, key: str) -> bool:
        shape = self.shape(key)
        return len(shape) <= 2 and sum(size > 1 for size in shape) <= 1

    def spelled(self, key: str) -> str:
        """The key as the file has it: letter case matters only where it tells keys apart."""
        found = [key] if key in self.variables else self.called(key)
        if not found and key in self.unread:
            raise DataError(f"{self.path}: {key} is {self.unread[key]}.")
        if len(found) != 1:
            raise DataError(f"{self.path}: {unknown('key', key, self.variables)}")
        return found[0]

    def called(self, *names: str) -> list[str]:
        """The keys of these names, in any letter case and in any group."""
        return [
            key
            for name in names
            for key in self.variables
            if f"/{key}".lower().endswith(f"/{name}".lower())
        ]

    def keys(self, given: Keys) -> tuple[str, ...]:
        return tuple(map(self.spelled, joined_keys(given, lambda key: bool(self.called(key)))))

    def listing(self) -> str:
        listed = [f"{key} {self.shape(key)}" for key in self.variables]
        more = f" and {len(listed) - 40} more" if len(listed) > 40 else ""
        return ", ".join(listed[:40]) + more

    def described(self) -> dict[str, str]:
        """Each array's shape and type, with any axes and units."""
        found = {}
        for key, variable in self.variables.items():
            found[key] = f"{self.shape(key)} {variable.values.dtype}"
            found[key] += f", axes {', '.join(variable.dims)}" if variable.dims else ""
            found[key] += f", in {variable.units}" if variable.units else ""
        return found | {key: what.partition(".")[0] for key, what in self.unread.items()}

    def ambiguous(self, role: str) -> DataError:
        keyword, option = f"{role}=", f"--{role}"
        if role == "inputs":
            keyword, option = "inputs= and outputs=", "--inputs and --outputs"
        return DataError(
            f"Cannot tell which array of {self.path} holds the {role}. It has {self.listing()}. "
            f"Name it with {keyword} in Python or {option} on the command line."
        )

    def parts(self, keys: Sequence[str] = ()) -> list[str]:
        """Those of a file that is split already, as in f_train, u_train, f_test and u_test.

        There are none where `keys` name arrays in full.
        """
        if keys and all(key.lower() in map(str.lower, self.variables) for key in keys):
            return []
        return [
            part for part in PARTS if sum(_without(part, key) != key for key in self.variables) > 1
        ]

    def part(self, name: str | None, keys: Sequence[str]) -> "Contents":
        """One part, under keys without its name; all, if there are none or `keys` say which."""
        parts = self.parts(keys if name is None else ())
        if name is None and not parts:
            return self
        if name is None and len(parts) > 1:
            raise DataError(
                f"{self.path} is split already, and has {self.listing()}. Choose among "
                f"{', '.join(parts)} with part= in Python or --part on the command line."
            )
        chosen = [p for p in parts if name is None or re.fullmatch(PARTS[p], name.lower())]
        if not chosen and any(re.fullmatch(PARTS[p], str(name).lower()) for p in _SPARE):
            chosen = [p for p in parts if p in _SPARE]
        if not chosen:
            raise DataError(f"{self.path}: {unknown('part', name, parts)}")
        part, items = copy.copy(self), self.variables.items()
        shared = {k: v for k, v in items if all(_without(p, k) == k for p in PARTS)}
        own = {new: v for key, v in items if (new := _without(chosen[0], key)) != key}
        part.variables = shared | own
        return part


def _without(part: str, key: str) -> str:
    word = f"(?:{PARTS[part]})"
    found = re.sub(f"^{word}[_/]|[_/]{word}(?=$|[_/0-9])", "", key, count=1, flags=re.IGNORECASE)
    return found or key
