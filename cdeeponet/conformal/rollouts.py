"""Telling where a rollout has diverged, so that it gets no finite band."""

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.tensors import is_tensor, library_of, like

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
    library, (low, high) = library_of(center), like(center, limits)
    if not is_tensor(center) and low.max() <= center.min() and center.max() <= high.min():
        return None
    beyond = ((center < low) | (center > high)).reshape(len(center), times, -1)
    since = (beyond.sum(axis=2).cumsum(axis=1) > 0)[..., None]
    since = library.broadcast_to(since, (len(center), times, center.shape[1] // times))
    return since.reshape(len(center), -1, 1) if is_tensor(since) or since.any() else None
