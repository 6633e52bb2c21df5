"""Outputs with their channels on the last axis."""

from dataclasses import replace

import numpy as np

from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.rearrangement import Rearrangement
from cdeeponet.data.stored import derived
from cdeeponet.errors import DataError


def as_channels(parts: dict[str, Labelled]) -> Labelled:
    """Each array as a channel, with its axes in the order of the first one's.

    Vectors become named outputs.
    """
    (first_key, first), arrays = next(iter(parts.items())), []
    for key, own in parts.items():
        moves = Rearrangement.between(Labels(own.labels.axes), Labels(first.labels.axes), key)
        if moves and moves.other_points:
            raise DataError(f"The outputs {first_key} and {key} have different coordinates.")
        arrays.append(moves(own.values) if moves else own.values)
    if len({array.shape for array in arrays}) > 1:
        raise DataError("Several outputs must be single channels of one shape.")
    units = {key: unit for key, own in parts.items() if (unit := own.labels.units.get(""))}
    if (
        first.values.size == max(first.values.shape)
        and first.values.ndim <= 2
        and not first.labels.axes
    ):
        values = np.stack([np.asarray(array).ravel() for array in arrays], axis=-1)
        return Labelled(values, Labels(columns=tuple(parts), units=units), first.ids)
    axes = first.labels.axes or (Axis(),) * (first.values.ndim - 1)
    labels = Labels((*axes, Axis("channel", np.array(list(parts)))), units=units)
    return Labelled(derived(lambda *own: np.stack(own, axis=-1), arrays), labels, first.ids)


def with_axis_last(labelled: Labelled, axis: int) -> Labelled:
    if axis in (0, -1, labelled.values.ndim - 1):
        return labelled
    axes = list(labelled.labels.axes)
    if axes:
        axes.append(axes.pop(axis % labelled.values.ndim - 1))
    values = derived(lambda part: np.moveaxis(part, axis, -1), [labelled.values])
    return Labelled(values, replace(labelled.labels, axes=tuple(axes)), labelled.ids)
