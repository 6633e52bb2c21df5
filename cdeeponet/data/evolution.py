"""How the inputs and outputs of trajectories are states of one system at successive times."""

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
_VALUES_HASHED, _VALUES_IN_A_STRETCH = 64, 12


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


def stretch_fingerprints(states: Array) -> Array:
    """From `(N, times, values)` states: a hash of each short stretch of consecutive ones.

    By these a run is known again, wherever it was cut. A stretch that says too little, because
    the system rests or its states are missing, gets 0.
    """
    some = states[:, :, :: -(-states.shape[2] // _VALUES_HASHED)]
    length = -(-_VALUES_IN_A_STRETCH // some.shape[2])
    if some.shape[1] <= length:
        return np.zeros((len(states), 0), dtype=np.uint64)
    factors = fixed_rng("stretches").integers(2**63, size=some.shape[2] + length, dtype="u8") | 1
    with np.errstate(over="ignore"):
        bits = (some.astype(np.float32) + np.float32(0)).view(np.uint32)
    each = bits @ factors[length:]
    each ^= each >> 29
    stretches = np.lib.stride_tricks.sliding_window_view(each, length + 1, axis=1)
    moves = (np.diff(stretches) != 0).all(axis=2) & (stretches != 0).all(axis=2)
    return np.asarray(stretches[..., 1:] @ factors[:length] * moves)
