"""Telling runs that diverged from the honest tail of an output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import SMALL
from cdeeponet.data.dataset import OperatorData

_PLACEHOLDERS = (-999, -999.25, -999.9, -9999, -9999.9, -99999, 999, 9999, 99999, 1e20, 1e30, -1e30)
"""Numbers that programs write where they have no result."""
_FEWEST_RUNS = 10
_FALSE_ALARMS = 1e-3
"""How often a data set with a power-law tail may have a run that counts as diverged."""
_LEAST_FACTOR, _CERTAIN_FACTOR = 100, 1e6
"""By which a run that diverged exceeds the usual size: at least, and beyond all doubt."""
_RARE = 0.04
"""More runs than this share are a regime of the simulator, unless they are beyond all doubt."""
_ROUNDING = 1e-10
"""Beside runs that vary by no more than this, values of ordinary size have not diverged."""


@dataclass(frozen=True, eq=False)
class Plausible:
    """What each channel of the outputs can be, to judge by some runs. Each array is `(C,)`."""

    middle: Array
    reach: Array
    """No honest value is farther from the middle."""
    usual: Array
    """Nor is a placeholder such as -9999 honest, if it is farther than this."""

    @classmethod
    def of(cls, data: OperatorData) -> "Plausible | None":
        """None for too few runs to tell."""
        if len(data) < _FEWEST_RUNS:
            return None
        most = max(64, SMALL // (data.domain.size * data.channels))
        sample = data.block(slice(None, None, -(-len(data) // most)))
        middle, reach, usual = np.zeros((3, data.channels))
        for channel, (values, observed) in enumerate(
            zip(sample.values.T, sample.observed.T, strict=True)
        ):
            middle[channel] = np.median(values[observed]) if observed.any() else 0.0
            counted = observed & ~_is_placeholder(values)
            sizes = np.abs(values - middle[channel]).max(axis=0, where=counted, initial=0.0)
            reach[channel] = _reach(sizes[sizes > 0], len(data))
            usual[channel] = 3 * sizes[sizes <= reach[channel]].max(initial=0.0)
        return cls(middle, reach, usual)

    def diverged(self, data: OperatorData) -> Array:
        """For each function, whether any of its values is beyond belief."""
        return np.asarray(self.diverged_channels(data).any(axis=1))

    def diverged_channels(self, data: OperatorData) -> Array:
        """The same for each channel, `(N, C)`."""
        return np.concatenate([self._diverged(block) for block in data.blocks()])

    def _diverged(self, block: OperatorData) -> Array:
        values, observed = block.values, block.observed
        widest = max(values.max() - self.middle.min(), self.middle.max() - values.min())
        if widest <= self.usual.min():  # the usual case, and much quicker
            return np.zeros((len(block), block.channels), dtype=bool)
        sizes = np.abs(values - self.middle)
        unusual = observed & (sizes > self.usual)
        beyond = observed & (sizes > self.reach)
        beyond[unusual] |= _is_placeholder(values[unusual])
        return np.asarray(beyond.any(axis=1))

    def state(self) -> dict[str, Any]:
        return {"middle": self.middle, "reach": self.reach, "usual": self.usual}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Plausible":
        return cls(state["middle"], state["reach"], state["usual"])


def _reach(sizes: Array, runs: int) -> float:
    """From each run's largest distance to the middle.

    A power law is fitted to the bulk of them, between the median and the 80% point. The reach is
    what the largest of so many runs from that law would pass only with a small chance.
    """
    if len(sizes) < _FEWEST_RUNS:
        return np.inf
    logs = np.sort(np.log(sizes))
    upper = logs[len(logs) // 2 :]
    gaps = np.flatnonzero(np.diff(upper) > 2 * np.log(_CERTAIN_FACTOR))
    bulk = logs[: len(logs) // 2 + gaps[0] + 1] if len(gaps) else logs
    median, high = np.quantile(bulk, [0.5, 0.8], method="lower")
    exponent = (high - median) / np.log(0.5 / 0.2)
    factor = max(exponent * np.log(0.2 * runs / _FALSE_ALARMS), np.log(_LEAST_FACTOR))
    if (logs > high + factor).sum() > max(3, _RARE * len(logs)):
        factor = max(factor, np.log(_CERTAIN_FACTOR))
    with np.errstate(over="ignore"):
        reach = float(np.exp(high + factor))
    return max(reach, _CERTAIN_FACTOR) if high < np.log(_ROUNDING) else reach


def _is_placeholder(values: Array) -> Array:
    """In single precision or in double."""
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), np.array(_PLACEHOLDERS, dtype=np.float32))
