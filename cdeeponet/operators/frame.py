"""The bridge between data in its own units and a network's standardised tensors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.query import Query, Shapes
from cdeeponet.data.scaling import Affine
from cdeeponet.errors import DataError
from cdeeponet.operators.batch import Batch, Points
from cdeeponet.operators.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Frame:
    """Every scale, taken from the training functions alone.

    With a frozen base, the targets are what its centre leaves of the outputs.
    """

    shapes: Shapes
    inputs: Affine
    coords: Affine
    targets: Affine
    base: Affine | None

    @classmethod
    def of(cls, data: OperatorData, base: Prediction | None) -> "Frame":
        observed = data.observed
        return cls(
            data.query.shapes,
            Affine.of_inputs(data.query),
            Affine.unit_box(data.domain.points),
            Affine.standard(_left(data, base), (0, 1), observed, center=base is None),
            Affine.standard(_features(base).numpy(), (0, 1), observed[..., None]) if base else None,
        )

    @property
    def channels(self) -> int:
        return len(self.targets.scale)

    def check(self, query: Query) -> None:
        query.require_shapes(self.shapes)
        if query.domain.dimension != len(self.coords.scale):
            raise DataError(
                f"coords has {query.domain.dimension} dimensions, "
                f"but the model was trained on {len(self.coords.scale)}."
            )

    def batch(self, query: Query, base: Prediction | None) -> Batch:
        coords = self.coords(query.domain.points)
        if query.domain.shared:
            points = Points(torch.from_numpy(coords[0]))
        else:
            distinct, index = np.unique(
                coords.reshape(-1, coords.shape[2]), axis=0, return_inverse=True
            )
            points = Points(
                torch.from_numpy(distinct), torch.from_numpy(index).view(len(query), -1)
            )
        features = None
        if base and self.base:  # in torch, since NumPy is slow along a short last axis
            shift, scale = torch.tensor(self.base.shift), torch.tensor(self.base.scale)
            features = _features(base).sub_(shift).div_(scale)
        return Batch(
            torch.from_numpy(self.inputs(query.flat())),
            self.shapes,
            points,
            self.channels,
            features,
        )

    def labelled(self, data: OperatorData, base: Prediction | None) -> Batch:
        targets, weights = self.targets(_left(data, base)), None
        if data.mask is not None:
            observed = data.observed
            targets = np.where(observed, targets, 0.0)
            weights = torch.from_numpy(observed / observed.mean(axis=(1, 2), keepdims=True))
        batch = self.batch(data.query, base)
        return replace(batch, targets=torch.from_numpy(targets), weights=weights)

    def example(self) -> Batch:
        """One function of zeros at one point."""

        def zeros(*shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=torch.float64)

        base = zeros(1, 1, *self.base.scale.shape) if self.base else None
        points = Points(zeros(1, len(self.coords.scale)))
        return Batch(zeros(1, len(self.inputs.scale)), self.shapes, points, self.channels, base)

    def state(self) -> dict[str, Any]:
        affines = {k: v and vars(v) for k, v in vars(self).items() if k != "shapes"}
        return {"shapes": list(self.shapes.items()), **affines}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Frame":
        affines: Any = {k: v and Affine(**v) for k, v in state.items() if k != "shapes"}
        return cls({name: tuple(shape) for name, shape in state["shapes"]}, **affines)


def _left(data: OperatorData, base: Prediction | None) -> Array:
    return data.values if base is None else data.values - base.center


def _features(base: Prediction) -> torch.Tensor:
    parts = [base.center[..., None], *([] if base.clues is None else [base.clues])]
    return torch.cat(
        [torch.from_numpy(np.require(part, requirements=["C", "W"])) for part in parts], -1
    )
