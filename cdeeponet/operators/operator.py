"""The one thing that calibration needs from a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.operators.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Origin:
    """Where an operator came from."""

    description: str = "a wrapped model"
    seen: Array = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    """Fingerprints of every function that played a part in training."""
    notes: dict[str, str] = field(default_factory=dict)
    """What training has to tell the user, such as a sampler's swap rate."""

    def has_seen(self, query: Query) -> Array:
        if not len(self.seen):
            return np.zeros(len(query), dtype=bool)
        return np.isin(query.fingerprints, self.seen)


class Operator(ABC):
    """A fixed map from input functions to predictions, in the data's own units."""

    origin = Origin()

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
