"""Limits that the truth obeys, to which a band may be clipped."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.intake import is_record
from cdeeponet.data.names import Names
from cdeeponet.errors import SettingsError


def as_bounds(bounds: Any, names: Names, channels: int) -> Array:
    """`(2, channels or 1)`, from `(lowest, highest)` or a dict of such pairs by output.

    Each of the two is None, a number, one number for each channel, or a dict by output.
    """
    try:
        if isinstance(bounds, Mapping):
            ends = [{name: low for name, (low, _) in bounds.items()}]
            ends += [{name: high for name, (_, high) in bounds.items()}]
        else:
            ends = list(bounds)
        pairs = zip(ends, (-np.inf, np.inf), strict=True)
        sides = [_side(end, unbounded, names, channels) for end, unbounded in pairs]
        limits = np.array(np.broadcast_arrays(*sides), dtype=np.float64).reshape(2, -1)
    except SettingsError:
        raise
    except (TypeError, ValueError):
        limits = np.full((2, 1), np.nan)
    if not (limits[0] < limits[1]).all():
        raise SettingsError(f"bounds must be (lowest, highest), in that order; got {bounds!r}.")
    return limits


def _side(end: Any, unbounded: float, names: Names, channels: int) -> Any:
    if not (isinstance(end, Mapping) or is_record(end)):
        return unbounded if end is None else end
    found = np.full(channels, unbounded)
    for name, value in end.items():
        found[names.channel_called(name, channels)] = unbounded if value is None else value
    return found
