"""CV+: every function both trains and calibrates, in different folds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.ladder import Ladder
from cdeeponet.conformal.rank import calibration_size, rank
from cdeeponet.conformal.rule import Ends, Law, Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array, chunks
from cdeeponet.data.stored import Values
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator

# Rungs for each function that has several scores. Each fold's mass is rounded down to a
# sixteenth, which can only widen the band.
_RESOLUTION = 16


@dataclass(frozen=True, eq=False)
class Folds(Rule):
    """Each end of the band is the k-th of the ends that each fold's scores give to its model."""

    rungs: Array
    """`(folds, rungs, cells)`."""
    size: int
    """The calibration units of all folds together."""

    @classmethod
    def of(cls, scores: list[Values], units: list[Array]) -> "Folds":
        each = len(np.unique(units[0]))
        single = all(part.shape[:2] == (each, 1) for part in scores)
        ladders = [
            Ladder.of(*fold, 1 if single else _RESOLUTION)
            for fold in zip(scores, units, strict=True)
        ]
        if any((ladder.counts != each).any() for ladder in ladders):
            raise GuaranteeError(
                "CV+ needs folds of one size, but the mask hides a whole channel or location of "
                "some functions. Use the simultaneous guarantee, or a calibration set."
            )
        return cls(np.stack([ladder.rungs[:, :-1].T for ladder in ladders]), each * len(ladders))

    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        request.refuse("CV+", "delta", "weights")
        assert isinstance(operator, Blend)
        k, (folds, count, _) = rank(self.size, request.alpha), self.rungs.shape
        if k > self.size:
            warn(
                f"The band is infinite: alpha={request.alpha} needs at least "
                f"{calibration_size(request.alpha)} functions in the folds, not {self.size}."
            )
        # The k-th end is among the outermost few of each fold.
        outer = max(self.size - k, 0) * (folds * count // self.size) + 1
        top = self.rungs[:, -outer:] if k <= self.size else np.full_like(self.rungs[:, :1], np.inf)
        query = request.query
        values = query.domain.size * scorer.layout.channels
        for block in chunks(len(query), folds * values + query.width, 2**21):
            part = query.take(block)
            found = [scorer.predict(fold, part) for fold in operator.parts]
            for rows in chunks(len(part), folds * top.shape[1] * values, 2**21):
                each = np.arange(len(part))[rows]
                tiled = np.tile(each, top.shape[1])
                ends = [
                    scorer.ends(prediction.take(tiled), np.repeat(q, len(each), axis=0))
                    for prediction, q in zip(found, top, strict=True)
                ]
                center = np.mean([prediction.center[rows] for prediction in found], axis=0)
                lower, upper = (
                    np.reshape(side, (-1, *center.shape)) for side in zip(*ends, strict=True)
                )
                lower = np.partition(lower, outer - 1, axis=0)[outer - 1]
                upper = np.partition(upper, -outer, axis=0)[-outer]
                yield center, np.minimum(lower, upper), np.maximum(lower, upper)

    def guaranteed(self, alpha: float) -> float:
        """1 - 2α - min{2(1 - 1/K) / (n/K + 1), (1 - K/n) / (K + 1)}."""
        n, folds = self.size, len(self.rungs)
        slack = min(2 * (1 - 1 / folds) / (n / folds + 1), (1 - folds / n) / (folds + 1))
        return max(0.0, 1 - 2 * alpha - slack)

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        level = f"{math.floor(1000 * self.guaranteed(request.alpha) + 1e-9) / 10}%"
        return (
            f"For a new function drawn like the others, {claim(level)}; CV+ usually reaches "
            f"{100 * (1 - request.alpha):.6g}%, but that is not guaranteed."
        )

    def law(self, request: Request) -> Law:
        return Law(self.guaranteed(request.alpha), 1.0, self.size)

    def state(self) -> dict[str, Any]:
        return {"kind": "folds", "fields": vars(self)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Folds":
        return cls(**state["fields"])
