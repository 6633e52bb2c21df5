"""`trajectories`: from runs that evolve in time to `OperatorData`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, first_index, whole_number
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.evolution import DRIVING, STATE, Evolution
from cdeeponet.data.histories import at_times, histories_from, time_of
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.names import coords_in
from cdeeponet.data.timing import (
    are_same_times,
    even_step,
    shared_times,
    steps_of_record,
    time_axis_of,
)
from cdeeponet.data.windows import in_windows
from cdeeponet.errors import DataError

_MOST_CHANNELS = 8


def trajectories(
    states: Any,
    times: Any = None,
    coords: Any = None,
    *,
    parameters: Any = None,
    driving: Any = None,
    past: int = 1,
    window: int | None = None,
    **labels: Any,
) -> OperatorData:
    """Runs that evolve in time: the first state is the input, and the later ones are the output.

    The `inputs` of the result are those first states. With parameters or a driving signal, they
    are a dict of "state", "driving" and the parameters.

    Args:
        states: `(N, times, ...)`, or a list of runs of any lengths. NaN may follow a run's end.
        times: Those of the states, the same for every run; by default those that they are
            labelled with, or 0, 1, 2 and so on. Dates become days.
        coords: Where a state's values are, as for `OperatorData`; `()` for a plain vector. By
            default a last axis of up to 8 holds channels, and any others are a regular grid.
        parameters: What stays fixed during a run: an array, a data frame or a dict of those.
        driving: A signal that is known in advance, with a value or a field for each state.
        past: How many of the first states are given, for a system that one does not describe.
        window: For one long record, without an axis of runs: it is cut into consecutive
            forecasts of so many states, which `split` keeps in time order.
        labels: `groups`, `clusters`, `weights` or `equal_inputs`, as for `OperatorData`.
    """
    past, is_record = whole_number(past, "past"), window is not None
    runs = histories_from(states, "states", is_record)
    signal = None if driving is None else histories_from(driving, "driving", is_record)
    clock = _clock(times, runs, signal)
    _require_same_rows(states, driving)
    times = shared_times(clock.ticks, runs.values.shape[1])
    step = even_step(times)
    if window is not None:
        if parameters is not None:
            raise DataError("One record takes no parameters. Give what changes as driving.")
        window, (steps, step) = whole_number(window, "window"), steps_of_record(times)
        runs, signal = in_windows(runs, signal, steps, past, window)
        times = step * np.arange(1 - past, window + 1)
    observed = _observed(runs.values, past)
    inputs = {STATE: given_states(runs, past)} | _parameters(parameters)
    if signal is not None:
        inputs[DRIVING] = _held_after_the_end(signal, observed)
    outputs = at_times(runs, slice(past, None), times)
    mask = None
    if not observed.all():
        flags = observed[:, past:].reshape(len(observed), -1, *[1] * (outputs.values.ndim - 2))
        mask = np.broadcast_to(flags, outputs.values.shape)
    if unknown := labels.keys() - {"groups", "clusters", "weights", "equal_inputs"}:
        raise DataError(f"trajectories takes no {min(unknown)}=.")
    data = OperatorData(
        inputs if len(inputs) > 1 else inputs[STATE],
        (times[past:], *_space(coords, runs)),
        outputs,
        mask=mask,
        **labels,
    )
    data.evolution = Evolution(past, float(times[past - 1]), step, window)
    if not data.names.coords:
        axes = [f"coordinate {n}" for n in range(1, data.domain.dimension)]
        data.names = replace(data.names, coords=("time", *axes))
    if clock.units:
        data.names = replace(
            data.names, units=data.names.units | {data.names.coords[0]: clock.units}
        )
    return data


def _clock(times: Any, runs: Labelled, signal: Labelled | None) -> Axis:
    """The times that are given, or else those that the states carry. A signal must go with them."""
    ours, theirs = time_of(runs), signal and time_of(signal)
    if signal is not None and signal.values.shape[:2] != runs.values.shape[:2]:
        raise DataError(
            f"driving needs a value for each state: it has {signal.values.shape[1]} times in "
            f"{len(signal.values)} runs, and states has {runs.values.shape[1]} in "
            f"{len(runs.values)}."
        )
    differ = ours and theirs and not are_same_times(theirs.ticks, ours.ticks)
    if differ or (ours and theirs and ours.since != theirs.since):
        raise DataError("driving is labelled with other times than the states. Align them first.")
    if times is not None:
        return times if isinstance(times, Axis) else time_axis_of(times)
    return ours or Axis("time", np.arange(runs.values.shape[1]))


def _require_same_rows(states: Any, driving: Any) -> None:
    """For two series or frames whose rows are numbered."""
    labels: Any = [getattr(own, "index", None) for own in (states, driving)]
    are_numbered = all(hasattr(own, "dtype") and own.dtype.kind in "iu" for own in labels)
    if are_numbered and not np.array_equal(*labels):
        raise DataError(
            "driving has other row labels than the states. Align them first, or pass arrays to "
            "pair the rows as they stand."
        )


def _observed(states: Array, past: int) -> Array:
    """`(N, times)`: true up to the end of each run."""
    flat = states.reshape(*states.shape[:2], -1)
    observed = np.asarray(np.isfinite(flat).all(axis=2))
    ended = np.logical_or.accumulate(~observed, axis=1)
    if (broken := ended & ~np.isnan(flat).all(axis=2) if ended.any() else ended).any():
        run = first_index(broken)[0]
        raise DataError(
            f"Run {run} has a missing or infinite value in state {ended[run].argmax()}, and goes "
            "on. Leave it out, or fill the gap. Only whole states of NaN may follow a run's end."
        )
    if (short := observed.sum(axis=1) <= past).any():
        run = first_index(short)[0]
        raise DataError(
            f"Run {run} has {observed[run].sum()} states, which leaves none to forecast after the "
            f"{past} given. The shape of states is (runs, times, ...); one record needs window=."
        )
    return observed


def given_states(runs: Labelled, past: int) -> Labelled:
    """The first ones of each run, without an axis of times if there is only one."""
    if past > 1:
        return at_times(runs, slice(past))
    return replace(
        runs, values=runs.values[:, 0], labels=replace(runs.labels, axes=runs.labels.axes[1:])
    )


def _held_after_the_end(signal: Labelled, observed: Array) -> Labelled:
    """An input has no gaps, so after a run's end its signal keeps its last value."""
    if not observed.all():
        last = np.minimum(np.arange(observed.shape[1]), observed.sum(axis=1, keepdims=True) - 1)
        signal = replace(signal, values=signal.values[np.arange(len(last))[:, None], last])
    return at_times(signal, slice(None))


def _parameters(parameters: Any) -> dict[str, Any]:
    if not isinstance(parameters, Mapping):
        return {} if parameters is None else {"parameters": parameters}
    if taken := {STATE, DRIVING} & {*parameters}:
        raise DataError(f"A parameter cannot be called {min(taken)!r}. Rename it.")
    return dict(parameters)


def _space(coords: Any, runs: Labelled) -> tuple[Any, ...]:
    """What follows the times in the `coords` of the outputs."""
    shape, axes = runs.values.shape[2:], runs.labels.axes[1:]
    if coords is None and axes:
        coords = coords_in(Labels(axes), shape)
    if coords is None:
        grid = shape[:-1] if shape and shape[-1] <= _MOST_CHANNELS else shape
        return tuple(np.linspace(0, 1, size) for size in grid)
    if isinstance(coords, list) and coords and isinstance(coords[0], Mesh):
        raise DataError("Trajectories need one mesh that all runs share.")
    return coords if isinstance(coords, tuple) else (coords,)
