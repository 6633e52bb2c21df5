"""From a row for each point to a row for each function."""

from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Inputs, Query, as_inputs
from cdeeponet.data.splitting import number_by_appearance
from cdeeponet.errors import DataError


def regroup(
    inputs: Inputs, points: Array, outputs: Array, labels: dict[str, Any]
) -> tuple[Inputs, Array, Array, dict[str, Any]]:
    """The same four with a row for each function: rows with equal inputs are one function.

    Functions with fewer points are padded with NaN. If all have the same, those are shared.
    """
    query = Query(as_inputs(inputs), Domain.of(None))
    if not len(query) == len(points) == len(outputs):
        raise DataError(f"There are {len(query)} rows of inputs, but {len(outputs)} of outputs.")
    points, owners = points.reshape(len(points), -1), number_by_appearance(query.fingerprints)
    order, counts = np.lexsort([*points.T[::-1], owners]), np.bincount(owners)
    if len(counts) * counts.max() > max(2**24, 100 * len(owners)):
        raise DataError(
            f"One function has {counts.max()} points and the mean is {counts.mean():.1f}, which "
            "is too uneven to pad. Keep fewer points of the largest."
        )
    starts = np.cumsum(counts) - counts
    place = (owners[order], np.arange(len(order)) - np.repeat(starts, counts))
    coords = np.full((len(counts), counts.max(), points.shape[1]), np.nan)
    values = np.full((*coords.shape[:2], outputs[0].size), np.nan)
    coords[place], values[place] = points[order], outputs.reshape(len(order), -1)[order]
    coords = coords[0] if (coords == coords[0]).all() else coords
    first = order[starts]
    labels = {k: None if v is None else np.ravel(v)[first] for k, v in labels.items()}
    values = values[..., 0] if values.shape[2] == 1 else values
    return query.take(first).loaded().inputs, coords, values, labels
