"""How the inputs and outputs of trajectories are states of one system at successive times."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.splitting import fixed_rng
from cdeeponet.errors import DataError

STATE = "state"
"""The name of the input that holds the given states, where there are several inputs."""
DRIVING = "driving"
"""The name of the input that holds a driving signal."""
TIME_TOLERANCE = 1e-2
"""As a share of a step. Times in files are often rounded."""
_TIME_NAMES = ("t", "time", "times", "step", "timestep")
_VALUES_HASHED, _VALUES_IN_A_STRETCH, _NEARLY_ALL = 64, 6, 0.99


def is_named_like_time(name: str) -> bool:
    """By its first word. A capital T is more often a temperature."""
    first = re.split(r"[\s(\[]", name.strip())[0]
    return first != "T" and first.lower() in _TIME_NAMES


@dataclass(frozen=True)
class Evolution:
    """What `trajectories` records. The first axis of the outputs is time."""

    past: int
    """How many states are given."""
    start: float
    """The time of the last of those."""
    step: float | None
    """Between two states; None if the times are uneven."""
    window: int | None = None
    """If they were cut from one record: how many states each forecasts."""
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """What the states, the driving signal and the parameters were called in their file."""

    def require_like(self, other: "Evolution | None") -> None:
        """Raises `DataError` unless later trajectories start and step as these do."""
        if other is None:
            raise DataError("This model is for trajectories. Make the data with cd.trajectories.")
        if other.past != self.past:
            raise DataError(f"The model takes past={self.past} states, not {other.past}.")
        if self.step is None or other.step is None:
            return
        if abs(other.step - self.step) > TIME_TOLERANCE * self.step / 10:
            raise DataError(
                f"These states are {other.step:g} apart in time, but the model's {self.step:g}."
            )
        if abs(other.start - self.start) > TIME_TOLERANCE * self.step:
            raise DataError(
                f"These forecasts start at the time {other.start:.10g}, but the model's at "
                f"{self.start:.10g}. If the system does not depend on the clock, shift their times."
            )

    def state(self) -> dict[str, Any]:
        return {
            "past": self.past,
            "start": self.start,
            "step": self.step,
            "window": self.window,
            "keys": list(self.keys.items()),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Evolution":
        keys = dict(state["keys"])
        return cls(state["past"], state["start"], state["step"], state["window"], keys)


def stretch_fingerprints(states: Array, is_record: bool, halved: bool = False) -> Array:
    """From `(N, times, values)` states: a hash of the short stretch that ends with each one.

    By these a run is known again, wherever it was cut. A stretch that says too little, because
    the system rests or its states are missing, gets 0.

    Args:
        is_record: Whether each run goes on where the one before ends.
        halved: Whether to hash half as many values.
    """
    some = states[:, :, :: -(-states.shape[2] // _VALUES_HASHED)]
    some = some.reshape(1, -1, some.shape[2]) if is_record else some
    length = -(-_VALUES_IN_A_STRETCH // some.shape[2])
    if halved and length == 1:
        some = some[..., ::2]
    length = -(-length // 2) if halved else length
    factors = fixed_rng("stretches").integers(2**63, size=some.shape[2] + length, dtype="u8") | 1
    with np.errstate(over="ignore"):
        bits = (some.astype(np.float32) + np.float32(0)).view(np.uint32)
    each = bits @ factors[length:]
    each ^= each >> 29
    each[:, 1:] *= np.diff(each) != 0
    each = np.pad(each, [(0, 0), (length - 1, 0)])
    stretches = np.lib.stride_tricks.sliding_window_view(each, length, axis=1)
    return np.asarray(stretches @ factors[:length] * stretches.all(axis=2)).reshape(len(states), -1)


def telling_stretches(whole: Array, halved: Array) -> Array:
    """Of these fingerprints, those that another run would not have by chance.

    There are none if even halves often recur, as with a coarse sensor.
    """
    if len(np.unique(halved := halved[halved != 0])) < _NEARLY_ALL * len(halved):
        return whole[:0].ravel()
    found, counts = np.unique(whole[whole != 0], return_counts=True)
    return np.asarray(found[counts == 1])
