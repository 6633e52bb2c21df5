"""The range of the calibration meshes, beyond which a new one is plainly another kind of shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.collection import Meshes

_AXES = "xyz"
_LEAST_FACTOR = 1.5
"""By which the number of points may always differ from that of every calibration mesh."""
_LEAST_SHARE = 0.02
"""By which any other size may, or a position as a share of the mesh's extent."""


@dataclass(frozen=True, eq=False)
class ShapeRange:
    """Limits on a few sizes. They lie well beyond those seen, the more so if those were few."""

    low: Array
    high: Array

    @classmethod
    def of(cls, meshes: Meshes) -> "ShapeRange":
        sizes = _sizes(meshes)
        least = np.full(sizes.shape[1], _LEAST_SHARE)
        least[0] = np.log(_LEAST_FACTOR)
        least[3:] *= (meshes.summary.high - meshes.summary.low).max()
        margin = np.maximum(np.ptp(sizes, axis=0) * (0.5 + 10 / len(sizes)), least)
        return cls(sizes.min(axis=0) - margin, sizes.max(axis=0) + margin)

    def beyond(self, meshes: Meshes) -> dict[str, Array]:
        """For each size in which any of these meshes is out of range: a flag for every mesh."""
        first, flags = meshes[0], self._flags(meshes)
        names = [f"number of {first.at}", first.measure_name, "boundary"]
        names += [f"extent in {axis}" for axis in _AXES[: first.shape[1]]] * 2
        found: dict[str, Array] = {}
        for name, own in zip(names, flags.T, strict=True):
            if own.any():
                found[name] = own | found.get(name, False)
        return found

    def meshed_otherwise(self, meshes: Meshes) -> Array:
        """Whether each has far more points than the calibration meshes, or far fewer."""
        return self._flags(meshes)[:, 0]

    def _flags(self, meshes: Meshes) -> Array:
        sizes = _sizes(meshes)
        return np.asarray((sizes < self.low) | (sizes > self.high))

    def state(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "ShapeRange":
        return cls(state["low"], state["high"])


def _sizes(meshes: Meshes) -> Array:
    """The logarithms of the count, the measure and the boundary, and then the box."""
    summary = meshes.summary
    measure = summary.measure if meshes[0].dimension else np.ones(len(meshes))
    logs = np.log(np.column_stack([summary.points, measure, summary.boundary]) + 1e-300)
    return np.column_stack([logs, summary.low, summary.high])
