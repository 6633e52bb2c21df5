"""A model that exists already, as an operator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, first_index, require_finite
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query, as_inputs
from cdeeponet.data.sketch import Sketch
from cdeeponet.errors import DataError, SettingsError
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


class Wrapped(Operator):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def predict(self, query: Query, clues: bool = False) -> Prediction:
        domain = query.domain
        answer = self.function(query.inputs, domain.coords if domain.shared else domain.points)
        if isinstance(answer, tuple) and len(answer) == 2:
            answer = Prediction(answer[0], answer[1], answer[1])
        elif not isinstance(answer, Prediction):
            answer = Prediction(answer)
        given = as_array(answer.center, "The model's prediction")
        center = _in_layout(given, query, "prediction")
        if answer.below is None and answer.above is None:
            return Prediction(center)
        below, above = (_spread(side, given.shape, query) for side in answer.spreads)
        return Prediction(center, below, above).floored()

    def state(self) -> dict[str, Any]:
        return {"kind": "wrapped"}


def wrap(model: Callable[..., Any], trained_on: Any = None) -> Operator:
    """Use any `model(inputs, coords)` as an operator.

    It gets inputs and coordinates in the form they have in the data. It returns an array shaped
    like the outputs, a pair `(center, spread)`, or a `Prediction(center, below, above)`.

    `trained_on` are its training inputs. With them, calibrating on any of those is refused, and
    unfamiliar inputs are judged against all of the calibration functions and not half.
    """
    if not callable(model):
        raise SettingsError(f"wrap takes a function of (inputs, coords); got {model!r}.")
    operator = Wrapped(model)
    if trained_on is not None:
        query = Query(as_inputs(trained_on), Domain.of(None))
        operator.origin = Origin(seen=np.unique(query.fingerprints), sketch=Sketch.of(query))
    return operator


def _in_layout(array: Array, query: Query, name: str) -> Array:
    require_finite(array, f"The model's {name}")
    n, domain = len(query), query.domain
    channels = max(1, array.size // (n * domain.size))
    accepted = [(n, *domain.shape, channels), (n, domain.size, channels)]
    if _squeezed(array.shape) not in map(_squeezed, accepted):
        raise DataError(
            f"The model's {name} has shape {array.shape}, but {(n, *domain.shape)} was expected, "
            "with any channels on one more axis at the end."
        )
    # A copy, since a model may reuse its output buffer on the next call.
    return array.reshape(n, domain.size, channels).astype(np.float64)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _spread(values: Any, shape: tuple[int, ...], query: Query) -> Array:
    spread = as_array(values, "The model's spread")
    try:
        spread = np.broadcast_to(spread, shape)
    except ValueError:
        raise DataError(
            f"The model's spread has shape {spread.shape}, but its prediction has shape {shape}."
        ) from None
    if (spread < 0).any():
        raise DataError(f"The model's spread is negative at index {first_index(spread < 0)}.")
    return _in_layout(spread, query, "spread")
