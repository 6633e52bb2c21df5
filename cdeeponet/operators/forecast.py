"""An operator on trajectories, which goes on from its own last states to any later time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import DRIVING, STATE, TIME_TOLERANCE, Evolution
from cdeeponet.data.labelled import Labels
from cdeeponet.data.query import SINGLE, Query
from cdeeponet.errors import DataError
from cdeeponet.operators.operator import Operator, checked_prediction
from cdeeponet.operators.prediction import Prediction


class Forecast(Operator):
    """Each further leg starts with the spread that the one before ended with.

    Args:
        leg: Predicts the states at `times` from the given ones.
        evolution: That of its training data.
        times: Those of its training outputs.
    """

    def __init__(self, leg: Operator, evolution: Evolution, times: Array) -> None:
        self.parts, self.evolution, self.times = (leg,), evolution, times
        self.block_size = leg.block_size

    def predict(self, query: Query) -> Prediction:
        return self._predict(query, features=False)

    def predict_with_features(self, query: Query) -> Prediction:
        return self._predict(query, features=True)

    @property
    def natural_score(self) -> str | None:
        return self.parts[0].natural_score

    def _predict(self, query: Query, features: bool) -> Prediction:
        coords = query.domain.coords
        times, *space = coords if isinstance(coords, tuple) and coords else (coords,)
        if not (query.domain.shared and np.ndim(times) == 1):
            raise DataError("Give the coords of trajectories as a tuple: the times, then the rest.")
        steps = self._steps_to(np.asarray(times))
        if np.array_equal(steps, np.arange(len(self.times))) and DRIVING not in query.shapes:
            return checked_prediction(self.parts[0], query, features)
        if (
            DRIVING in query.shapes
            and query.shapes[DRIVING][0] <= self.evolution.past + steps.max()
        ):
            raise DataError(f"The driving signal ends before the time {np.max(times):g}.")
        domain = Domain.of((self.times, *space))
        legs = list(self._legs(query, domain, 1 + steps.max() // len(self.times), features))

        def at_times(*parts: Any) -> Any:
            if parts[0] is None:
                return None
            joined = np.concatenate(parts, axis=1)
            by_time = joined.reshape(len(query), len(legs) * len(self.times), -1)
            return by_time[:, steps].reshape(len(query), -1, *joined.shape[2:])

        return Prediction(*map(at_times, *(vars(leg).values() for leg in legs)))

    def _steps_to(self, times: Array) -> Array:
        """How many states come before each of these times, after the given ones."""
        start, step = self.evolution.start, self.evolution.step
        if step is None:
            steps = np.abs(times[:, None] - self.times).argmin(axis=1)
            gaps = np.abs(times - self.times[steps]) / np.diff(self.times, prepend=start)[steps]
        else:
            steps = np.rint((times - start) / step - 1).astype(int).clip(0)
            gaps = np.abs((times - start) / step - 1 - steps)
        if (off := gaps > 3 * TIME_TOLERANCE).any():
            known = f"every {step:g} after {start:g}" if step else "its own, as they are uneven"
            raise DataError(f"The model has no state at {times[off][0]:g}. Its times are {known}.")
        return np.asarray(steps)

    def _legs(
        self, query: Query, domain: Domain, count: int, features: bool
    ) -> Iterator[Prediction]:
        inputs, past, length = query.named, self.evolution.past, len(self.times)
        key, driving, carried = STATE if STATE in inputs else SINGLE, inputs.get(DRIVING), 0.0
        for number in range(count):
            if driving is not None:
                places = number * length + np.arange(past + length)
                inputs[DRIVING] = driving.take(places, axis=1, mode="clip")
            asked = query.with_values(inputs, domain)
            asked.outputs = Labels()
            leg = checked_prediction(self.parts[0], asked, features)
            if leg.below is not None:
                below, above = (side + carried for side in leg.spreads)
                leg = replace(leg, below=below, above=above)
                carried = ((below + above) / 2)[:, -domain.size // length :].mean(1, keepdims=True)
            yield leg
            given = inputs[key].reshape(len(query), past, -1)
            history = np.concatenate([given, leg.center.reshape(len(query), length, -1)], axis=1)
            inputs[key] = history[:, -past:].reshape(inputs[key].shape)

    def state(self) -> dict[str, Any]:
        return {"evolution": self.evolution.state(), "times": self.times}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        return cls(parts[0], Evolution.restore(state["evolution"]), state["times"])
