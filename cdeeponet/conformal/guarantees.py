"""What a band can promise. Each guarantee is one reduction of the scores."""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from cdeeponet.conformal.rank import calibration_size, exact
from cdeeponet.data.arrays import Array
from cdeeponet.errors import SettingsError, unknown
from cdeeponet.interfaces.settings import Settings

MEASURES = ("length", "area", "volume")
_SHARES = 2000
"""A share of a mesh is counted in steps of one over this, and rounded against the band."""


class Guarantee(Settings, ABC):
    name: ClassVar[str]
    joint: ClassVar[bool] = False
    """Whether one threshold serves all channels."""
    averaged: ClassVar[bool] = False
    """Whether a function can keep the promise in part."""

    @property
    def measure(self) -> str | None:
        """For a share of a mesh: "length", "area" or "volume". None if all values count alike."""
        return None

    @abstractmethod
    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        """From `(N, P, C)` scores to `(N, values, cells)`, with NaN for unobserved ones.

        If it has a `measure`, `sizes` holds that of each point, as `(N or 1, P)`.
        """

    @abstractmethod
    def promise(self, level: str, values: str) -> str:
        """What holds for a new function's `values`, as a clause."""


class Pointwise(Guarantee):
    name = "pointwise"
    averaged = True

    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        return scores

    def promise(self, level: str, values: str) -> str:
        return f"on average at least {level} of its {values} lie inside the band"


class PerTime(Guarantee):
    """What "pointwise" is on trajectories: it has a threshold for each time, so that misses cannot
    gather at the end."""

    name = "per-time"
    averaged = True

    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        """From `(N, times, points, C)` scores."""
        return scores.swapaxes(1, 2).reshape(len(scores), scores.shape[2], -1)

    def promise(self, level: str, values: str) -> str:
        return f"at each time, on average at least {level} of its {values} lie inside the band"


class ShareOfMesh(Guarantee):
    """On average, the band holds over the share 1 - α of a mesh's length, area or volume."""

    name = "share"
    averaged = True

    of: Literal["length", "area", "volume"]

    @property
    def measure(self) -> str:
        return self.of

    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        """The k-th value is the least score that is not passed on the share k / K of the mesh.

        The share of these that a threshold reaches is then that of the mesh, rounded down.
        """
        assert sizes is not None
        shares = np.arange(1, _SHARES + 1) / _SHARES
        found = np.empty((len(scores), _SHARES, scores.shape[2]))
        for row, own in enumerate(np.broadcast_to(sizes, scores.shape[:2])):
            for channel, values in enumerate(scores[row].T):
                found[row, :, channel] = _quantiles(values, own, shares)
        return found

    def promise(self, level: str, values: str) -> str:
        return f"on average its {values} lie inside the band over at least {level} of its {self.of}"


class PerLocation(Guarantee):
    name = "per-location"

    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        return scores.reshape(len(scores), 1, -1)

    def promise(self, level: str, values: str) -> str:
        return f"each one of its {values} lies inside the band with probability at least {level}"


class Simultaneous(Guarantee):
    name = "simultaneous"
    joint = True

    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        return np.fmax.reduce(scores, axis=(1, 2), keepdims=True)

    def promise(self, level: str, values: str) -> str:
        return f"all of its {values} lie inside the band at once with probability at least {level}"


class FractionOfPoints(Guarantee):
    """At least the share `gamma` of a function's values is inside, with probability 1 - α.

    On a mesh, `of` may say that it is a share of the "length", the "area" or the "volume".
    """

    name = "fraction"
    joint = True

    gamma: float = Field(gt=0, le=1)
    of: Literal["points", "length", "area", "volume"] = "points"

    def __init__(self, gamma: float = 0.9, of: str = "points") -> None:
        written = float(str(gamma)) if isinstance(gamma, np.floating) else gamma
        super().__init__(**{"gamma": written, "of": of})

    @property
    def measure(self) -> str | None:
        return None if self.of == "points" else self.of

    def reduce(self, scores: Array, sizes: Array | None) -> Array:
        """The ⌈γ N_i⌉-th smallest of each function's N_i scores, or that by their sizes."""
        if sizes is not None:
            each = np.broadcast_to(sizes[..., None], scores.shape)
            pairs = zip(scores, each, strict=True)
            found = [_quantiles(own.ravel(), w.ravel(), np.array([self.gamma])) for own, w in pairs]
            return np.reshape(found, (-1, 1, 1))
        ordered = np.sort(scores.reshape(len(scores), -1), axis=1)
        gamma = 1 if self.gamma == 1 else exact(self.gamma)
        counts, which = np.unique((~np.isnan(ordered)).sum(axis=1), return_inverse=True)
        needed = np.array([math.ceil(gamma * int(count)) for count in counts])[which]
        return ordered[np.arange(len(ordered)), needed - 1].reshape(-1, 1, 1)

    def promise(self, level: str, values: str) -> str:
        if self.measure:
            return (
                f"its {values} lie inside the band over {100 * self.gamma:.12g}% or more of its "
                f"{self.of} with probability at least {level}"
            )
        return (
            f"{100 * self.gamma:.12g}% or more of its {values} lie inside the band "
            f"with probability at least {level}"
        )


def _quantiles(scores: Array, sizes: Array, shares: Array) -> Array:
    """The least scores that are not passed on these shares of the size of all observed ones."""
    counted = ~np.isnan(scores) & (sizes > 0)
    if not counted.any():
        return np.full(len(shares), np.nan)
    order = np.argsort(scores[counted])
    reached = np.cumsum(sizes[counted][order])
    return np.asarray(scores[counted][order[reached.searchsorted(shares * reached[-1])]])


_GUARANTEES: dict[str, type[Guarantee]] = {
    cls.name: cls
    for cls in (Pointwise, PerTime, PerLocation, Simultaneous, FractionOfPoints, ShareOfMesh)
}
_IMPLIED = (ShareOfMesh.name, PerTime.name)
"""Users ask for these by other names."""


def as_guarantee(choice: str | Guarantee, **params: Any) -> Guarantee:
    if isinstance(choice, Guarantee):
        return choice
    if choice in MEASURES:
        return ShareOfMesh(of=choice)
    if not isinstance(choice, str) or choice not in _GUARANTEES:
        known = [name for name in (*_GUARANTEES, *MEASURES) if name not in _IMPLIED]
        raise SettingsError(unknown("guarantee", choice, known))
    return _GUARANTEES[choice](**params)


def plan(alpha: float, delta: float | None = None, guarantee: str | Guarantee = "pointwise") -> int:
    """The fewest independent calibration functions, in each group, that give a finite band."""
    return calibration_size(alpha, delta, as_guarantee(guarantee).averaged)


@lru_cache(typed=True)
def percent(miss: float) -> str:
    """1 - miss as a percentage."""
    return f"{float(100 * (1 - exact(miss))):.12g}%"
