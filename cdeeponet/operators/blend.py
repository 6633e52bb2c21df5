"""A weighted sum of operators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.data.query import Query
from cdeeponet.errors import DataError
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


@dataclass(eq=False, repr=False)
class Blend(Operator):
    """The weighted sum of some operators' centres, with no spread.

    It has seen every function that any of them has. Their spreads and their disagreement become
    clues for a head that is fitted afterwards.
    """

    parts: list[Operator]
    weights: Array
    """`(parts, C)`, or one number for each part."""

    def __post_init__(self) -> None:
        weights = as_array(self.weights, "weights")
        if weights.shape[:1] != (len(self.parts),) or weights.ndim > 2:
            raise DataError(f"weights has shape {weights.shape}, for {len(self.parts)} parts.")
        self.weights = weights.reshape(len(self.parts), -1)

    @cached_property
    def origin(self) -> Origin:  # type: ignore[override]
        names = ", ".join(part.origin.description for part in self.parts)
        return Origin.of_parts(f"a blend of {names}", [part.origin for part in self.parts])

    @property
    def components(self) -> list[Operator]:
        return [self, *(inner for part in self.parts for inner in part.components)]

    def predict(self, query: Query, clues: bool = False) -> Prediction:
        return self.combine([part.predict(query, clues) for part in self.parts], clues)

    def combine(self, predictions: list[Prediction], clues: bool = True) -> Prediction:
        center = np.einsum("mnpc,mc->npc", [p.center for p in predictions], self.weights)
        if not clues:
            return Prediction(center)
        found = [p.clues for p in predictions if p.clues is not None]
        found += [np.log(sum(p.spreads))[..., None] for p in predictions if p.below is not None]
        if len(predictions) > 1:
            gap = np.abs(predictions[0].center - predictions[1].center)
            overall = np.broadcast_to(gap.mean(axis=1, keepdims=True), gap.shape)
            found.append(np.sqrt(np.stack([gap, overall], axis=-1)))
        return Prediction(center, clues=np.concatenate(found, axis=-1) if found else None)

    def state(self) -> dict[str, Any]:
        return {"kind": "blend", "parts": [p.state() for p in self.parts], "weights": self.weights}
