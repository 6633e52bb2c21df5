"""How a band on trajectories did at each lead time."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.timing import times_of

_USEFUL = 0.5
"""A forecast is useful while its band has less than this share of the width that would be needed
without a model."""


@dataclass(frozen=True)
class LeadTimes:
    """Figures for each time of a forecast. Widths and errors are those of the worst channel."""

    times: list[float]
    coverage: list[float]
    relative_width: list[float]
    """Over that of a normal band around the mean of the test states at that time."""
    relative_error: list[float]
    """The root mean square, over the deviation of the test states at that time."""

    @property
    def useful_until(self) -> float | None:
        """The last time up to which the band is less than half as wide as one without a model."""
        count = int(np.argmax(np.r_[self.relative_width, np.inf] >= _USEFUL))
        return self.times[count - 1] if count else None

    @property
    def verdict(self) -> str:
        if (until := self.useful_until) is None:
            return "At the first time already, the band is over half as wide as without a model."
        reach = "to the end, at" if until == self.times[-1] else "up to"
        return (
            f"The forecast is useful {reach} the time {until:g}: so far, its band is less than "
            "half as wide as without a model."
        )


class LeadTimeTally:
    """Sums over the functions that are added, for each point and channel."""

    def __init__(self, data: OperatorData) -> None:
        self.times = times_of(data.domain)
        self.offset = data.block(slice(1)).values[0, :1]
        self.sums: Any = 0

    def add(self, y: Array, observed: Array, center: Array, inside: Array, widths: Array) -> None:
        y, center = y - self.offset, center - self.offset
        with np.errstate(over="ignore"):
            terms = observed, inside, widths, np.square(center - y), y, np.square(y)
        self.sums = self.sums + np.stack([own.sum(axis=0, where=observed) for own in terms])

    def figures(self, alpha: float) -> LeadTimes | None:
        """None for a single function, which shows no variation to compare with."""
        by_time = self.sums.reshape(len(self.sums), len(self.times), -1, self.sums.shape[-1])
        several = by_time[0].min(axis=(1, 2)) > 1
        if not several.any():
            return None
        counts, *sums = by_time[:, several]
        inside, widths, errors, means, squares = (own / counts for own in sums)
        variances = ((squares - means**2) * counts / (counts - 1)).mean(axis=1)
        varies = variances > 1e-12 * squares.mean(axis=1)
        deviations = np.sqrt(np.where(varies, variances, np.inf))
        with np.errstate(invalid="ignore"):
            widths = widths.mean(axis=1) / (-2 * NormalDist().inv_cdf(alpha / 2) * deviations)
        return LeadTimes(
            self.times[several].tolist(),
            inside.mean(axis=(1, 2)).tolist(),
            np.nan_to_num(widths, nan=np.inf, posinf=np.inf).max(axis=1).tolist(),
            (np.sqrt(errors.mean(axis=1)) / deviations).max(axis=1).tolist(),
        )
