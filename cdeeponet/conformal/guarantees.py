"""What a band can promise. Each guarantee is one reduction of the scores."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from cdeeponet.conformal.rank import calibration_size, exact
from cdeeponet.data.arrays import Array
from cdeeponet.errors import SettingsError, unknown
from cdeeponet.interfaces.settings import Settings


class Guarantee(Settings, ABC):
    name: ClassVar[str]
    joint: ClassVar[bool] = False
    """Whether one threshold serves all channels."""
    averaged: ClassVar[bool] = False
    """Whether a function can keep the promise in part."""

    @abstractmethod
    def reduce(self, scores: Array) -> Array:
        """From `(N, P, C)` scores to `(N, values, cells)`, with NaN for unobserved ones."""

    @abstractmethod
    def promise(self, level: str, values: str) -> str:
        """What holds for a new function's `values`, as a clause."""


class Pointwise(Guarantee):
    name = "pointwise"
    averaged = True

    def reduce(self, scores: Array) -> Array:
        return scores

    def promise(self, level: str, values: str) -> str:
        return f"on average at least {level} of its {values} lie inside the band"


class PerLocation(Guarantee):
    name = "per-location"

    def reduce(self, scores: Array) -> Array:
        return scores.reshape(len(scores), 1, -1)

    def promise(self, level: str, values: str) -> str:
        return f"each one of its {values} lies inside the band with probability at least {level}"


class Simultaneous(Guarantee):
    name = "simultaneous"
    joint = True

    def reduce(self, scores: Array) -> Array:
        return np.fmax.reduce(scores, axis=(1, 2), keepdims=True)

    def promise(self, level: str, values: str) -> str:
        return f"all of its {values} lie inside the band at once with probability at least {level}"


class FractionOfPoints(Guarantee):
    """At least the share `gamma` of a function's values is inside, with probability 1 - α."""

    name = "fraction"
    joint = True

    gamma: float = Field(gt=0, le=1)

    def __init__(self, gamma: float = 0.9) -> None:
        written = float(str(gamma)) if isinstance(gamma, np.floating) else gamma
        super().__init__(**{"gamma": written})

    def reduce(self, scores: Array) -> Array:
        """The ⌈γ N_i⌉-th smallest of each function's N_i scores."""
        ordered = np.sort(scores.reshape(len(scores), -1), axis=1)
        gamma = 1 if self.gamma == 1 else exact(self.gamma)
        sizes, which = np.unique((~np.isnan(ordered)).sum(axis=1), return_inverse=True)
        needed = np.array([math.ceil(gamma * int(size)) for size in sizes])[which]
        return ordered[np.arange(len(ordered)), needed - 1].reshape(-1, 1, 1)

    def promise(self, level: str, values: str) -> str:
        return (
            f"{100 * self.gamma:.12g}% or more of its {values} lie inside the band "
            f"with probability at least {level}"
        )


_GUARANTEES: dict[str, type[Guarantee]] = {
    cls.name: cls for cls in (Pointwise, PerLocation, Simultaneous, FractionOfPoints)
}


def as_guarantee(choice: str | Guarantee, **params: Any) -> Guarantee:
    if isinstance(choice, Guarantee):
        return choice
    if not isinstance(choice, str) or choice not in _GUARANTEES:
        raise SettingsError(unknown("guarantee", choice, _GUARANTEES))
    return _GUARANTEES[choice](**params)


def plan(alpha: float, delta: float | None = None, guarantee: str | Guarantee = "pointwise") -> int:
    """The fewest independent calibration functions, in each group, that give a finite band."""
    return calibration_size(alpha, delta, as_guarantee(guarantee).averaged)


def percent(miss: float) -> str:
    """1 - miss as a percentage."""
    return f"{float(100 * (1 - exact(miss))):.12g}%"
