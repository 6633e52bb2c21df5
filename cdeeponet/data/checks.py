"""Whether the parts of some functions fit together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, first_index
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query
from cdeeponet.data.stored import (
    Values,
    as_values,
    blocks_of,
    derived,
)
from cdeeponet.errors import DataError


def check_outputs(outputs: Values, query: Query) -> None:
    if outputs.shape[:1] != (len(query),):
        raise DataError(
            f"inputs has {len(query)} functions, but outputs has shape {outputs.shape}. "
            "The first axis of both counts functions."
        )
    grid, given = query.domain.shape, outputs.shape[1:]
    if grid in (given, given[:-1]):
        return
    hint = (
        "Axis 1 seems to hold the channels: move it last, with numpy.moveaxis(outputs, 1, -1)."
        if given[1:] == grid
        else f"Expected {(len(query), *grid)}, with at most one more axis for channels."
    )
    raise DataError(f"outputs has shape {outputs.shape}, but coords has {grid} points. {hint}")


def as_mask(values: Any, shape: tuple[int, ...], domain: Domain) -> Values:
    given = as_values(values, "mask")
    if given.shape not in (shape, (shape[0], *domain.shape)):
        raise DataError(f"mask has shape {given.shape}, but outputs has shape {shape}.")

    def flags(part: Array) -> Array:
        if part.dtype != bool and not np.isin(part, (0, 1)).all():
            raise DataError("mask must hold True and False, or 1 and 0.")
        part = part.astype(bool, copy=False)[(..., *[None] * (len(shape) - part.ndim))]
        return np.broadcast_to(part, (len(part), *shape[1:]))

    mask = derived(flags, [given])
    for rows in blocks_of(mask):
        if (empty := ~mask[rows].any(axis=tuple(range(1, len(shape))))).any():
            raise DataError(
                f"mask leaves function {rows.start + first_index(empty)[0]} with no observed value."
            )
    return mask


def as_sensors(sensors: Any, query: Query) -> Any:
    if sensors is None:
        return None
    named = sensors if isinstance(sensors, Mapping) else {"inputs": sensors}
    for name, coords in named.items():
        if name not in query.shapes:
            raise DataError(f"sensors must be a dict with keys among {list(query.shapes)}.")
        grid, shape = Domain.of(coords).shape, query.shapes[name]
        if grid not in (shape, shape[:-1]):
            raise DataError(f"sensors has {grid} points, but {name} has {shape} per function.")
    return sensors
