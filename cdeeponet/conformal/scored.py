"""One pass over the calibration functions: their scores, with every check that needs them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.points.decision import Claim
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.scoring import require_inverse, scores_of
from cdeeponet.conformal.witness import Witness
from cdeeponet.data.arrays import Array, evenly_spaced, first_index
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.spill import SpillBuffer
from cdeeponet.data.stored import Values
from cdeeponet.errors import GuaranteeError, SettingsError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction
from cdeeponet.parallel import current_group

_CHECKED_VALUES, _CHECKED_BLOCKS = 2**13, 4


@dataclass(frozen=True, eq=False)
class Scored:
    scorer: Scorer
    """With the score that was used."""
    scores: Values
    """`(N, values, cells)`."""
    worst: Array | None
    """`(N, 1, C)`: the largest score of any value, where other points may need it."""
    witness: Witness | None

    @classmethod
    def of(
        cls,
        operator: Operator,
        data: OperatorData,
        score: str | ScoreFunction | None,
        scorer: Scorer,
    ) -> "Scored":
        """Refuses functions that the operator was trained on, and a score that breaks its
        contract. Without `score`, the one that suits the operator's spread is used."""
        _require_unseen(operator, data)
        given = None if score is None else registry.resolve(ScoreFunction, score)
        blocks = scorer.blocks(operator, data)
        checked = {rows.start for rows in blocks[:: -(-len(blocks) // _CHECKED_BLOCKS)]}

        @cache
        def suited(spread: bool) -> Scorer:
            natural = operator.natural_score or ("normalized" if spread else "residual")
            return replace(scorer, score=given or registry.resolve(ScoreFunction, natural))

        def work(rows: slice) -> tuple[bool, Array, Array | None, Witness | None]:
            block = data.block(rows)
            whole = scorer.predict_outputs(operator, block.query)
            spread = whole.below is not None
            own = suited(spread)
            prediction, (y, observed) = own.of_target(whole, block.query), own.truth(block)
            scores, worst = scores_of(own.score, prediction, y, observed), None
            if rows.start in checked:
                _check_some(own.score, prediction, y, scores)
            if Claim.of(own) is Claim.AVERAGE:
                worst = _worst(scores)
            elif Claim.of(own) is Claim.EXTREME:
                worst = _worst(scores_of(own.score, whole, block.values, block.observed))
            witness = None if rows.start else Witness.of(own, block.query, prediction, scores)
            return spread, own.reduced(scores, prediction, block.domain), worst, witness

        buffer, worsts, witnesses = SpillBuffer(len(data), spill=True), [], []
        for spread, scores, worst, witness in current_group().map(work, blocks):  # noqa: B007
            buffer.add(scores)
            if worst is not None:
                worsts.append(worst)
            witnesses.append(witness)
        all_worst = np.concatenate(worsts) if worsts else None
        return cls(suited(spread), buffer.values(), all_worst, witnesses[0])


def require_operator(operator: Operator) -> None:
    if not isinstance(operator, Operator):
        raise SettingsError(f"Expected the result of fit or wrap; got {type(operator).__name__}.")


def require_drawn_at_random(data: OperatorData) -> None:
    if data.trains_only.any():
        raise GuaranteeError(
            f"Marked trains_only: {data.named(data.trains_only)}. Such runs are not like new "
            "ones, and would void the guarantee. Calibrate on data[~data.trains_only]."
        )


def _require_unseen(operator: Operator, data: OperatorData) -> None:
    require_operator(operator)
    require_drawn_at_random(data)
    seen = operator.origin.has_trained_on(data)
    if seen.any():
        raise GuaranteeError(
            f"{seen.sum()} of the {len(data)} calibration functions, or their clusters, were used "
            f"in training (the first at index {first_index(seen)[0]}), which would void the "
            "guarantee. Take both sets from one call of data.split(...)."
        )


def _check_some(score: ScoreFunction, prediction: Prediction, y: Array, scores: Array) -> None:
    """Whole functions, since a score may look along one."""
    count = int(np.clip(_CHECKED_VALUES // y[0].size, 1, max(1, len(y) - 1)))
    rows = evenly_spaced(len(y), count)
    require_inverse(score, prediction.take(rows), y[rows], scores[rows])


def _worst(scores: Array) -> Array:
    """`max` is quicker than `fmax`, but only where every value was observed."""
    worst = scores.max(axis=1, keepdims=True)
    return np.fmax.reduce(scores, axis=1, keepdims=True) if np.isnan(worst).any() else worst
