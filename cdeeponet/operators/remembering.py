"""An operator that is asked about the same functions again and again, as in a report."""

import copy

import numpy as np

from cdeeponet.data.query import Query
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction

_MOST_VALUES = 2**22
"""It remembers no further functions once it holds so many."""


def remembering(operator: Operator) -> Operator:
    """A copy that predicts for each function once, while there is room."""
    if isinstance(operator.predict, _Memory):
        return operator
    changed = copy.copy(operator)
    if isinstance(operator, Blend):  # whose parts are asked directly under CV+
        changed.parts = list(map(remembering, operator.parts))
    else:
        object.__setattr__(changed, "predict", _Memory(operator))
    return changed


class _Memory:
    def __init__(self, operator: Operator) -> None:
        self.operator, self.values = operator, 0
        self.blocks: list[tuple[Query, Prediction]] = []

    def __call__(self, query: Query) -> Prediction:
        if (recalled := self._recalled(query)) is not None:
            return recalled
        prediction = self.operator.predict(query)
        if self.values < _MOST_VALUES:
            self.blocks.append((query, prediction))
            self.values += prediction.center.size + len(query) * query.width
        return prediction

    def _recalled(self, query: Query) -> Prediction | None:
        """None unless every one of these functions has been predicted at these points."""
        if self.values >= _MOST_VALUES and len(query) > query.domain.size:
            return None  # many small functions take longer to recognise than to predict
        missing, parts, places = np.arange(len(query)), [], []
        for earlier, prediction in self.blocks:
            _, asked, rows = np.intersect1d(
                query.fingerprints[missing], earlier.fingerprints, return_indices=True
            )
            if len(rows) and _are_equal(query.take(missing[asked]), earlier.take(rows)):
                parts.append(prediction.take(rows))
                places.append(missing[asked])
                missing = np.delete(missing, asked)
            if not len(missing):
                return Prediction.joined(parts).take(np.argsort(np.concatenate(places)))
        return None


def _are_equal(first: Query, second: Query) -> bool:
    """Given equal fingerprints, which hold any meshes but round the inputs."""
    one, other = first.domain, second.domain
    if one.meshes:
        same_points = one.shape == other.shape and bool(np.all(one.times == other.times))
    else:
        same_points = np.array_equal(one.points, other.points)
    return same_points and np.array_equal(first.flat(), second.flat())
