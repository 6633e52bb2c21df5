"""What a band can promise. Each guarantee is one reduction of the scores."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from cdeeponet.conformal.rank import exact
from cdeeponet.data.arrays import Array
from cdeeponet.errors import SettingsError, unknown
from cdeeponet.interfaces.settings import Settings


class Guarantee(Settings, ABC):
    name: ClassVar[str]

    @abstractmethod
    def reduce(self, scores: Array) -> Array:
        """From `(N, P, C)` scores to `(N, values, cells)`, with NaN for unobserved ones."""

    @abstractmethod
    def promise(self, level: str) -> str:
        """What holds for a new function, as a clause."""


class Pointwise(Guarantee):
    """Each channel has its own threshold, since channels may have their own units."""

    name = "pointwise"

    def reduce(self, scores: Array) -> Array:
        return scores

    def promise(self, level: str) -> str:
        return f"on average at least {level} of its values lie inside the band"


class PerLocation(Guarantee):
    name = "per-location"

    def reduce(self, scores: Array) -> Array:
        return scores.reshape(len(scores), 1, -1)

    def promise(self, level: str) -> str:
        return f"each value lies inside the band with probability at least {level}"


_GUARANTEES: dict[str, type[Guarantee]] = {cls.name: cls for cls in (Pointwise, PerLocation)}


def as_guarantee(choice: str | Guarantee, **params: Any) -> Guarantee:
    if isinstance(choice, Guarantee):
        return choice
    if not isinstance(choice, str) or choice not in _GUARANTEES:
        raise SettingsError(unknown("guarantee", choice, _GUARANTEES))
    return _GUARANTEES[choice](**params)


def percent(miss: float, name: str = "alpha") -> str:
    """1 - miss as a percentage, without rounding it up."""
    return f"{float(100 * (1 - exact(miss, name))):.12g}%"
