"""Many cheap runs and a few accurate ones."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import make_interp_spline

from cdeeponet import (
    Array,
    Blend,
    DataError,
    Fit,
    Operator,
    OperatorData,
    OperatorModel,
    Trainer,
    UncertaintyHead,
    resolve,
)
from cdeeponet_plugins.heads.point import Point


class MultiFidelity(OperatorModel):
    """gain × an operator fitted to the low-fidelity runs, plus a model of the difference."""

    low: str | OperatorModel = "deeponet"
    difference: str | OperatorModel = "deeponet"
    gain: float | None = None
    """By default fitted for each channel; 1 gives the plain difference."""

    @property
    def by_gradient(self) -> bool:
        return resolve(OperatorModel, self.difference).by_gradient

    def fit(
        self,
        data: OperatorData,
        head: UncertaintyHead,
        trainer: Trainer,
        base: Operator | None = None,
    ) -> Fit:
        low, difference = (resolve(OperatorModel, model) for model in (self.low, self.difference))
        cheap = _like(data)
        # The equation describes the accurate solution, not the cheap one.
        first = replace(trainer.stage("low fidelity", 0.6), physics=None)
        operator = low.fit(cheap, Point(), first, base).operator
        gain = _gain(operator, data) if self.gain is None else np.array([self.gain])
        return difference.fit(data, head, trainer, Blend([operator], gain[None]))


def _gain(low: Operator, data: OperatorData) -> Array:
    """Least squares of high on low fidelity, beside a quadratic trend in each coordinate."""
    center, points = low.predict(data.query).center, data.domain.points
    points = (points - points.mean((0, 1))) / (points.std((0, 1)) + 1e-300)
    points = np.broadcast_to(points, (*center.shape[:2], points.shape[2]))
    gains = []
    for channel, observed in enumerate(np.moveaxis(data.observed, 2, 0)):
        guess, x = center[..., channel][observed], points[observed]
        size = guess.std() or 1.0
        design = np.column_stack([(guess - guess.mean()) / size, np.ones(len(x)), x, x**2])
        gains.append(np.linalg.lstsq(design, data.values[..., channel][observed])[0][0] / size)
    return np.array(gains)


def _like(data: OperatorData) -> OperatorData:
    """The low-fidelity runs, with their inputs at the high-fidelity sensors."""
    low = data.low_fidelity
    if low is None:
        raise DataError(
            "The multifidelity model needs low-fidelity runs: pass OperatorData(..., "
            "low_fidelity=other), or --low-fidelity FILE."
        )
    inputs = {}
    for name, array in low.query.named.items():
        source, target = low.sensor_axes(name), data.sensor_axes(name)
        if source is not None and target is not None and len(source) == len(target):
            for axis, (old, new) in enumerate(zip(source, target, strict=True), start=1):
                if not np.array_equal(old, new):
                    order = np.argsort(old)
                    array = np.take(array, order, axis)
                    array = make_interp_spline(old[order], array, min(3, len(old) - 1), axis=axis)(
                        new
                    )
        inputs[name] = array
    given = inputs if isinstance(low.inputs, dict) else inputs["inputs"]
    low = OperatorData(given, low.coords, low.outputs, mask=low.mask)
    low.query.require_shapes(data.query.shapes)
    return low
