"""Trajectories in a file of arrays."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.evolution import is_named_like_time
from cdeeponet.data.histories import time_of, with_time_first
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.stored import on_disk
from cdeeponet.errors import DataError
from cdeeponet.files.channels import as_channels
from cdeeponet.files.contents import Contents
from cdeeponet.files.evolving.found import Found
from cdeeponet.files.opening import contents_of
from cdeeponet.files.options import Keys, Options, as_list


def in_arrays(options: Options, is_record: bool) -> Found:
    file = contents_of(options.path, options).part(options.part, as_list(options.outputs))
    keys = {role: file.keys(getattr(options, role)) for role in ("inputs", "driving", "coords")}
    is_bare = options.schema and len(file.variables) == len(as_list(options.outputs)) == 1
    keys["outputs"] = file.keys(None if is_bare else options.outputs) or _largest(file, options)
    named = [key for key in keys["coords"] if is_named_like_time(key.lower())]
    named = named or [
        key for key in file.called("t", "time", "times") if _may_be_times(file, key, keys)
    ]
    times = _times(file, named[0]) if named else None
    reader = _Histories(file, options, is_record, None if times is None else times.shape[-1])
    states = reader.of(keys["outputs"], are_states=True)
    assert states is not None
    space = [key for key in keys["coords"] if key not in named] or _axes(file, states)
    labels = {role: file.spelled(key) for role, key in options.labels.items() if key}
    used = {*named[:1], *space, *labels.values(), *(key for own in keys.values() for key in own)}
    return Found(
        str(file.path),
        states,
        reader.of(keys["driving"], are_states=False),
        None if times is None or time_of(states) else Axis("time", times.astype(np.float64)),
        tuple(np.squeeze(file.in_memory(key)) for key in space) or None,
        {key: file.labelled(key, flat=True) for key in keys["inputs"]},
        {role: file.in_memory(key).ravel() for role, key in labels.items()},
        keys | {"coords": tuple(space)},
        [key for key, own in file.variables.items() if key not in used and not own.is_coordinate],
    )


def _largest(file: Contents, options: Options) -> tuple[str, ...]:
    """The states, if nothing else is nearly as large."""
    taken = file.keys([*as_list(options.inputs), *as_list(options.driving)])
    sizes = {key: prod(file.shape(key)) for key in file.variables if key not in taken}
    large = [key for key, size in sizes.items() if 4 * size > max(sizes.values())]
    if len(large) != 1:
        raise DataError(
            f"Cannot tell which array of {file.path} holds the states. It has {file.listing()}. "
            "Name it with outputs= in Python or --outputs on the command line."
        )
    return (large[0],)


def _may_be_times(file: Contents, key: str, taken: dict[str, tuple[str, ...]]) -> bool:
    return len(file.shape(key)) <= 2 and not any(key in own for own in taken.values())


def _times(file: Contents, key: str) -> Array:
    times: Array = file.in_memory(key)
    return times.ravel() if file.is_vector(key) else times


def _axes(file: Contents, states: Labelled) -> list[str]:
    """Vectors called x, y and z that fit the axes of a state."""
    keys, shape = file.called("x", "y", "z"), states.values.shape[2:]
    sizes = tuple(prod(file.shape(key)) for key in keys)
    fit = all(map(file.is_vector, keys)) and sizes in (shape, shape[:-1])
    return keys if fit and not states.labels.axes else []


class _Histories:
    def __init__(
        self, file: Contents, options: Options, is_record: bool, times: int | None
    ) -> None:
        self.file, self.options, self.is_record, self.times = file, options, is_record, times

    def of(self, keys: Keys, are_states: bool) -> Labelled | None:
        """As `(runs, times, ...)`. Several arrays are channels."""
        parts = {key: self._one(key, are_states) for key in as_list(keys)}
        if len(parts) < 2:
            return next(iter(parts.values()), None)
        axes = next(iter(parts.values())).values.ndim - 1
        with_axes = {
            key: replace(own, labels=replace(own.labels, axes=own.labels.axes or (Axis(),) * axes))
            for key, own in parts.items()
        }
        return as_channels(with_axes)

    def _one(self, key: str, are_states: bool) -> Labelled:
        file = self.file
        if self.is_record:
            found = file.field(key)
            if file.is_vector(key) and not found.labels.axes:
                return Labelled(found.values.reshape(1, -1))
        else:
            found = file.labelled(key, len(file.shape(key)) - 1 if self.options.runs_last else 0)
        if on_disk(found.values):
            found = replace(found, values=file.in_memory(key))
        if any(is_named_like_time(axis.name) for axis in found.labels.axes):
            return with_time_first(found)
        if self._is_one_state(found) and are_states:
            return Labelled(found.values[:, None], _with_a_time(found.labels), found.ids)
        axis = self._time_axis(key, found.values.shape, are_states)
        return found if axis == 1 else Labelled(np.moveaxis(found.values, axis, 1), ids=found.ids)

    def _is_one_state(self, found: Labelled) -> bool:
        """Of each run, as the input for a model."""
        schema = self.options.schema
        if not schema or self.is_record:
            return False
        channels = 1 if len(as_list(self.options.outputs)) > 1 else 0
        return bool(found.values.shape[1:] == schema.output_shape[1 : -channels or None])

    def _time_axis(self, key: str, shape: tuple[int, ...], are_states: bool) -> int:
        """Where nothing names it. `shape` has an axis of runs, even for a record."""
        given: Any = self.options.time_axis
        if given is not None and (are_states or len(shape) > 2):
            if not (1 <= given + self.is_record < len(shape) or -len(shape) < given < 0):
                raise DataError(
                    f"time_axis is {given}, but {key} has the shape {self.file.shape(key)}."
                )
            return int(given + (self.is_record and given >= 0))
        fitting = [axis for axis, size in enumerate(shape) if axis and size == self.times]
        if len(fitting) == 1 or (fitting and not are_states):
            return fitting[0]
        if fitting or (are_states and len(shape) > 3 and shape[1] == shape[2] != shape[-1] > 8):
            raise DataError(
                f"{key} has the shape {self.file.shape(key)}, so either of two axes may be time. "
                f"Say which it is with time_axis= or --time-axis: -1 or {1 - self.is_record}."
            )
        return 1


def _with_a_time(labels: Labels) -> Labels:
    return replace(labels, axes=(Axis("time"), *labels.axes)) if labels.axes else labels
