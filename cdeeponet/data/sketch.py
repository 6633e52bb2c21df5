"""A few numbers that describe an input function, by the standards of a reference set."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import MESH, Query, Shapes
from cdeeponet.data.scaling import Affine

_REFERENCE, _DIRECTIONS = 512, 24
_FAR = 1e50  # in deviations; keeps squares finite
_pools = cache(ThreadpoolController)


@dataclass(frozen=True, eq=False)
class Sketch:
    shapes: Shapes
    scaling: Affine
    directions: Array
    deviations: Array
    resolution: float
    """What rounding to single precision may add to an input's norm."""
    typical: Affine
    """Standardises the traits."""

    @classmethod
    def of(cls, reference: Query) -> "Sketch":
        """Half of the functions give the directions, and half say what is typical of the rest."""
        reference = reference.with_traits_of_meshes()
        most = min(_REFERENCE, max(32, 2**21 // reference.width))
        sample = reference.take(slice(None, None, -(-len(reference) // most))).loaded()
        first, second = (sample.take(slice(start, None, 2)) for start in (0, len(sample) > 1))
        scaling = Affine.of_inputs(sample)
        scaling = Affine(first.flat().mean(axis=0), scaling.scale)
        centred = scaling(first.flat())
        variances, mixtures = np.linalg.eigh(centred @ centred.T)
        kept = np.flatnonzero(variances > 1e-8 * variances[-1] + 1e-20)
        kept = kept[::-1][: min(_DIRECTIONS, 1 + len(first) // 3)]
        directions = centred.T @ mixtures[:, kept] / np.sqrt(variances[kept])
        deviations = np.sqrt(variances[kept] / len(first))
        size = np.linalg.norm(scaling.shift / scaling.scale) + np.sqrt(centred.shape[1])
        raw = cls(
            sample.shapes,
            scaling,
            directions,
            deviations,
            1e-6 * size,
            Affine(np.zeros(1), np.ones(1)),
        )
        traits = raw.describe(second)[1]
        typical = Affine(np.median(traits, axis=0), traits.std(axis=0) + 0.05)
        return replace(raw, typical=typical)

    @property
    def describes_meshes(self) -> bool:
        return MESH in self.shapes

    def describe(self, query: Query) -> tuple[Array, Array]:
        """Whitened principal components, and standardised traits.

        The traits are the logs of an input's size, its Mahalanobis distance, its distance from
        the principal subspace, and its roughness along each sampled axis.
        """
        query = query.with_traits_of_meshes() if self.describes_meshes else query
        query.require_shapes(self.shapes)
        # NumPy's threads would go on spinning after these small products, in the way of torch's.
        with _pools().limit(limits=1, user_api="blas") if len(query) > 1 else nullcontext():
            parts = [self._describe(part) for part in query.pieces()]
        components, traits = map(np.concatenate, zip(*parts, strict=True))
        return components, self.typical(traits)

    def novelty(self, query: Query) -> tuple[Array, Array]:
        """The most unusual trait, rounded so that the batch cannot break a tie; and the log of
        the size, which is the first trait."""
        traits = self.describe(query)[1]
        return traits.max(axis=1).round(6), traits[:, 0] * self.typical.scale[0]

    def drawn(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Made-up inputs near the middle of the reference set, by name."""
        components = rng.uniform(-1, 1, (count, len(self.deviations))) * self.deviations
        flat = components @ self.directions.T * self.scaling.scale + self.scaling.shift
        parts = np.split(flat, np.cumsum([prod(shape) for shape in self.shapes.values()]), axis=1)
        return {
            key: own.reshape(count, *self.shapes[key])
            for key, own in zip(self.shapes, parts, strict=False)
        }

    def _describe(self, query: Query) -> tuple[Array, Array]:
        centred = query.flat()
        with np.errstate(over="ignore"):
            centred -= self.scaling.shift
            centred /= self.scaling.scale
        centred.clip(-_FAR, _FAR, out=centred)
        projected = centred @ self.directions
        components = projected / self.deviations
        # Sizes count from a typical one, so that an input near the mean is not unusual.
        traits = [
            _norm(centred) + (self.deviations @ self.deviations) ** 0.5 + self.resolution,
            _norm(components) + 1,
            _norm(centred - projected @ self.directions.T) + self.resolution,
        ]
        start = 0
        for shape in query.shapes.values():
            width = prod(shape)
            field, start = centred[:, start : start + width].reshape(-1, *shape), start + width
            for axis in (axis for axis, size in enumerate(shape, start=1) if size > 8):
                traits.append((_norm(np.diff(field, axis=axis)) + self.resolution) / traits[0])
        return components, np.log(traits).T

    def state(self) -> dict[str, Any]:
        return {
            "shapes": list(self.shapes.items()),
            "scaling": self.scaling.state(),
            "directions": self.directions,
            "deviations": self.deviations,
            "resolution": self.resolution,
            "typical": self.typical.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Sketch":
        return cls(
            shapes=dict(state["shapes"]),
            scaling=Affine.restore(state["scaling"]),
            directions=state["directions"],
            deviations=state["deviations"],
            resolution=state["resolution"],
            typical=Affine.restore(state["typical"]),
        )


def _norm(values: Array) -> Array:
    flat = values.reshape(len(values), -1)
    return np.sqrt(np.vecdot(flat, flat))
