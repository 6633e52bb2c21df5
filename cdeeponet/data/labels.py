"""One label or weight for each function."""

from collections.abc import Callable, Container, Mapping
from typing import Any, TypeVar

import numpy as np

from cdeeponet.data.arrays import Array, Rows, as_array, first_index, require_finite
from cdeeponet.errors import DataError, GuaranteeError

T = TypeVar("T")
TRAINS_ONLY = "trains_only"
"""The column of a table that marks the runs which must never calibrate."""
FINISHED_ONLY = "runs that failed were left out"
"""A remark in that column, by which a table that was written without them still tells of them."""


def as_labels(values: Any, n: int, name: str) -> Array | None:
    """Labels as text, so that 1, 1.0 and "1" are one label. A single label serves all."""
    if values is None:
        return None
    labels = np.asarray(values)
    if labels.dtype.kind == "f":
        require_finite(labels, name)
    labels = (
        _each(labels, n, name).astype(str)
        if labels.dtype.kind != "f"
        else np.array([str(label).removesuffix(".0") for label in _each(labels, n, name) + 0.0])
    )
    return np.char.strip(labels)


def as_weights(values: Any, n: int) -> Array | None:
    if values is None:
        return None
    weights = _each(as_array(values, "weights").astype(np.float64), n, "weights")
    require_finite(weights, "weights")
    if (weights < 0).any():
        raise DataError(f"weights is negative at index {first_index(weights < 0)[0]}.")
    return weights


def as_flags(values: Any, n: int, name: str) -> Array:
    """All false without any values."""
    flags = _each(np.asarray(False if values is None else values), n, name)
    if flags.dtype != bool and not (flags.dtype.kind in "iuf" and np.isin(flags, (0, 1)).all()):
        raise DataError(f"{name} must be true or false for each function.")
    return flags.astype(bool, copy=False)


def _each(values: Array, n: int, name: str) -> Array:
    if values.ndim and np.squeeze(values).shape != np.squeeze(np.empty(n)).shape:
        raise DataError(f"{name} has shape {values.shape}, but there are {n} functions.")
    return np.broadcast_to(values.ravel(), n)


def rows_by_group(
    groups: Array | None, calibrated: Container[str | None] | None = None
) -> dict[str | None, Rows]:
    """The rows of each group, or all under None, checked against the calibrated groups."""
    if calibrated is not None:
        if None in calibrated:
            groups = None
        elif groups is None:
            raise GuaranteeError("This model was calibrated for each group: pass groups=.")
    if groups is None:
        return {None: slice(None)}
    order = np.argsort(groups, kind="stable")
    labels, starts = np.unique(groups[order], return_index=True)
    return dict(zip(labels.tolist(), np.split(order, starts)[1:], strict=True))


def state_by_group(parts: Mapping[str | None, Any]) -> list[tuple[str | None, Any]]:
    """Each group with the `state()` of its part. These are pairs, since None is no JSON key."""
    return [(group, part.state()) for group, part in parts.items()]


def restore_by_group(restore: Callable[[Any], T], pairs: Any) -> dict[str | None, T]:
    """The inverse of `state_by_group`."""
    return {group: restore(state) for group, state in pairs}
