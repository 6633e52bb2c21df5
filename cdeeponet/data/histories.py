"""Values at successive times, in whichever form they come, as one `(runs, times, ...)` array."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.data.intake import is_frame, labelled_from
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.meshes.collection import padded
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError, warn

TIME_NAMES = ("t", "time", "times", "step", "timestep")


def histories_from(values: Any, name: str, is_record: bool) -> Labelled:
    """A record becomes one run. Shorter runs of a list are padded with NaN."""
    if is_frame(values):
        if not is_record:
            raise DataError(f"A data frame of {name} is one record, and needs window=.")
        return of_columns({str(key): as_array(values[key], str(key)) for key in values.columns})
    if is_record and not isinstance(values, Labelled):
        values = values.expand_dims("run") if is_xarray(values) else as_array(values, name)[None]
    elif isinstance(values, list | tuple) and values and np.ndim(values[0]):
        values = _stacked([as_array(own, name) for own in values], name)
    found = labelled_from(values, name)
    found = replace(found, values=as_array(found.values, name))
    if found.values.ndim < 2:
        raise DataError(f"{name} has shape {found.values.shape}. One record needs window=.")
    if found.values.dtype.kind != "f":
        found = replace(found, values=found.values.astype(np.float64))
    return with_time_first(found)


def of_columns(columns: dict[str, Array]) -> Labelled:
    """One record, with a named channel for each of several columns."""
    values = np.column_stack(list(columns.values())).astype(np.float64)[None]
    if len(columns) == 1:
        return Labelled(values[..., 0])
    return Labelled(values, Labels((Axis("time"), Axis("channel", np.array(list(columns))))))


def in_windows(
    states: Labelled, driving: Labelled | None, past: int, window: int
) -> tuple[Labelled, Labelled | None]:
    """One record as consecutive runs, each of which is given the last states of the one before.

    Those with a gap are left out, with a warning.
    """
    count = (length := states.values.shape[1] - past) // window
    if count < 1:
        raise DataError(
            f"The record has {length + past} states, too few for window={window} and past={past}. "
            "Its first axis must be time."
        )
    places = window * np.arange(count)[:, None] + np.arange(past + window)
    whole = np.ones(count, dtype=bool)
    for own in filter(None, (states, driving)):
        whole &= np.isfinite(own.values[0]).reshape(length + past, -1).all(axis=1)[places].all(1)
    if not whole.any():
        raise DataError(f"Every window of {window} states has a missing value.")
    if not whole.all():
        warn(f"Left out {(~whole).sum()} of {count} windows, which have missing values.")

    def cut(record: Labelled) -> Labelled:
        return Labelled(record.values[0][places[whole]], record.labels)

    return cut(states), driving and cut(driving)


def _stacked(runs: list[Array], name: str) -> Array:
    for number, run in enumerate(runs):
        if not run.ndim or run.shape[1:] != runs[0].shape[1:]:
            raise DataError(
                f"Run {number} of {name} has shape {run.shape}, but the first has "
                f"{runs[0].shape}. Only the first axis, which is time, may differ."
            )
    return padded(runs, max(map(len, runs)))


def with_time_first(runs: Labelled) -> Labelled:
    axes = list(runs.labels.axes)
    place = next((n for n, axis in enumerate(axes) if axis.name.lower() in TIME_NAMES), 0)
    if not place:
        return runs
    labels = replace(runs.labels, axes=(axes.pop(place), *axes))
    return replace(runs, values=np.moveaxis(runs.values, 1 + place, 1), labels=labels)
