"""Predictions that were made elsewhere, in the place of a model."""

from dataclasses import dataclass
from typing import Any, Self

from cdeeponet.data.blocks import SMALL
from cdeeponet.data.query import Query
from cdeeponet.errors import DataError
from cdeeponet.operators.answers import as_prediction
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


@dataclass(eq=False, repr=False)
class Given(Operator):
    """An operator whose inputs are the predictions themselves.

    They are one array, or a dict with a centre and a spread, or with a lower and an upper
    quantile and optionally a centre. The fields say what the dict calls each.
    """

    center: str = "center"
    spread: str = "spread"
    lower: str = "lower"
    upper: str = "upper"

    own_origin = Origin("given predictions")
    block_size = SMALL

    def predict(self, query: Query) -> Prediction:
        arrays: dict[str, Any] = query.named
        if (meshes := query.domain.meshes) and meshes[0].fields:
            arrays = {name: [mesh.fields[name] for mesh in meshes] for name in meshes[0].fields}
        if len(arrays) == 1:
            return as_prediction(next(iter(arrays.values())), query, quantiles=False)
        spread, pair = [self.center, self.spread], [self.lower, self.upper]
        for keys in (spread, pair, [self.lower, self.center, self.upper]):
            if set(keys) == set(arrays):
                return as_prediction(tuple(map(arrays.get, keys)), query, keys is not spread)
        raise DataError(f"Predictions must have the keys {spread} or {pair}; got {list(arrays)}.")

    def state(self) -> dict[str, Any]:
        return {
            "center": self.center,
            "spread": self.spread,
            "lower": self.lower,
            "upper": self.upper,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        return cls(state["center"], state["spread"], state["lower"], state["upper"])


def takes_predictions(operator: Operator) -> bool:
    """Whether its inputs are predictions that were made elsewhere."""
    return any(isinstance(part, Given) for part in operator.components)
