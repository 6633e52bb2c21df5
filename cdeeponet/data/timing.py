"""The times of states: reading them, and telling whether they are even."""

from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, first_index, require_finite
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import TIME_TOLERANCE
from cdeeponet.data.labelled import Axis
from cdeeponet.data.meshes.collection import padded
from cdeeponet.errors import DataError

DIFFERENT_TIMES = (
    "The runs have different times. Count each from its start, and interpolate to common ones."
)


def time_axis_of(times: Any) -> Axis:
    """From one vector, or one for each run. Dates become days since the first."""
    if isinstance(times, list) and times and np.ndim(times[0]):
        ticks = [as_array(time_axis_of(own).ticks, "times") for own in times]
        return Axis("time", padded(ticks, max(map(len, ticks))))
    kind = getattr(getattr(times, "dtype", None), "kind", "")
    if kind not in ("M", "m"):
        return Axis("time", as_array(times, "times").astype(np.float64))
    values = np.asarray(times, dtype=f"{kind}8[us]")
    if kind == "m":
        return Axis("time", values / np.timedelta64(1, "D"), "days")
    days = (values - values[..., :1]) / np.timedelta64(1, "D")
    return Axis("time", days, "days", since=str(values.flat[0].astype("M8[s]")))


def times_of(domain: Domain) -> Array:
    """Those of the outputs of trajectories."""
    return domain.points[0, :: domain.size // domain.shape[0], 0]


def are_same_times(first: Any, second: Any) -> bool:
    """As far as both go, up to rounding."""
    count = min(len(first), len(second))
    step = np.nanmin(np.abs(np.diff(second)), initial=np.inf if len(second) > 1 else 0)
    return not (np.abs(first[:count] - second[:count]) > TIME_TOLERANCE * step).any()


def shared_times(times: Any, count: int) -> Array:
    """One increasing vector, from one for all runs or from each run's."""
    found = np.asarray(times, dtype=np.float64)
    if found.ndim == 2 and found.shape[1] == count:
        longest = found[np.isfinite(found).sum(axis=1).argmax()]
        if not all(are_same_times(own, longest) for own in found):
            raise DataError(DIFFERENT_TIMES)
        found = longest
    if found.shape != (count,):
        raise DataError(f"times has shape {found.shape}, but each run has {count} states.")
    require_finite(found, "times")
    if (backwards := np.diff(found) <= 0).any():
        place = first_index(backwards)[0]
        raise DataError(
            f"times must increase, but {found[place + 1]:.10g} follows {found[place]:.10g}."
        )
    return found


def even_step(times: Array) -> float | None:
    """None if they are uneven."""
    step = float(np.ptp(times) / max(1, len(times) - 1))
    even = times[0] + step * np.arange(len(times))
    return step if np.abs(times - even).max() <= TIME_TOLERANCE * step else None


def steps_of_record(times: Array) -> tuple[Array, float]:
    """How many steps after the first each time is, and the step. Some may be missing."""
    gaps = np.diff(times)
    usual = float(np.median(gaps[gaps < 1.5 * gaps.min()])) if len(gaps) else 1.0
    counts = np.rint(gaps / usual)
    if (odd := np.abs(gaps / usual - counts) > 2 * TIME_TOLERANCE * counts).any():
        place = first_index(odd)[0]
        raise DataError(
            f"One record needs evenly spaced times, but most are {usual:.6g} apart, and "
            f"{times[place + 1]:.10g} follows {times[place]:.10g}. Interpolate to even times, or "
            "number the states in their place."
        )
    steps = np.r_[0, counts.cumsum()].astype(int)
    return steps, float(np.ptp(times) / steps[-1]) if len(gaps) else usual
