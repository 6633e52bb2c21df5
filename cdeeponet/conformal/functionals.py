"""Numbers read from a whole output: a peak, an integral, a weighted mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, require_finite
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.intake import labelled_from
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.output_alignment import in_order_of
from cdeeponet.data.tensors import is_tensor, like
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError, SettingsError, unknown
from cdeeponet.operators.prediction import Prediction

NAMES = {"max": "maximum", "min": "minimum", "mean": "mean", "integral": "integral"}


@dataclass(frozen=True, eq=False)
class Functional:
    """What `functional=` stands for."""

    rule: str | Array | Callable[[Array], Any]
    """A name, a weight for each point, or a function of an array shaped like the outputs."""
    observed: Array | None = None
    """`(P, C)`: a mask that all calibration functions share. A prediction is read there alone."""

    @classmethod
    def of(cls, choice: Any, data: OperatorData) -> "Functional":
        if isinstance(choice, str):
            if choice not in NAMES:
                raise SettingsError(unknown("functional", choice, NAMES))
        elif not callable(choice):
            if is_xarray(choice) or isinstance(choice, Labelled):  # as one run of weights
                given = labelled_from(choice, "functional", getattr(choice, "dims", ()))
                without_units = Labelled(given.values, Labels(given.labels.axes))
                choice = in_order_of(without_units, data.output_labels)[0]
            choice = as_array(choice, "functional").astype(np.float64)
            require_finite(choice, "functional")
            if data.domain.meshes and not data.domain.meshes.shared_cells:
                raise SettingsError(
                    "Each run has its own nodes, so no array of weights fits all. Use 'integral' "
                    "or 'mean', which weigh by the cells."
                )
        return cls(choice, _shared_mask(data))

    @property
    def name(self) -> str:
        if isinstance(self.rule, str):
            return NAMES[self.rule]
        return "functional" if callable(self.rule) else "weighted sum"

    @property
    def is_extreme(self) -> bool:
        """Whether it is the maximum or the minimum."""
        return isinstance(self.rule, str) and self.rule in ("max", "min")

    def __call__(self, values: Array, domain: Domain, channel_axis: tuple[int, ...]) -> Array:
        """From `(N, P, C)` values, NaN where unobserved, to `(N, 1, K)`."""
        if is_tensor(values):
            found = self._of_tensor(values, domain)
        elif callable(self.rule):
            shaped = values.reshape(len(values), *domain.shape, *channel_axis)
            found = as_array(self.rule(shaped), "The functional").astype(np.float64)
            if found.shape[:1] != (len(values),):
                raise DataError(f"The functional gave shape {found.shape} for {len(values)} rows.")
            require_finite(found, "The functional", hint="Unobserved values reach it as NaN.")
        elif not isinstance(self.rule, str):
            found = _weighted_sum(values, self.rule)
        elif self.rule == "integral":
            found = _integral(values, domain)
        elif self.rule == "mean" and (sizes := domain.measure) is not None:
            found = _sums(values, sizes) / _sums(values * 0 + 1, sizes)
        elif self.rule == "mean":
            found = np.ma.masked_invalid(values).mean(axis=1).filled(np.nan)
        else:
            found = (np.fmax if self.rule == "max" else np.fmin).reduce(values, axis=1)
        return found.reshape(len(values), 1, -1)

    def _of_tensor(self, values: Any, domain: Domain) -> Any:
        """All of its values are observed."""
        if callable(self.rule):
            raise SettingsError("A functional that is a Python function does not compute in torch.")
        if not isinstance(self.rule, str):
            return _weighted_sum(values, self.rule)
        if self.is_extreme:
            return values.amax(1) if self.rule == "max" else values.amin(1)
        if self.rule == "integral":
            return _weighted_sum(values, _weights_of_integral(domain))
        sizes = np.ones(domain.size) if domain.measure is None else domain.measure
        return _weighted_sum(values, sizes / sizes.sum())

    def predict(
        self, whole: Prediction, domain: Domain, channel_axis: tuple[int, ...]
    ) -> Prediction:
        """Its value at the centre, with how far that moves when the centre does by its spread."""
        center = whole.center
        if not domain.shared:
            center = np.where(domain.real[..., None], center, np.nan)
        elif self.observed is not None:
            if is_tensor(center):
                raise SettingsError("A functional of masked outputs does not compute in torch.")
            center = np.where(self.observed, center, np.nan)
        found = self(center, domain, channel_axis)
        if whole.below is None:
            return Prediction(found)
        below, above = whole.spreads
        if isinstance(self.rule, np.ndarray):  # weights of both signs must not cancel
            sides = [_weighted_sum(side, np.abs(self.rule))[:, None] for side in (below, above)]
        else:
            ends = (center - below, center + above)
            sides = [abs(self(end, domain, channel_axis) - found) for end in ends]
        return Prediction(found, *sides).floored()


def _shared_mask(data: OperatorData) -> Array | None:
    if not (data.domain.shared and data.masked):
        return None
    first = data.block(slice(1)).observed[0]
    same = all((block.observed == first).all() for block in data.blocks())
    return np.array(first) if same and first.any(axis=0).all() else None


def _weighted_sum(values: Array, weights: Array) -> Any:
    if weights.size != values.shape[1]:
        raise DataError(f"The functional has {weights.size} weights for {values.shape[1]} points.")
    if not is_tensor(values) and np.isnan(values).any():
        raise DataError("This functional needs every point of the output, but some are masked.")
    return like(values, weights.ravel()) @ values


def _integral(values: Array, domain: Domain) -> Array:
    """Over the cells of a mesh, and otherwise by the trapezoid rule."""
    if domain.measure is not None:
        return _sums(values, _weights_of_integral(domain))
    if domain.dimension == 1:
        x = np.where(np.isnan(values), np.nan, domain.points)
        order = np.argsort(x, axis=1)
        x, y = np.take_along_axis(x, order, 1), np.take_along_axis(values, order, 1)
        area = np.nansum(np.diff(x, axis=1) * (y[:, 1:] + y[:, :-1]) / 2, axis=1)
        return np.where(np.isnan(y[:, 0]), np.nan, area)
    return _weighted_sum(values, _weights_of_integral(domain))


def _weights_of_integral(domain: Domain) -> Array:
    """On a mesh `(N or 1, P)`, and on a grid in its shape."""
    if (sizes := domain.measure) is not None:
        times = np.ones(1) if domain.times is None else _cell_widths(domain.times)
        return sizes * np.repeat(times, domain.shape[-1])
    if domain.axes is None:
        raise DataError(
            "An integral over scattered points needs their cells, or weights as functional=."
        )
    return reduce(np.multiply.outer, map(_cell_widths, domain.axes))


def _sums(values: Array, sizes: Array) -> Array:
    """Of the observed values, each times the `(N or 1, P)` size of its point; NaN for none."""
    sums = np.nansum(values * sizes[..., None], axis=1)
    return np.where(np.isnan(values).all(axis=1), np.nan, sums)


def _cell_widths(axis: Array) -> Array:
    ordered = np.pad(np.sort(axis).astype(np.float64), 1, mode="edge")
    return ((ordered[2:] - ordered[:-2]) / 2)[np.argsort(np.argsort(axis))]
