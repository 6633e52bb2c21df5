"""The one thing that calibration needs from a model."""

from abc import ABC, abstractmethod
from typing import Any

from cdeeponet.data.query import Query
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


class Operator(ABC):
    """A fixed map from input functions to predictions, in the data's own units."""

    origin = Origin()
    block = 2**18
    """About how many values to ask it for at a time."""

    @property
    def components(self) -> list["Operator"]:
        """Itself, and every operator that it is made of."""
        return [self]

    @property
    def natural_score(self) -> str | None:
        """The name of the score that suits its spread, if it knows."""
        return None

    @abstractmethod
    def predict(self, query: Query, clues: bool = False) -> Prediction:
        """Finite float64 `(N, P, C)` arrays. No function's answer depends on another's."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Arrays and JSON values from which the model file restores it."""

    def __repr__(self) -> str:
        return f"Operator({self.origin.description})"
