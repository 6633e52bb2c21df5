"""How thresholds are chosen: from held-out functions, online, or across folds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.errors import GuaranteeError
from cdeeponet.operators.operator import Operator

Ends = tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Request:
    query: Query
    alpha: float
    delta: float | None = None
    groups: Array | None = None
    weights: Array | None = None

    def refuse(self, band: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise GuaranteeError(f"No guarantee is known for {band} with {option}=.")


@dataclass(frozen=True)
class Law:
    """What coverage to expect: between two levels on average, estimated from `size` units."""

    lowest: float
    highest: float
    size: float


class Rule(ABC):
    @property
    def expects_shift(self) -> bool:
        """Whether its promise holds for functions unlike the calibration functions."""
        return False

    @abstractmethod
    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        """The centre, lower end and upper end of the target, for consecutive blocks."""

    @abstractmethod
    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        """One sentence, around the guarantee's claim at a level."""

    @abstractmethod
    def law(self, request: Request) -> Law: ...

    @abstractmethod
    def state(self) -> dict[str, Any]: ...


class Thresholds(Rule):
    """A rule whose band is one operator's interval at a threshold."""

    @abstractmethod
    def thresholds(self, request: Request) -> Array:
        """`(functions or 1, cells)`."""

    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        q = self.thresholds(request)
        blocks = scorer.blocks(operator, request.query)
        for rows, query in zip(blocks, request.query.pieces(blocks), strict=True):
            prediction = scorer.predict(operator, query)
            yield prediction.center, *scorer.ends(prediction, q[rows] if len(q) > 1 else q)
