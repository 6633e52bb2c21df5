"""xarray's objects as labelled arrays, with their conventions for missing values and time."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.ids import Ids
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.matching import folded
from cdeeponet.data.stored import Source, as_values, loaded_if_small

_RUN_AXES = (
    *("run", "runs", "sample", "samples", "case", "member", "realization", "function"),
    *("run_id", "id", "sim", "sim_id", "simulation", "trial", "job"),
)
_NEVER_WRITTEN = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36}
"""What NetCDF leaves where no value was written, without naming it as the fill value."""
_NEVER_WRITTEN_IF_PACKED = {"i2": -32767, "i4": -2147483647, "u2": 65535}
_DAY = np.timedelta64(1, "D")


def is_xarray(values: Any) -> bool:
    return type(values).__module__.partition(".")[0] == "xarray"


def is_named_like_runs(dim: str) -> bool:
    return folded(dim) in _RUN_AXES


def run_axis(dims: Collection[str], grid_axes: Collection[str] = ()) -> str | None:
    """The one that is named like runs, or else the first that is no known axis of a grid."""
    known = set(map(folded, grid_axes))
    others = [dim for dim in dims if folded(dim) not in known]
    return next(filter(is_named_like_runs, others), others[0] if others else None)


def labelled_from_xarray(array: Any, name: str, grid_axes: Collection[str] = ()) -> Labelled:
    """A `DataArray`, with the axis of the runs first."""
    if first := run_axis(array.dims, grid_axes):
        array = array.transpose(first, ...)
    elif array.ndim:  # it has only the axes of a grid, and so is a single run
        array = array.expand_dims("function")
    vectors = {str(key): own for key, own in array.coords.items() if own.ndim == 1}
    axes = [
        axis_from(
            str(dim),
            {k: vector_of(own, k == dim) for k, own in vectors.items() if own.dims == (dim,)},
        )
        for dim in array.dims
    ]
    labels, ids = labels_from_axes(axes, array.attrs.get("units"))
    if array.dtype.kind in "OSUTmM" and array.ndim == 1:
        return Labelled(vector_of(array, from_first=False).ticks, labels, ids)
    if array.dtype.kind not in "biuf" or not array.ndim:
        return Labelled(as_values(array, name))  # which is refused with the cause
    return Labelled(
        loaded_if_small(source_of(array.variable), array.variable._in_memory), labels, ids
    )


def axis_from(name: str, coordinates: Mapping[str, Axis]) -> Axis:
    """From the coordinates along it, by their own names, of which one may be the axis's."""
    axis = replace(coordinates.get(name, Axis()), name=name)
    others = {key: own for key, own in sorted(coordinates.items()) if key != name}
    only_counts = axis.ticks is None or Ids(axis.ticks).is_count
    if only_counts and (key := next(filter(is_named_like_runs, others), None)):
        return replace(others[key], name=key)
    columns = [own.ticks for own in others.values() if own.ticks is not None and not own.has_text]
    if only_counts and columns and np.isfinite(nodes := np.stack(columns, axis=1)).all():
        return replace(axis, nodes=nodes)
    return axis


def labels_from_axes(all_axes: Sequence[Axis], units: Any) -> tuple[Labels, Ids | None]:
    """For an array with these axes, of which the first counts the runs."""
    runs, *axes = all_axes or [Axis()]
    ids = None
    if runs.ticks is not None and len(np.unique(runs.ticks)) == len(runs.ticks):
        ids = Ids(runs.ticks, runs.name)
    columns = axes[0].ticks if len(axes) == 1 and axes[0].has_text else None
    labels = Labels(
        tuple(axes),
        () if columns is None else tuple(columns.tolist()),
        units={"": str(units)} if units else {},
        separate=columns is not None,
    )
    return labels, ids


def vector_of(variable: Any, from_first: bool) -> Axis:
    """A vector as the ticks of an axis without a name: numbers or text, with their units.

    Durations become days. So do dates, in their own calendar: from the earliest, or from 1970.
    """
    values, units, since = np.asarray(variable.values), variable.attrs.get("units"), None
    if hasattr(first := values.ravel()[0], "calendar"):  # dates of cftime
        start = values.min() if from_first else first.replace(1970, 1, 1, 0, 0, 0, 0)
        values, since = (values - start).astype("timedelta64[us]"), start.isoformat()[:19]
    elif values.dtype.kind == "M":
        start = values.min() if from_first else np.datetime64("1970")
        values, since = values - start, str(start.astype("datetime64[s]"))
    if values.dtype.kind == "m":
        return Axis("", values / _DAY, "days", since)
    if values.dtype.kind in "OST":
        values = np.array(values.tolist()).astype(str)
    return Axis("", values, str(units) if units else None)


def source_of(variable: Any) -> Source:
    """Reads the rows of an xarray variable, with NaN for all that it declares to be no data."""
    chunks = variable.encoding.get("preferred_chunks", {})
    sizes = tuple(chunks.get(dim, 1) for dim in variable.dims)
    dtype = variable.dtype
    if _valid_range(variable) is not None:
        dtype = np.result_type(dtype, np.float32)
    return Source(lambda rows: valid_values(variable[rows]), variable.shape, dtype, sizes)


def valid_values(variable: Any) -> Array:
    """xarray has unpacked it and masked its fill value, but leaves two conventions to us."""
    values, encoding = np.asarray(variable.values), variable.encoding
    if (valid := _valid_range(variable)) is not None:
        inside = (valid[0] <= values) & (values <= valid[1])
        values = np.where(inside, values, np.float32("nan"))
    if values.dtype.kind == "f" and "scale_factor" not in encoding:
        # xarray misses a mark that was written in another type than the values.
        for mark in np.ravel(encoding.get("missing_value", [])):
            with suppress(ValueError):  # a word marks no number
                values = np.where(values == values.dtype.type(mark), np.nan, values)
    if values.dtype.kind != "f" or encoding.get("_FillValue") is not None:
        return values
    stored = np.dtype(encoding.get("dtype", values.dtype)).str[1:]
    if stored in _NEVER_WRITTEN_IF_PACKED:
        step = abs(encoding.get("scale_factor", 1))
        unwritten = (
            np.abs(values - _unpacked(_NEVER_WRITTEN_IF_PACKED[stored], encoding)) < step / 2
        )
        return np.where(unwritten, np.nan, values)
    if stored in _NEVER_WRITTEN and np.fmax.reduce(values, None, initial=0) > 9e36:
        return np.where(values == values.dtype.type(_NEVER_WRITTEN[stored]), np.nan, values)
    return values


def _valid_range(variable: Any) -> Array | None:
    """In the units of the unpacked values."""
    attrs, encoding = variable.attrs, variable.encoding
    if not attrs.keys() & {"valid_range", "valid_min", "valid_max"}:
        return None
    ends = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    given = [np.ravel(end)[0] for end in ends if end is not None]
    if any(isinstance(end, str) for end in given):
        return None
    if str(encoding.get("_Unsigned")).lower() == "true":
        given = [
            end.view(f"u{end.itemsize}") if isinstance(end, np.integer) else end for end in given
        ]
    low = -np.inf if ends[0] is None else given[0]
    valid = np.array([low, np.inf if ends[1] is None else given[-1]], dtype=np.float64)
    packed = np.dtype(encoding.get("dtype", float)).kind in "iu"
    if packed and all(isinstance(end, np.integer) for end in given):
        return np.sort(_unpacked(valid + np.array([-0.5, 0.5]), encoding))
    return valid.astype(variable.dtype) if variable.dtype.kind == "f" else valid


def _unpacked(values: Any, encoding: dict[str, Any]) -> Any:
    return values * float(encoding.get("scale_factor", 1)) + float(encoding.get("add_offset", 0))
