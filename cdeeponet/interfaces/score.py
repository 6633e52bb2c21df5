"""How far a value is from a prediction."""

from abc import abstractmethod
from typing import ClassVar

from cdeeponet.data.arrays import Array
from cdeeponet.interfaces.settings import Component
from cdeeponet.operators.prediction import Prediction


class ScoreFunction(Component):
    """A score and its inverse. Both work value by value on float64 `(N, P, C)` arrays.

    The contract: `score(prediction, y) <= q` exactly when `y` is in `interval(prediction, q)`.
    The core takes care of rounding, of infinite thresholds and of ends that cross.
    """

    kind: ClassVar[str] = "score"

    needs_spread: ClassVar[bool] = False
    """Whether it reads `prediction.below` and `prediction.above`."""
    unitless: ClassVar[bool] = False
    """Whether scores of channels in different units can be compared as they are."""

    @abstractmethod
    def score(self, prediction: Prediction, y: Array) -> Array:
        """Larger means further from the prediction."""

    @abstractmethod
    def interval(self, prediction: Prediction, q: Array) -> tuple[Array, Array]:
        """The lowest and the highest value whose score is at most `q`, which broadcasts."""
