"""An operator on trajectories, which goes on from its own last states to any later time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import DRIVING, STATE, TIME_TOLERANCE, Evolution
from cdeeponet.data.labelled import Labels
from cdeeponet.data.query import SINGLE, Query
from cdeeponet.data.tensors import library_of
from cdeeponet.errors import DataError
from cdeeponet.operators.operator import Operator, Tensors, checked_prediction
from cdeeponet.operators.prediction import Prediction

Leg = Callable[[Tensors, Domain], Prediction]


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

    def on_tensors(self, inputs: Tensors, domain: Domain, features: bool = False) -> Prediction:
        return self._forecast(inputs, domain, partial(self.parts[0].on_tensors, features=features))

    def _predict(self, query: Query, features: bool) -> Prediction:
        def leg(inputs: Tensors, domain: Domain) -> Prediction:
            if domain is query.domain:
                return checked_prediction(self.parts[0], query, features)
            asked = query.with_values(inputs, domain)
            asked.outputs = Labels()
            return checked_prediction(self.parts[0], asked, features)

        return self._forecast(query.named, query.domain, leg)

    def _forecast(self, inputs: Tensors, asked: Domain, leg: Leg) -> Prediction:
        coords = asked.coords
        times, *space = coords if isinstance(coords, tuple) and coords else (coords,)
        if not (asked.shared and np.ndim(times) == 1):
            raise DataError("Give the coords of trajectories as a tuple: the times, then the rest.")
        steps = self._steps_to(np.asarray(times))
        if np.array_equal(steps, np.arange(len(self.times))) and DRIVING not in inputs:
            return leg(inputs, asked)
        if DRIVING in inputs and inputs[DRIVING].shape[1] <= self.evolution.past + steps.max():
            raise DataError(f"The driving signal ends before the time {np.max(times):g}.")
        domain = Domain.of((self.times, *space))
        legs = list(self._legs(dict(inputs), domain, 1 + steps.max() // len(self.times), leg))

        def at_times(*parts: Any) -> Any:
            if parts[0] is None:
                return None
            joined = library_of(parts[0]).concatenate(parts, axis=1)
            by_time = joined.reshape(len(joined), len(legs) * len(self.times), -1)
            return by_time[:, steps].reshape(len(joined), -1, *joined.shape[2:])

        return Prediction(*map(at_times, *(vars(own).values() for own in legs)))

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

    def _legs(self, inputs: Tensors, domain: Domain, count: int, leg: Leg) -> Iterator[Prediction]:
        past, length = self.evolution.past, len(self.times)
        key, driving, carried = STATE if STATE in inputs else SINGLE, inputs.get(DRIVING), 0.0
        functions, library = len(inputs[key]), library_of(inputs[key])
        for number in range(count):
            if driving is not None:
                places = number * length + np.arange(past + length)
                inputs[DRIVING] = driving[:, places.clip(max=driving.shape[1] - 1)]
            found = leg(inputs, domain)
            if found.below is not None:
                below, above = (side + carried for side in found.spreads)
                found = replace(found, below=below, above=above)
                carried = ((below + above) / 2)[:, -domain.size // length :].mean(1, keepdims=True)
            yield found
            states = (
                inputs[key].reshape(functions, past, -1),
                found.center.reshape(functions, length, -1),
            )
            inputs[key] = library.concatenate(states, axis=1)[:, -past:].reshape(inputs[key].shape)

    def state(self) -> dict[str, Any]:
        return {"evolution": self.evolution.state(), "times": self.times}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        return cls(parts[0], Evolution.restore(state["evolution"]), state["times"])
