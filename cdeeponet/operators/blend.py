"""A weighted sum of operators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


@dataclass(eq=False, repr=False)
class Blend(Operator):
    """Only the centres are summed. The parts' spreads and their disagreement become clues."""

    parts: list[Operator]
    weights: Array
    """`(parts, C)`, or `(parts, 1)` for all channels."""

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
