"""Telling where a rollout has diverged, so that it gets no finite band."""

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData

_MARGIN = 2
"""A rollout has diverged once it is so many times the range of all known states outside it."""


def limits_of_states(data: OperatorData) -> Array:
    """`(2, C)`: far below and far above all of these states."""
    low, high = np.full(data.channels, np.inf), np.full(data.channels, -np.inf)
    for block in data.blocks():
        values, observed = block.values, block.observed
        low = np.minimum(low, values.min(axis=(0, 1), where=observed, initial=np.inf))
        high = np.maximum(high, values.max(axis=(0, 1), where=observed, initial=-np.inf))
    margin = _MARGIN * np.where(high > low, high - low, np.inf)
    return np.stack([low - margin, high + margin])


def after_divergence(center: Array, limits: Array, times: int) -> Array | None:
    """`(N, P, 1)`: true from the first state on that passes the limits. None if none does."""
    if limits[0].max() <= center.min() and center.max() <= limits[1].min():
        return None
    beyond = ((center < limits[0]) | (center > limits[1])).reshape(len(center), times, -1)
    since = np.logical_or.accumulate(beyond.any(axis=2), axis=1)
    return since.repeat(center.shape[1] // times, axis=1)[..., None] if since.any() else None
