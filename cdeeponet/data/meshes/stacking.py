"""Several fields that were saved along one axis: one after another, or node by node."""

import numpy as np

from cdeeponet.data.arrays import Array, evenly_spaced
from cdeeponet.data.stored import Values, derived
from cdeeponet.errors import DataError

MOST_FIELDS = 16
_CLEARLY_SMOOTHER = 2
_POINTS, _ROWS = 2000, 20


def is_stacked(length: int, points: int) -> bool:
    """Whether an axis of this length can hold several fields at so many points."""
    return length % points == 0 and 1 < length // points <= MOST_FIELDS


def unstacked(values: Values, points: Array) -> Values:
    """With the fields of the last axis as channels. Only the right reading gives neighbouring
    points like values. Raises `DataError` if neither clearly does."""
    from scipy.spatial import KDTree  # slow to import

    def in_blocks(part: Array) -> Array:
        return np.moveaxis(part.reshape(*part.shape[:-1], -1, len(points)), -1, -2)

    def by_point(part: Array) -> Array:
        return part.reshape(*part.shape[:-1], len(points), -1)

    some = evenly_spaced(len(points), _POINTS)
    neighbours = KDTree(points).query(points[some], 2)[1][:, 1]
    sample = np.asarray(values[evenly_spaced(len(values), _ROWS)], np.float64)
    blocks, points_first = (
        np.nanmean(np.abs(fields[..., some, :] - fields[..., neighbours, :]))
        for fields in (in_blocks(sample), by_point(sample))
    )
    if _CLEARLY_SMOOTHER * blocks < points_first:
        return derived(in_blocks, [values])
    if _CLEARLY_SMOOTHER * points_first < blocks:
        return derived(by_point, [values])
    raise DataError(
        f"The outputs have {values.shape[-1]} values for {len(points)} points, but it is not clear "
        "whether their fields are stored one after another or point by point. Give each field "
        "as a channel, on one more axis at the end."
    )
