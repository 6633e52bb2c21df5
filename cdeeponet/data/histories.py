"""Values at successive times, in whichever form they come, as one `(runs, times, ...)` array."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.data.evolution import is_named_like_time
from cdeeponet.data.intake import is_frame, labelled_from
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.meshes.collection import padded
from cdeeponet.data.rearrangement import Rearrangement
from cdeeponet.data.timing import DIFFERENT_TIMES, are_same_times, time_axis_of
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError


def histories_from(values: Any, name: str, is_record: bool) -> Labelled:
    """A record becomes one run. Shorter runs of a list are padded with NaN."""
    if is_record and not isinstance(values, Labelled):
        found = _one_run(values, name, is_record)
    elif is_frame(values):
        raise DataError(f"A data frame of {name} is one record, and needs window=.")
    elif isinstance(values, list | tuple) and values and np.ndim(values[0]):
        found = _stacked([_one_run(own, name, is_record) for own in values], name)
    else:
        found = with_time_first(labelled_from(values, name))
    array = as_array(found.values, name)
    if array.ndim < 2:
        raise DataError(f"{name} has shape {array.shape}. One record needs window=.")
    return replace(found, values=array if array.dtype.kind == "f" else array.astype(np.float64))


def of_columns(columns: dict[str, Array], time: Axis | None = None) -> Labelled:
    """One run, with a named channel for each of several columns."""
    values = np.column_stack(list(columns.values())).astype(np.float64)[None]
    if len(columns) == 1:
        return Labelled(values[..., 0], Labels((time,) if time else ()))
    channels = Axis("channel", np.array(list(columns)))
    return Labelled(values, Labels((time or Axis("time"), channels)))


def with_time_first(runs: Labelled) -> Labelled:
    axes = list(runs.labels.axes)
    place = next((n for n, axis in enumerate(axes) if is_named_like_time(axis.name)), 0)
    if not place:
        return runs
    labels = replace(runs.labels, axes=(axes.pop(place), *axes))
    return replace(runs, values=np.moveaxis(runs.values, 1 + place, 1), labels=labels)


def time_of(runs: Labelled) -> Axis | None:
    """Its first axis, if that has numbers for its ticks."""
    first = runs.labels.axes[0] if runs.labels.axes else Axis()
    return None if first.ticks is None or first.has_text else first


def at_times(runs: Labelled, some: slice, times: Array | None = None) -> Labelled:
    """Its axis of times, if that has a label, gets those of `times` as its ticks."""
    axes = runs.labels.axes
    if axes:
        time = replace(axes[0], ticks=None if times is None else times[some], since=None)
        axes = (time, *axes[1:])
    return replace(runs, values=runs.values[:, some], labels=replace(runs.labels, axes=axes))


def _one_run(values: Any, name: str, is_record: bool) -> Labelled:
    if is_xarray(values):
        values = values.drop_vars([key for key, own in values.coords.items() if not own.ndim])
        return with_time_first(labelled_from(values.expand_dims("run"), name))
    if hasattr(values, "to_frame"):  # a series
        return of_columns({name: as_array(values, name)}, _time_in_index(values, is_record))
    if not is_frame(values):
        return Labelled(as_array(values, name)[None])
    columns = {str(key): values[key] for key in values.columns}
    clock = next(filter(is_named_like_time, columns), None)
    time = time_axis_of(columns.pop(clock)) if clock else _time_in_index(values, is_record)
    return of_columns({key: as_array(own, key) for key, own in columns.items()}, time)


def _time_in_index(values: Any, is_record: bool) -> Axis | None:
    """Numbers of rows are no times, but in a record they show where rows have been dropped."""
    index = getattr(values, "index", None)
    if index is None or index.nlevels > 1 or index.dtype.kind not in "iufMm":
        return None
    if index.dtype.kind in "fMm" or is_named_like_time(str(index.name)):
        return time_axis_of(index)
    counts_rows = is_record and index.is_monotonic_increasing and index.is_unique
    return time_axis_of(index) if counts_rows and np.diff(index).max(initial=1) > 1 else None


def _stacked(runs: list[Labelled], name: str) -> Labelled:
    """With their other axes in the order of the longest one's."""
    longest, arrays = max(runs, key=lambda run: run.values.shape[1:2]), []
    timeless, clock = at_times(longest, slice(None)).labels, time_of(longest)
    for number, run in enumerate(runs):
        if clock and (own := time_of(run)) and not are_same_times(own.ticks, clock.ticks):
            raise DataError(DIFFERENT_TIMES)
        values, what = run.values, f"run {number} of {name}"
        if values.ndim > 2 and timeless.axes and run.labels.axes:
            moves = Rearrangement.between(
                Labels(run.labels.axes[1:]), Labels(timeless.axes[1:]), what
            )
            if moves and moves.other_points:
                raise DataError(f"The coordinates of {what} are not those of the others.")
            values = moves(values[0])[None] if moves else values
        if values.ndim < 2 or values.shape[2:] != longest.values.shape[2:]:
            raise DataError(
                f"The shape of {what} is {values.shape[1:]}, but another's is "
                f"{longest.values.shape[1:]}. Only the first axis, which is time, may differ."
            )
        arrays.append(np.asarray(values[0]))
    return Labelled(padded(arrays, max(map(len, arrays))), longest.labels)
