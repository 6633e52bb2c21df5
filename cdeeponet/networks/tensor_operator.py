"""The base of operators that compute on standardised tensors."""

import copy
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cdeeponet.data.arrays import Array, require_finite
from cdeeponet.data.blocks import CACHE, MEDIUM, row_blocks
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query
from cdeeponet.interfaces.batch import Batch
from cdeeponet.networks.normaliser import Normaliser, last_axis_apart
from cdeeponet.networks.torch_state import plain_torch
from cdeeponet.operators.operator import Operator, Tensors, checked_prediction
from cdeeponet.operators.prediction import Prediction

Piece = tuple[slice, slice | Tensor]
"""Some functions of a batch, and some of their points."""


class Answer(NamedTuple):
    """A `Prediction` as tensors, in the units of the standardised targets."""

    center: Tensor
    below: Tensor | None = None
    above: Tensor | None = None
    error_features: Tensor | None = None


class TensorOperator(Operator):
    """Standardises a query, has a subclass `answer` it in pieces, and returns to the data's units.

    Args:
        normaliser: From the training functions.
        base: Any operator that this one corrects. Its centre is added, and its error features
            are passed on.
        device: Where to compute.
    """

    def __init__(self, normaliser: Normaliser, base: Operator | None, device: torch.device) -> None:
        self.normaliser, self.base, self.device = normaliser, base, device
        self.parts = () if base is None else (base,)
        if device.type != "cpu":
            self.block_size = 8 * MEDIUM

    @abstractmethod
    def answer(self, batch: Batch, features: bool) -> Answer:
        """For one piece of an encoded batch. Error features are needed only if asked for."""

    def encoded(self, batch: Batch) -> Batch:
        """From the normaliser's batch, on the CPU, to the one that `answer` takes."""
        return batch.to(self.device, torch.float64)

    def pieces(self, batch: Batch) -> Iterator[Piece]:
        """By default whole functions, about as many as the cache holds."""
        values = CACHE if self.device.type == "cpu" else MEDIUM
        for rows in row_blocks(len(batch), max(batch.size * batch.channels, 16), values):
            yield rows, slice(None)

    def with_base(self, base: Operator) -> Self:
        """A shallow copy that corrects this operator, which must have the same error features."""
        changed = copy.copy(self)
        changed.base, changed.parts = base, (base,)
        return changed

    def base_prediction(self, query: Query) -> Prediction | None:
        """With error features; None if there is no base."""
        return None if self.base is None else checked_prediction(self.base, query, features=True)

    def predict(self, query: Query) -> Prediction:
        with plain_torch(self.device):
            return self._predict(query, features=False)

    def predict_with_features(self, query: Query) -> Prediction:
        with plain_torch(self.device):
            return self._predict(query, features=True)

    def predict_at(self, query: Query, points: Array) -> Prediction:
        """As `predict_with_features` at these of the `P` points, and meaningless at the others."""
        with plain_torch(self.device):
            return self._predict(query, features=True, only=torch.from_numpy(points))

    def on_tensors(self, inputs: Tensors, domain: Domain, features: bool = False) -> Prediction:
        base = None if self.base is None else self.base.on_tensors(inputs, domain, features=True)
        batch = self.encoded(self.normaliser.batch_of_tensors(inputs, domain, base))
        found: Any = [
            own if own is None else own.cpu().double() for own in self._answer(batch, features)
        ]
        scale, shift = map(
            torch.tensor, (self.normaliser.targets.scale, self.normaliser.targets.shift)
        )
        center = found[0] * scale + (shift if base is None else base.center)
        below, above = (own if own is None else own * scale for own in found[1:3])
        return Prediction(center, below, above, found[3]).floored()

    def _predict(self, query: Query, features: bool, only: Tensor | None = None) -> Prediction:
        self.normaliser.require_fitting(query)
        row_size = query.domain.size * self.normaliser.channels + query.width
        blocks = row_blocks(len(query), row_size, self.block_size)
        arrays: dict[str, Array] = {}
        for rows, part in zip(blocks, query.pieces(blocks), strict=True):
            base = self.base_prediction(part)
            batch = self.normaliser.batch(part, base)
            batch = self.encoded(batch if only is None else batch.take(slice(None), only))
            pieces = list(self.pieces(batch))
            for functions, points in pieces:
                is_whole = len(pieces) == 1 and isinstance(points, slice)
                answer = self._answer(
                    batch if is_whole else batch.take(functions, points), features
                )
                if only is not None:
                    points = only.to(self.device)[points]
                columns = points if isinstance(points, slice) else points.cpu().numpy()
                for name, values in answer._asdict().items():
                    if values is None:
                        continue
                    if name not in arrays:
                        arrays[name] = _room_for(values, query)
                    arrays[name][rows][functions, columns] = values.cpu().numpy()
            for name in arrays.keys() - {"error_features"}:
                arrays[name][rows] *= self.normaliser.targets.scale
            arrays["center"][rows] += self.normaliser.targets.shift if base is None else base.center
        for array in arrays.values():
            require_finite(array, "The prediction", hint="Is that input far out of range?")
        return Prediction(**arrays).floored()

    def _answer(self, batch: Batch, features: bool) -> Answer:
        answer = self.answer(batch, features)
        if not features or batch.base is None:
            return answer
        found = [batch.base[..., 1:]]
        if answer.error_features is not None:
            found.append(answer.error_features)
        return answer._replace(error_features=torch.cat(found, dim=-1))


def _room_for(piece: Tensor, query: Query) -> Array:
    """Zeros for the whole of an answer's array."""
    shape = (len(query), query.domain.size, *piece.shape[2:])
    return np.zeros(shape) if piece.ndim == 3 else last_axis_apart(shape)
