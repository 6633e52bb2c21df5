"""CV+: every function both trains and calibrates, in different folds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.fold_ends import outer_ends
from cdeeponet.conformal.new_function import NewFunction
from cdeeponet.conformal.rank import calibration_size, exact
from cdeeponet.conformal.rule import Ends, Law, Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.sorted_scores import SortedScores
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import LARGE, row_blocks
from cdeeponet.data.stored import Values
from cdeeponet.data.tensors import library_of
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator, Tensors

# A unit with several scores is stood for by evenly spaced ones, each rounded up, which can only
# widen the band. The model grows with their number, so few units get more than many do.
_FEWEST_FOR_A_UNIT, _IN_ALL = 16, 2048


@dataclass(frozen=True, eq=False)
class Folds(Rule):
    """Each end of the band is the k-th of the ends that each fold's scores give to its model."""

    scores: Array
    """`(folds, scores, cells)`, ascending and of equal mass."""
    size: int
    """The calibration units of all folds together."""
    rounded_to: int
    """k is rounded up to a multiple of this."""
    new_function: NewFunction

    @classmethod
    def of(cls, scores: list[Values], units: list[Array], new_function: NewFunction) -> "Folds":
        each = len(np.unique(units[0]))
        size, resolution = each * len(scores), 1
        if any(part.shape[:2] != (each, 1) for part in scores):
            resolution = max(_FEWEST_FOR_A_UNIT, 2 ** int(math.log2(_IN_ALL / size)))
        folds = [
            SortedScores.of(part, own, resolution=resolution)
            for part, own in zip(scores, units, strict=True)
        ]
        observed = np.any([fold.counts for fold in folds], axis=0)
        if any((fold.counts[observed] != each).any() for fold in folds):
            raise GuaranteeError(
                "CV+ needs folds of one size, but the mask hides a whole channel or location of "
                "some functions. Use the simultaneous guarantee, or a calibration set."
            )
        masses = np.tile(np.arange(1, each * resolution + 1) / resolution, (len(observed), 1))
        return cls(np.stack([fold.reaching(masses).T for fold in folds]), size, 1, new_function)

    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        assert isinstance(operator, Blend)
        folds, (top, outer) = len(self.scores), self._outermost(request)
        query, rounding = request.query, _largest_rounding(operator)
        values = query.domain.size * scorer.schema.channels
        for block in row_blocks(len(query), folds * values + query.width, LARGE // 4):
            part = query.take(block)
            found = [scorer.predict(fold, part) for fold in operator.parts]
            lower, upper = outer_ends(scorer, found, top, outer, rounding)
            center = np.mean([prediction.center for prediction in found], axis=0)
            yield center, np.minimum(lower, upper), np.maximum(lower, upper)

    def on_tensors(
        self, operator: Operator, scorer: Scorer, request: Request, inputs: Tensors
    ) -> Ends:
        assert isinstance(operator, Blend)
        found = [scorer.on_tensors(fold, inputs, request.query) for fold in operator.parts]
        lower, upper = outer_ends(
            scorer, found, *self._outermost(request), _largest_rounding(operator)
        )
        library, center = library_of(lower), sum(own.center for own in found) / len(found)
        return center, library.minimum(lower, upper), library.maximum(lower, upper)  # type: ignore[return-value]

    def _outermost(self, request: Request) -> tuple[Array, int]:
        """The scores that can give an end, and which end to take, counted from the outside."""
        request.refuse("CV+", "delta", "weights")
        if not np.isfinite(request.crowding):
            raise GuaranteeError(
                "No guarantee is known for CV+ at this choice of points. Ask at points like the "
                "calibration functions'."
            )
        folds, count, _ = self.scores.shape
        total, alpha = folds * count, request.crowded_alpha
        required = (self.size + 1) * (1 - alpha) * total / self.size
        k = math.ceil(required / self.rounded_to) * self.rounded_to
        # The k-th end is among the outermost few of each fold.
        outer = max(total - k, 0) + 1
        top = self.scores[:, -outer:]
        if k > total:
            top = np.full_like(top, np.inf)
            warn(
                f"The band is infinite: alpha={request.alpha} needs at least "
                f"{calibration_size(alpha)} functions in the folds, not {self.size}."
            )
        return top, outer

    def guaranteed(self, request: Request) -> float:
        """1 - 2α - min{2(1 - 1/K) / (n/K + 1), (1 - K/n) / (K + 1)}.

        At crowded points the last term grows by their factor.
        """
        n, folds = self.size, len(self.scores)
        slack = min(2 * (1 - 1 / folds) / (n / folds + 1), (1 - folds / n) / (folds + 1))
        return max(0.0, 1 - 2 * float(exact(request.alpha)) - request.crowding * slack)

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        level = f"{math.floor(1000 * self.guaranteed(request) + 1e-9) / 10}%"
        return (
            f"For {self.new_function.words('drawn like the others')}, {claim(level)}; CV+ usually "
            f"reaches {100 * (1 - request.alpha):.6g}%, but that is not guaranteed."
        )

    def law(self, request: Request) -> Law:
        return Law(self.guaranteed(request), 1.0, self.size)

    def state(self) -> dict[str, Any]:
        fields = {
            "scores": self.scores,
            "size": self.size,
            "rounded_to": self.rounded_to,
            "subject": self.new_function.state(),
        }
        return {"kind": "folds", "fields": fields}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Folds":
        fields = state["fields"]
        return cls(
            scores=fields["scores"],
            size=fields["size"],
            rounded_to=fields["rounded_to"],
            new_function=NewFunction.restore(fields["subject"]),
        )


def _largest_rounding(operator: Blend) -> Array | None:
    """Each end of the band is that of one fold's model."""
    found = [own for fold in operator.parts if (own := fold.rounding) is not None]
    return np.max(found, axis=0) if found else None
