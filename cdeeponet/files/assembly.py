"""Puts the inputs and the outputs of one file, or of two, together as functions."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.meshes.intake import holds_meshes as on_meshes
from cdeeponet.data.meshes.intake import times_and_space
from cdeeponet.data.names import Names, names_in
from cdeeponet.data.output_alignment import in_order_of
from cdeeponet.data.stored import blocks_of, derived, settled, view
from cdeeponet.errors import DataError, warn
from cdeeponet.files import notes
from cdeeponet.files.evolving import assembly as evolving
from cdeeponet.files.meshes.choice import holds_meshes
from cdeeponet.files.opening import Opened
from cdeeponet.files.options import Options
from cdeeponet.files.pairing import Pairing
from cdeeponet.files.regrouping import is_by_point, regroup
from cdeeponet.files.side import Outputs


def assemble(options: Options) -> OperatorData:
    """With a model's schema among the options, the result is aligned to it."""
    if options.evolves:
        return evolving.assemble(options)
    if holds_meshes(options):
        from cdeeponet.files.meshes import assembly  # pandas is slow to import

        return assembly.assemble(options)
    opened = Opened.of(options)
    source, target, options = opened.source, opened.target, opened.options
    pairing = Pairing.of(source, target)
    opened.compare_tables(pairing.rows)
    outputs = target.outputs()
    for side in opened.sides:
        if (marked := side.marked_as_failed()).any():
            pairing = pairing.without(marked[pairing.of_side(side)])
    try:
        data, pairing, masked = _with_gaps(opened, pairing, outputs)
    except DataError as error:
        raise opened.located(error, outputs.title) from None
    unused = opened.unused()
    data.names = _names(opened, pairing, outputs, data, tuple(unused))
    if schema := options.schema:
        data = data.aligned_to(schema)
        if (
            schema.grid
            and not outputs.located
            and schema.grid.shape in (data.shape[1:], data.shape[1:-1])
        ):
            data.query = data.query.at(schema.grid)
    data.notes = notes.of_reading(data, outputs.located, pairing, unused | opened.passed_over)
    for left_out in pairing.left_out():
        warn(f"Left out {left_out}.")
    if masked:
        warn(f"{masked} values of {data.names.outputs} in {target.name} are missing, and masked.")
    if unasked := {
        name: why
        for name, why in (unused | opened.passed_over).items()
        if why not in ("", "no table")
    }:
        warn(f"Not used: {notes.with_reasons(unasked)}.")
    return data


def _with_gaps(
    opened: Opened, pairing: Pairing, outputs: Outputs
) -> tuple[OperatorData, Pairing, int]:
    """Without the runs that failed, and with a mask on any other missing values, which it counts.

    Most data has neither, and is not searched for them.
    """
    try:
        return _data(opened, pairing, outputs, None), pairing, 0
    except DataError:
        failed, missing = _gaps(outputs)
        failed, missing = failed[pairing.rows.second], missing[pairing.rows.second]
        if not (failed.any() or missing.any()):
            raise
    pairing, masked = pairing.without(failed), int(missing[~failed].sum())
    mask = derived(lambda part: ~np.isnan(part), [outputs.labelled.values]) if masked else None
    return _data(opened, pairing, outputs, mask), pairing, masked


def _gaps(outputs: Outputs) -> tuple[Array, Array]:
    """For each run: whether it has no value or an infinite one, and how many values it lacks."""
    values = outputs.labelled.values
    mask = None if outputs.mask is None else in_order_of(outputs.mask, outputs.labelled.labels)
    failed, missing = np.zeros(len(values), dtype=bool), np.zeros(len(values), dtype=int)
    if values.dtype.kind not in "biuf" or (
        mask is not None and mask.shape != values.shape[: mask.ndim]
    ):
        return failed, missing
    for rows in blocks_of(values):
        part = values[rows].reshape(len(failed[rows]), -1)
        wanted = np.ones(part.shape, dtype=bool)
        if mask is not None:
            flags = mask[rows].reshape(len(part), -1) != 0
            wanted = flags.repeat(part.shape[1] // flags.shape[1], axis=1)
        else:
            missing[rows] = np.isnan(part).sum(axis=1)
        has_value = (wanted & ~np.isnan(part)).any(axis=1)
        failed[rows] = ~has_value | (wanted & np.isinf(part)).any(axis=1)
    return failed, missing


def _data(opened: Opened, pairing: Pairing, outputs: Outputs, mask: Any) -> OperatorData:
    source, target, options = opened.source, opened.target, opened.options
    ours, theirs, ids = pairing.of_side(source), pairing.of_side(target), pairing.ids
    if options.schema:
        inputs = options.schema.aligned_inputs(source.offer(ours))[0]
    else:
        inputs = source.inputs(ours)
    if outputs.mask is not None:
        mask = in_order_of(outputs.mask, outputs.labelled.labels)
    labelled, coords = outputs.labelled, outputs.coords
    if not isinstance(theirs, slice):
        labelled = replace(labelled, values=settled(view(labelled.values, theirs)))
        mask = None if mask is None else view(mask, theirs)
        coords = coords[theirs] if isinstance(coords, np.ndarray) and coords.ndim == 3 else coords
        if on_meshes(times_and_space(coords)[1]):
            coords = Domain.of(coords).take(theirs).coords
    labels = {}
    for role, key in options.labels.items():
        if key is not None:
            side = target if target.has(key) else source
            labels[role] = side.label(key)[pairing.of_side(side)]
    if (marked := source.marked_to_train()[ours] | target.marked_to_train()[theirs]).any():
        labels["trains_only"] = marked
    if is_by_point(coords, labelled.values.shape):
        values = np.where(True if mask is None else mask, labelled.values, np.nan)
        inputs, coords, values, labels = regroup(inputs, coords, values, labels)
        observed = ~np.isnan(values)
        labelled, mask = Labelled(values), None if observed.all() else observed
    elif isinstance(inputs, dict):
        inputs = {key: replace(own, ids=ids) for key, own in inputs.items()}
    else:
        inputs = replace(inputs, ids=ids)
    return OperatorData(
        inputs,
        coords,
        replace(labelled, ids=None),
        mask=mask,
        equal_inputs=options.equal_inputs,
        low_fidelity=options.low_fidelity,
        **labels,
    )


def _names(
    opened: Opened, pairing: Pairing, outputs: Outputs, data: OperatorData, unused: tuple[str, ...]
) -> Names:
    options, source, target = opened.options, opened.source, opened.target
    names = names_in(data.output_labels, outputs.title, len(data.domain.shape))
    return replace(
        names,
        inputs=options.schema.names.inputs if options.schema else source.input_keys,
        coords=outputs.coord_keys or names.coords,
        units=outputs.units | names.units,
        groups=options.groups,
        clusters=options.clusters,
        weights=options.weights,
        mask=options.mask,
        ids=data.names.ids,
        unused=unused,
        finished_only=pairing.some_failed or any(own.lacks_failed_runs() for own in opened.sides),
        reading={
            "channel_axis": options.channel_axis,
            "runs_last": options.runs_last,
            "runs_first": tuple(dict.fromkeys([*source.runs_first, *target.runs_first])),
            "long": opened.is_long,
            "dates": options.for_files.dates,
            "unpack": options.for_files.unpack,
        },
    )
