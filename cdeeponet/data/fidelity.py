"""Cheap runs beside accurate ones, where their inputs were sampled at other sensors."""

from typing import TYPE_CHECKING

import numpy as np

from cdeeponet.data.arrays import Array

if TYPE_CHECKING:
    from cdeeponet.data.dataset import OperatorData

_COMPARED = 32
"""How many values of each input are compared."""


def resampled(
    inputs: dict[str, Array], source: "OperatorData", target: "OperatorData"
) -> dict[str, Array]:
    """Inputs at the sensors of `source`, by cubic splines at those of `target`."""
    from scipy.interpolate import make_interp_spline  # slow to import

    found = {}
    for name, array in inputs.items():
        olds, news = source.sensor_axes(name), target.sensor_axes(name)
        if olds is not None and news is not None and len(olds) == len(news):
            for axis, (old, new) in enumerate(zip(olds, news, strict=True), start=1):
                if not np.array_equal(old, new):
                    order, degree = np.argsort(old), min(3, len(old) - 1)
                    array = np.take(array, order, axis)
                    array = make_interp_spline(old[order], array, degree, axis=axis)(new)
        found[name] = array
    return found


def cheap_fingerprints(high: "OperatorData", low: "OperatorData") -> Array:
    """Of each cheap run's input; or that of an accurate run's, if both are the same function
    within the error of going between their sensors."""
    own, cheap = high.query.named, low.query.named
    moved = resampled(cheap, low, high)
    unmoved = all(moved[name] is cheap[name] for name in cheap)
    if unmoved or any(moved[name].shape[1:] != own[name].shape[1:] for name in own):
        return low.query.fingerprints
    from scipy.spatial import KDTree  # slow to import

    accurate, found = _some_values(own), _some_values(moved)
    scale = accurate.std(axis=0) + 1e-6 * np.abs(accurate).max() + 1e-300
    # What a trip to the other sensors and back does to an input shows that error.
    own_trip = _some_values(resampled(resampled(own, high, low), low, high)) - accurate
    cheap_trip = _some_values(resampled(moved, high, low)) - _some_values(cheap)
    error = np.linalg.norm(own_trip / scale, axis=1) + 1e-6 * np.linalg.norm(
        accurate / scale, axis=1
    )
    distance, nearest = KDTree(accurate / scale).query(found / scale)
    same = distance <= 2 * (error[nearest] + np.linalg.norm(cheap_trip, axis=1) / scale.mean())
    return np.where(same, high.query.fingerprints[nearest], low.query.fingerprints)


def _some_values(inputs: dict[str, Array]) -> Array:
    flat = [array.reshape(len(array), -1) for array in inputs.values()]
    chosen = [np.unique(np.linspace(0, a.shape[1] - 1, _COMPARED).astype(int)) for a in flat]
    return np.hstack([a[:, own] for a, own in zip(flat, chosen, strict=True)], dtype=np.float64)
