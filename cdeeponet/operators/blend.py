"""A weighted sum of operators."""

from collections.abc import Sequence
from typing import Any, Self

from cdeeponet.data.arrays import as_array
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query
from cdeeponet.data.tensors import library_of, like
from cdeeponet.errors import DataError
from cdeeponet.operators.operator import Operator, Tensors, checked_prediction
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


class Blend(Operator):
    """The weighted sum of some operators' centres, with no spread.

    It has seen every function that any of them has. Their spreads and their disagreement become
    error features for a head that is fitted afterwards.

    Args:
        parts: The operators.
        weights: One number for each part, or `(parts, C)` for a weight in each channel.
    """

    def __init__(self, parts: Sequence[Operator], weights: Any) -> None:
        weights = as_array(weights, "weights")
        if weights.shape[:1] != (len(parts),) or weights.ndim > 2:
            raise DataError(f"weights has shape {weights.shape}, for {len(parts)} parts.")
        _require_same_order(parts)
        self.parts, self.weights = list(parts), weights.reshape(len(parts), -1)
        names = ", ".join(part.own_origin.description for part in parts)
        self.own_origin = Origin(f"a blend of {names}")

    def predict(self, query: Query) -> Prediction:
        return Prediction(self._center([checked_prediction(part, query) for part in self.parts]))

    def predict_with_features(self, query: Query) -> Prediction:
        return self.combine([checked_prediction(part, query, features=True) for part in self.parts])

    def on_tensors(self, inputs: Tensors, domain: Domain, features: bool = False) -> Prediction:
        found = [part.on_tensors(inputs, domain, features) for part in self.parts]
        return self.combine(found) if features else Prediction(self._center(found))

    def combine(self, predictions: list[Prediction]) -> Prediction:
        """The blend's prediction with error features, from that of each part."""
        library = library_of(predictions[0].center)
        found = [own.error_features for own in predictions if own.error_features is not None]
        for own in predictions:
            if own.below is not None:
                found.append(library.log(own.below + own.above)[..., None])
        if len(predictions) > 1:
            gap = abs(predictions[0].center - predictions[1].center) + 1e-300  # for its gradient
            mean_gap = library.broadcast_to(gap.mean(axis=1, keepdims=True), gap.shape)
            found.append(library.sqrt(library.stack([gap, mean_gap], axis=-1)))
        features = library.concatenate(found, axis=-1) if found else None
        return Prediction(self._center(predictions), error_features=features)

    def _center(self, predictions: list[Prediction]) -> Any:
        weights = like(predictions[0].center, self.weights)
        return sum(own.center * weight for own, weight in zip(predictions, weights, strict=True))

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        return cls(parts, state["weights"])


def _require_same_order(parts: Sequence[Operator]) -> None:
    """Each part gets the same arrays, and so must have been trained on the same columns."""
    schemas = [schema for part in parts if (schema := part.origin.schema)]
    for labels in ([own.inputs for own in schemas], [{"": own.outputs} for own in schemas]):
        described = {
            repr([own.state() for own in each.values()]) for each in labels if any(each.values())
        }
        if len(described) > 1:
            raise DataError(
                "These operators were trained on columns, categories or axes that differ, if only "
                "in their order. Train the others on data.aligned_to(first.origin.schema)."
            )
