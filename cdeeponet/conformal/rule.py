"""How thresholds are chosen: from held-out functions, online, across folds, or in full."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from cdeeponet.conformal.rank import exact
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.query import Query
from cdeeponet.data.stored import Values, view
from cdeeponet.errors import GuaranteeError
from cdeeponet.operators.operator import Operator, Tensors

Ends = tuple[Array, ...]
"""The centre, the lower end and the upper end, each `(N, P, C)`."""


@dataclass(frozen=True, eq=False)
class Request:
    """The functions that a band is asked for, and its level."""

    query: Query
    alpha: float
    delta: float | None = None
    groups: Array | None = None
    weights: Array | None = None
    clusters: Array | None = None
    mask: Values | None = None
    """Shaped like the outputs: the values that will be observed, if that is known."""
    crowding: float = 1.0
    """For a pointwise band: the most weight that the points asked for give to any calibration
    point, over the weight it had in calibration. Infinite if there is no such bound."""

    @property
    def crowded_alpha(self) -> Fraction:
        """α / crowding, with the crowding rounded up to a thousandth."""
        return exact(self.alpha) / Fraction(math.ceil(1000 * self.crowding), 1000)

    def take(self, rows: Rows) -> "Request":
        """For some of the functions."""
        each = ("groups", "weights", "clusters", "mask")
        parts = {name: view(own, rows) for name in each if (own := getattr(self, name)) is not None}
        found: Any = {name: np.asarray(part) for name, part in parts.items()}
        return replace(self, query=self.query.take(rows), **found)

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
    leaves_out: ClassVar[bool] = False
    """Whether it answers for the calibration functions, each from the others."""

    @property
    def groups(self) -> list[str]:
        """Those that have thresholds of their own."""
        return []

    @property
    def grouped(self) -> bool:
        return bool(self.groups)

    @abstractmethod
    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        """The band of the target, for consecutive blocks of functions."""

    @abstractmethod
    def on_tensors(
        self, operator: Operator, scorer: Scorer, request: Request, inputs: Tensors
    ) -> Ends:
        """As `bands` for these inputs, at the points and the level of the request."""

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
        q, rounding = self.thresholds(request), operator.rounding
        blocks = scorer.blocks(operator, request.query)
        for rows, query in zip(blocks, request.query.pieces(blocks), strict=True):
            prediction = scorer.predict(operator, query)
            own = q[rows] if len(q) > 1 else q
            yield prediction.center, *scorer.ends(prediction, own, rounding)

    def on_tensors(
        self, operator: Operator, scorer: Scorer, request: Request, inputs: Tensors
    ) -> Ends:
        prediction = scorer.on_tensors(operator, inputs, request.query)
        return prediction.center, *scorer.ends(
            prediction, self.thresholds(request), operator.rounding
        )
