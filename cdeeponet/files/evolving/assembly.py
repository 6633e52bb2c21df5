"""From a file to trajectories, or to the inputs of a forecast."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import DRIVING, STATE
from cdeeponet.data.histories import at_times, time_of
from cdeeponet.data.schema import Schema
from cdeeponet.data.timing import are_same_times, shared_times, times_of
from cdeeponet.data.trajectories import given_states, trajectories
from cdeeponet.errors import DataError, SettingsError
from cdeeponet.files import notes
from cdeeponet.files.evolving.arrays import in_arrays
from cdeeponet.files.evolving.found import Found
from cdeeponet.files.formats import holds_tables
from cdeeponet.files.meshes.choice import holds_meshes
from cdeeponet.files.options import Options

_NOT_FOR_TRAJECTORIES = ("cells", "times", "mask", "channel_axis", "low_fidelity")


def assemble(options: Options) -> OperatorData:
    options = _as_remembered(options)
    found, past = _found(options), options.past or 1
    try:
        data = trajectories(
            found.states,
            found.times,
            found.coords,
            parameters=found.parameters or None,
            driving=found.driving,
            past=past,
            window=options.window,
            equal_inputs=options.equal_inputs,
            **found.labels,
        )
    except DataError as error:
        raise DataError(f"{found.source}: {error}") from None
    assert data.evolution is not None
    data.evolution = replace(data.evolution, keys=found.keys)
    reading = {"time_axis": options.time_axis, "runs_last": options.runs_last}
    data.names = replace(
        data.names,
        outputs=",".join(found.keys["outputs"]),
        reading=reading,
        groups=options.groups,
        clusters=options.clusters,
        weights=options.weights,
    )
    if len(axes := found.keys.get("coords", ())) == data.domain.dimension - 1 > 0:
        data.names = replace(data.names, coords=(data.names.coords[0], *axes))
    if schema := options.schema:
        data = _at_the_models_points(data, found, schema).aligned_to(schema)
    data.notes = notes.of_schema(Schema.of(data))
    if found.unused:
        data.notes["Not used"] = ", ".join(found.unused)
    return data


def read_query(options: Options) -> tuple[Any, Any, dict[str, Any]]:
    """Runs are forecast from their first states, and a record from its last."""
    schema, options = options.schema, _as_remembered(options)
    assert schema and schema.evolution and schema.grid
    found, past, length = _found(options), schema.evolution.past, schema.grid.shape[0]
    states, start = found.states, 0
    if options.window:
        known = ~np.isnan(states.values[0].reshape(states.values.shape[1], -1)).all(axis=1)
        start = max(0, len(known) - int(known[::-1].argmax()) - past)
    if states.values.shape[1] < past:
        raise DataError(f"{found.source} has fewer than the {past} states that the model takes.")
    _require_the_models_times(found, schema, start)
    _require_the_models_space(found, schema.grid)
    inputs = {STATE: given_states(at_times(states, slice(start, None)), past)} | found.parameters
    if found.driving is not None:
        if (given := found.driving.values.shape[1] - start - past) < length:
            raise DataError(
                f"The model forecasts {length} states, but the driving signal in {found.source} "
                f"has {max(given, 0)} values after the given ones. Add the rest, with no states."
            )
        inputs[DRIVING] = at_times(found.driving, slice(start, start + past + length))
    return inputs if len(inputs) > 1 else inputs[STATE], None, found.labels


def _require_the_models_times(found: Found, schema: Schema, start: int) -> None:
    """For the states from this one on. Those of a record count from the last that is given."""
    assert schema.evolution and schema.grid
    clock, evolution = found.times or time_of(found.states), schema.evolution
    if clock is None or np.asarray(clock.ticks).shape[-1] != found.states.values.shape[1]:
        return
    past = evolution.past
    ours = np.r_[evolution.start, times_of(schema.grid)]
    theirs = shared_times(clock.ticks, found.states.values.shape[1])[start:]
    if evolution.window:
        theirs = theirs - theirs[past - 1]
    if evolution.step:
        ours = np.r_[evolution.start + evolution.step * np.arange(1 - past, 0), ours]
    else:
        theirs = theirs[past - 1 :]
    if not are_same_times(theirs, ours):
        shown = (", ".join(f"{time:.6g}" for time in own[: past + 3]) for own in (theirs, ours))
        raise DataError(
            "The times in {} are not the model's: {}, … against {}, … Look for a missing row or "
            "another step. If they only start later, and the system does not depend on the clock, "
            "shift them.".format(found.source, *shown)
        )


def _require_the_models_space(found: Found, grid: Domain) -> None:
    """States without labels go by position, so any coordinates beside them must be the model's."""
    if found.coords is None or found.states.labels.axes or len(grid.shape) < 2:
        return
    assert isinstance(grid.coords, tuple)
    ours = Domain.of(grid.coords[1:] if len(grid.coords) > 2 else grid.coords[1])
    theirs = Domain.of(found.coords)
    if Domain.of(None, ours.shape).same_grid(ours) and theirs.axes:  # it may have had none
        theirs = Domain.of(tuple((own - own.min()) / np.ptp(own) for own in theirs.axes))
    if not ours.same_grid(theirs):
        raise DataError(
            f"The coordinates in {found.source} are not the model's, or have another order. Save "
            "the states on the grid of the training file."
        )


def _as_remembered(options: Options) -> Options:
    """With the settings of the model's own file, where none are given."""
    if options.outputs_path is not None:
        raise SettingsError(
            f"Trajectories come from one file, but {options.outputs_path} is a second. Several "
            "keys are joined with commas, as in --outputs p,q."
        )
    if given := [name for name in _NOT_FOR_TRAJECTORIES if getattr(options, name) is not None]:
        raise SettingsError(f"Trajectories take no {given[0]}.")
    if holds_meshes(options):
        raise SettingsError("Trajectories come from arrays or a table, and not from mesh files.")
    if not (schema := options.schema):
        return options
    if not (evolution := schema.evolution):
        raise SettingsError("This model is not for trajectories.")
    known: dict[str, Any] = {"past": evolution.past, "window": evolution.window}
    known |= {key: schema.names.reading.get(key) for key in ("time_axis", "runs_last")}
    known |= {role: getattr(schema.names, role) for role in ("groups", "clusters")}
    known |= {role: evolution.keys.get(role) for role in ("outputs", "inputs", "driving")}
    if not evolution.keys:  # of a model that was made from arrays, whose inputs have their names
        known["inputs"] = [name for name in schema.shapes if name not in (STATE, DRIVING, "inputs")]
        known["driving"] = DRIVING if DRIVING in schema.shapes else None
    return replace(options, **{k: v for k, v in known.items() if getattr(options, k) in (None, [])})


def _found(options: Options) -> Found:
    if not holds_tables(options.path):
        return in_arrays(options, options.window is not None)
    from cdeeponet.files.evolving.tables import in_table  # pandas is slow to import

    return in_table(options, options.window is not None)


def _at_the_models_points(data: OperatorData, found: Found, schema: Schema) -> OperatorData:
    """Where the file does not say when or where its states are."""
    assert schema.evolution and schema.grid and data.evolution
    ours, theirs, coords = schema.evolution, data.evolution, data.domain.coords
    assert isinstance(coords, tuple) and isinstance(schema.grid.coords, tuple)
    times, *space = coords
    if found.states.labels.axes:
        return data
    if found.times is None and ours.step:
        times = ours.start + ours.step * np.arange(1, len(times) + 1)
        data.evolution = replace(theirs, start=ours.start, step=ours.step)
    if found.coords is None and data.shape[2:] == schema.output_shape[1:]:
        space = list(schema.grid.coords[1:])
    data.query = data.query.at(Domain.of((times, *space)))
    return data
