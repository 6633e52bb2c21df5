"""From arrays with a row for each point, as DeepXDE keeps them, to a row for each function."""

from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.intake import LabelledInputs, inputs_from
from cdeeponet.data.pivot import Pivot
from cdeeponet.data.query import Query
from cdeeponet.data.splitting import number_by_appearance
from cdeeponet.errors import DataError


def is_by_point(coords: Any, shape: tuple[int, ...]) -> bool:
    """Whether outputs of this shape have a row for each of these points."""
    has_rows = isinstance(coords, np.ndarray) and coords.ndim < 3
    return has_rows and len(coords) == shape[0] and len(coords) not in shape[1:]


def regroup(
    inputs: LabelledInputs, points: Array, outputs: Array, labels: dict[str, Any]
) -> tuple[LabelledInputs, Array, Array, dict[str, Any]]:
    """The same four with a row for each function: rows with equal inputs are one function.

    Functions with fewer points are padded with NaN. If all have the same, those are shared.
    """
    query = Query.of(inputs_from(inputs), Domain.of(None))
    if not len(query) == len(points) == len(outputs):
        raise DataError(f"There are {len(query)} rows of inputs, but {len(outputs)} of outputs.")
    owners = number_by_appearance(query.fingerprints)
    pivot = Pivot.at_own_points(owners, points.reshape(len(points), -1))
    coords = pivot.coords[0] if (pivot.coords == pivot.coords[0]).all() else pivot.coords
    values = pivot(outputs.reshape(len(outputs), -1))
    labels = {role: np.ravel(own)[pivot.first_rows] for role, own in labels.items()}
    values = values[..., 0] if values.shape[2] == 1 else values
    return query.take(pivot.first_rows).loaded().labelled, coords, values, labels
