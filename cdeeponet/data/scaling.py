"""Shifts and scales that bring data of any units to order one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.data.tensors import like


@dataclass(frozen=True, eq=False)
class Affine:
    """Standardises along the last axes."""

    shift: Array
    scale: Array

    def __call__(self, values: Any) -> Any:
        found = values - like(values, self.shift)
        found /= like(values, self.scale)
        return found

    @classmethod
    def standard(
        cls, values: Array, axes: tuple[int, ...], where: Array | bool = True, center: bool = True
    ) -> "Affine":
        """To mean 0 and deviation 1 over the leading `axes`, or only scaled without `center`."""
        count = np.maximum(np.broadcast_to(where, values.shape).sum(axes), 1)
        where = bool(np.all(where)) or where  # NumPy is much quicker without a mask
        # Squares of values beyond 1e154 would overflow.
        size = np.abs(values).max(axes, where=where, initial=0.0)
        unit = values / np.where(size > 0, size, 1.0)
        mean = unit.sum(axes, where=where) / count if center else 0.0
        deviation = np.sqrt(np.square(unit - mean).sum(axes, where=where) / count)
        scale = np.where(deviation > 1e-14, deviation, 1.0) * np.where(size > 0, size, 1.0)
        return cls(np.asarray(mean * size), np.asarray(scale))

    @classmethod
    def unit_box(cls, points: Array) -> "Affine":
        extent = np.ptp(points, axis=(0, 1))
        return cls(points.min(axis=(0, 1)), np.where(extent > 0, extent, 1.0))

    @classmethod
    def of_inputs(cls, query: Query) -> "Affine":
        """For `query.flat()`."""
        separate = {key for key, labels in query.labels.items() if labels.separate}
        parts = [_of_input(a.astype(np.float64), key in separate) for key, a in query.named.items()]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def state(self) -> dict[str, Any]:
        return {"shift": self.shift, "scale": self.scale}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Affine":
        return cls(shift=state["shift"], scale=state["scale"])


def _of_input(array: Array, separate: bool) -> tuple[Array, Array]:
    """One scale for a sampled function, which keeps its shape, and one for each other unit.

    A short last axis holds channels or parameters. Neighbouring samples of a function vary
    about as much as each other, so a tenfold jump between columns means mixed units too.
    """
    flat = array.reshape(len(array), -1)
    ranges = np.ptp(flat, axis=0)
    varying = ranges[ranges > 1e-12 * np.abs(flat).max(axis=0)]
    if array.ndim > 1 and (separate or array.shape[-1] <= 8):
        affine = Affine.standard(array, tuple(range(array.ndim - 1)))
    elif np.abs(np.diff(np.log10(varying))).max(initial=0) > 1:
        affine = Affine.standard(array, (0,))
    else:
        affine = Affine.standard(array, tuple(range(array.ndim)))
    shift, scale = (np.broadcast_to(v, array.shape[1:]) for v in (affine.shift, affine.scale))
    return shift.ravel(), scale.ravel()
