"""The bridge between data in its own units and standardised tensors."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import torch

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import DRIVING, STATE
from cdeeponet.data.query import SINGLE, Query, Shapes
from cdeeponet.data.scaling import Affine
from cdeeponet.errors import DataError, FileError
from cdeeponet.interfaces.batch import Batch, MeshPlaces, Points
from cdeeponet.operators.operator import Tensors
from cdeeponet.operators.prediction import Prediction

_OF_A_ZERO_CHANNEL = 1e-3
"""Its scale, as a share of the least of the others, so that it gets no band in units of its own."""


@dataclass(frozen=True, eq=False)
class Normaliser:
    """Every shift and scale, taken from the training functions alone.

    Where a model corrects a base operator, its targets are the outputs less the base's centre.
    """

    shapes: Shapes
    inputs: Affine
    coords: Affine
    targets: Affine
    base: Affine | None
    """Of the base's centre and error features."""

    @classmethod
    def of(cls, data: OperatorData, base: Prediction | None = None) -> "Normaliser":
        """From training functions in memory, and any base's prediction for them."""
        observed, of_base = data.observed, None
        if base is not None:
            of_base = Affine.standard(_base_values(base), (0, 1), observed[..., None])
        values = _targets(data, base)
        targets = Affine.standard(values, (0, 1), observed, center=base is None)
        if (zero := _zero_channels(values, observed)).any():
            least = _OF_A_ZERO_CHANNEL * targets.scale[~zero].min()
            targets = replace(targets, scale=np.where(zero, least, targets.scale))
        inputs = Affine.of_inputs(data.query)
        if data.evolution and base is None:
            inputs = _alike_at_all_times(inputs, data.query, targets)
        return cls(
            data.query.shapes,
            inputs,
            Affine.unit_box(data.domain.points),
            targets,
            of_base,
        )

    @property
    def channels(self) -> int:
        """`C`, the number of output channels."""
        return len(self.targets.scale)

    def require_fitting(self, query: Query) -> None:
        """Raises `DataError` for inputs or coordinates of another shape than in training."""
        query.require_shapes(self.shapes)
        if query.domain.dimension != len(self.coords.scale):
            raise DataError(
                f"coords has {query.domain.dimension} dimensions, "
                f"but the model was trained on {len(self.coords.scale)}."
            )

    def batch(self, query: Query, base: Prediction | None = None) -> Batch:
        """The query as standardised float64 tensors on the CPU."""
        features = None
        if base and self.base:
            values = _base_values(base)
            values -= self.base.shift
            values /= self.base.scale
            features = torch.from_numpy(values)
        inputs = torch.from_numpy(self.inputs(query.flat()))
        return Batch(inputs, self.shapes, self._points(query.domain), self.channels, features)

    def batch_of_tensors(self, inputs: Tensors, domain: Domain, base: Prediction | None) -> Batch:
        """As `batch`, but differentiable."""
        flat = torch.cat([inputs[key].reshape(len(inputs[key]), -1) for key in self.shapes], dim=1)
        features = None
        if base and self.base:
            parts: Any = [base.center[..., None], base.error_features]
            features = self.base(torch.cat([own for own in parts if own is not None], dim=-1))
        return Batch(self.inputs(flat), self.shapes, self._points(domain), self.channels, features)

    def labelled(self, data: OperatorData, base: Prediction | None = None) -> Batch:
        """As `batch`, with the targets and the weights of any mask."""
        targets, weights = self.targets(_targets(data, base)), None
        if data.mask is not None:
            observed = data.observed
            targets = np.where(observed, targets, 0.0)
            weights = torch.from_numpy(observed / observed.mean(axis=(1, 2), keepdims=True))
        if base is not None and (zero := _zero_channels(targets, data.observed)).any():
            # A likelihood would gain without end from them, and neglect the others.
            counted = data.observed & ~zero
            shares = counted.mean(axis=(1, 2), keepdims=True)
            weights = torch.from_numpy(counted / np.where(shares > 0, shares, 1))
        batch = self.batch(data.query, base)
        return replace(batch, targets=torch.from_numpy(targets), weights=weights)

    def example(self) -> Batch:
        """One function of zeros at one point."""

        def zeros(*shape: int) -> torch.Tensor:
            return torch.zeros(shape, dtype=torch.float64)

        base = zeros(1, 1, *self.base.scale.shape) if self.base else None
        points = Points(zeros(1, len(self.coords.scale)))
        return Batch(zeros(1, len(self.inputs.scale)), self.shapes, points, self.channels, base)

    def _points(self, domain: Domain) -> Points:
        coords = self.coords(domain.points)
        if domain.shared:
            return Points(torch.from_numpy(coords[0]))
        if domain.meshes:
            return _on_meshes(coords, domain)
        distinct, index = np.unique(
            coords.reshape(-1, coords.shape[2]), axis=0, return_inverse=True
        )
        present = None if domain.real.all() else torch.from_numpy(domain.real)
        index = index.reshape(len(coords), -1)
        return Points(torch.from_numpy(distinct), torch.from_numpy(index), present)

    def state(self) -> dict[str, Any]:
        """For `Operator.state`."""
        return {
            "shapes": list(self.shapes.items()),
            "inputs": self.inputs.state(),
            "coords": self.coords.state(),
            "targets": self.targets.state(),
            "base": self.base and self.base.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Normaliser":
        """The inverse of `state`."""
        shapes = {name: tuple(shape) for name, shape in state["shapes"]}
        inputs = Affine.restore(state["inputs"])
        if sum(map(prod, shapes.values())) != len(inputs.scale):
            raise FileError("The input shapes in this model file do not match its scales.")
        return cls(
            shapes,
            inputs,
            Affine.restore(state["coords"]),
            Affine.restore(state["targets"]),
            state["base"] and Affine.restore(state["base"]),
        )


def _alike_at_all_times(inputs: Affine, query: Query, targets: Affine) -> Affine:
    """Given states get the scale of the later ones, and a driving signal one for each channel."""
    shift, scale, start = inputs.shift.copy(), inputs.scale.copy(), 0
    for name, values in query.named.items():
        columns, start = slice(start, start + values[0].size), start + values[0].size
        if name == DRIVING:
            channels = values.shape[-1] if values.ndim > 2 and values.shape[-1] <= 8 else 1
            own = Affine.standard(values.reshape(-1, channels).astype(np.float64), (0,))
        elif name in (STATE, SINGLE):
            own = targets
        else:
            continue
        repeats = values[0].size // len(own.scale)
        shift[columns], scale[columns] = np.tile(own.shift, repeats), np.tile(own.scale, repeats)
    return Affine(shift, scale)


def _on_meshes(coords: Array, domain: Domain) -> Points:
    """Every point has a row of its own, and padding takes that of the one before it."""
    assert domain.meshes is not None
    real = domain.real
    runs, places = np.nonzero(real)
    return Points(
        torch.from_numpy(coords[real]),
        torch.from_numpy(real.cumsum().reshape(real.shape) - 1),
        None if real.all() else torch.from_numpy(real),
        MeshPlaces(domain.meshes, runs, places % domain.meshes.size),
    )


def _zero_channels(values: Array, observed: Array) -> Array:
    """Those that are 0 throughout, such as the third component of a vector in a plane; none, if
    all are."""
    zero = ~values.any(axis=(0, 1), where=observed) & observed.any(axis=(0, 1))
    return np.asarray(zero & ~zero.all())


def _targets(data: OperatorData, base: Prediction | None) -> Array:
    return data.values if base is None else data.values - base.center


def last_axis_apart(shape: tuple[int, ...]) -> Array:
    """Zeros with each index of the last axis in one piece of memory. Work along a short last
    axis is otherwise several times slower."""
    return np.zeros((shape[-1], *shape[:-1])).transpose(*range(1, len(shape)), 0)


def _base_values(base: Prediction) -> Array:
    """`(N, P, C, K)`: a copy of the centre and the error features, side by side."""
    features = base.error_features
    values = last_axis_apart((*base.center.shape, 1 if features is None else 1 + features.shape[3]))
    values[..., 0] = base.center
    if features is not None:
        values[..., 1:] = features
    return values
