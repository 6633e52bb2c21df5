"""`calibrate` and `cross_calibrate`: from functions with known outputs to bands."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

import cdeeponet
from cdeeponet import registry, team
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.familiarity import Familiarity
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.functionals import Functional
from cdeeponet.conformal.guarantees import FractionOfPoints, Guarantee, as_guarantee
from cdeeponet.conformal.ladder import Ladder
from cdeeponet.conformal.layout import Layout
from cdeeponet.conformal.rule import Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array, first_index, whole_number
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.domain import Domain
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.query import Query, as_inputs
from cdeeponet.data.ratio import LikelihoodRatio
from cdeeponet.data.splitting import shuffled
from cdeeponet.data.spool import Spool
from cdeeponet.data.stored import Values, view
from cdeeponet.errors import GuaranteeError, SettingsError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin


def calibrate(
    operator: Operator,
    data: OperatorData,
    score: str | ScoreFunction | None = None,
    guarantee: str | Guarantee = "pointwise",
    *,
    functional: Any = None,
    bounds: tuple[Any, Any] | None = None,
    shift_to: Any = None,
) -> Calibrated:
    """Calibrate once; the level is chosen when predicting.

    Args:
        operator: From `fit` or `wrap`.
        data: Functions that played no part in making the operator. Their groups, clusters and
            weights shape the guarantee.
        score: A name or an instance; by default the one that suits the operator's spread.
        guarantee: "pointwise", "per-location", "simultaneous" or a `FractionOfPoints`.
        functional: Give an interval for "max", "min", "mean" or "integral" of the output, for
            its sum with an array of weights, or for a function of an array of outputs.
        bounds: `(lowest, highest)` that the truth obeys, each None, a number or one per channel.
        shift_to: Unlabelled inputs like those to come, from which weights are estimated.
    """
    require_data(data, "The calibration data")
    scorer, scores = _score(operator, data, score, scorer_for(data, guarantee, functional, bounds))
    familiarity = Familiarity.of(data, operator.origin.sketch)
    rule: Rule
    if shift_to is not None:
        if data.weights is not None:
            raise SettingsError("Give either weights in the data or shift_to=, not both.")
        after = Query(as_inputs(shift_to), Domain.of(None))
        after.require_shapes(data.query.shapes)
        rule = Shifted.of(
            np.asarray(scores), data, LikelihoodRatio.between(data.query, after, familiarity.sketch)
        )
    elif data.weights is not None:
        rule = Shifted.of(np.asarray(scores), data, None)
    else:
        groups = rows_by_group(data.groups).items()
        ladders = {key: Ladder.of(view(scores, rows), data.units[rows]) for key, rows in groups}
        rule = Split(ladders, clustered=len(data.representatives) < len(data))
    return Calibrated(operator, scorer, rule, familiarity)


def cross_calibrate(
    data: OperatorData,
    fit: Callable[[OperatorData], Operator] | None = None,
    folds: int = 10,
    score: str | ScoreFunction | None = None,
    guarantee: str | Guarantee = "pointwise",
    *,
    functional: Any = None,
    bounds: tuple[Any, Any] | None = None,
    seed: int = 0,
) -> Calibrated:
    """CV+, for too few runs to spare a calibration set. It guarantees only about 1 - 2α.

    Args:
        data: All the functions.
        fit: Makes an operator from training functions, once for each fold; by default `fit`.
        folds: Of equal size. Functions that are left over only ever train.
        seed: Chooses the folds.

    The other arguments are those of `calibrate`.
    """
    require_data(data, "data")
    scorer, count = scorer_for(data, guarantee, functional, bounds), len(data.representatives)
    if isinstance(scorer.guarantee, FractionOfPoints):
        raise GuaranteeError("No guarantee is known for CV+ with a fraction of the points.")
    if data.groups is not None or data.weights is not None:
        raise GuaranteeError("No guarantee is known for CV+ with groups or weights.")
    if whole_number(folds, "folds", least=2) > count:
        raise SettingsError(f"{folds} folds need as many independent functions, not {count}.")
    fit = fit or cdeeponet.fit
    fold_of = shuffled(data.units, seed) // (count // folds)
    operators, scores, units = [], [], []
    for fold in range(folds):
        held = data[fold_of == fold]
        operators.append(fit(data[fold_of != fold]))
        # A fold's channel sizes are its own, so none are shared between the folds.
        scorer, found = _score(operators[-1], held, score, scorer, own_units=False)
        scores.append(found)
        units.append(held.units)
    blend = Blend(operators, np.full((folds, 1), 1 / folds))
    seen = np.concatenate([data.query.fingerprints, *(part.origin.seen for part in operators)])
    blend.origin = Origin(f"{folds} folds of {operators[0].origin.description}", np.unique(seen))
    return Calibrated(blend, scorer, Folds.of(scores, units), Familiarity.of(data, None))


def scorer_for(
    data: OperatorData, guarantee: str | Guarantee, functional: Any, bounds: Any
) -> Scorer:
    """With the plainest score as yet. Refuses all that can be refused before training."""
    scorer = Scorer(
        registry.resolve(ScoreFunction, "residual"),
        as_guarantee(guarantee),
        Layout.of(data),
        None if functional is None else Functional.of(functional),
        None if bounds is None else _bounds(bounds),
        None,
    )
    scorer.require_points(data.domain)
    scorer.truth(data.block(slice(1)))
    scorer.require_bounds(data)
    return scorer


def _score(
    operator: Operator,
    data: OperatorData,
    score: str | ScoreFunction | None,
    scorer: Scorer,
    own_units: bool = True,
) -> tuple[Scorer, Values]:
    if not isinstance(operator, Operator):
        raise SettingsError(f"Expected the result of fit or wrap; got {type(operator).__name__}.")
    seen = operator.origin.has_seen(data.query) | operator.origin.has_seen_cluster(data)
    if seen.any():
        raise GuaranteeError(
            f"{seen.sum()} of the {len(data)} calibration functions, or their clusters, were used "
            f"in training (the first at index {first_index(seen)[0]}), which would void the "
            "guarantee. Take both sets from one call of data.split(...)."
        )
    given = None if score is None else registry.resolve(ScoreFunction, score)
    scorer = replace(scorer, channel_units=operator.origin.channel_units if own_units else None)

    @cache
    def suited(spread: bool) -> Scorer:
        natural = operator.natural_score or ("normalized" if spread else "residual")
        return replace(scorer, score=given or registry.resolve(ScoreFunction, natural))

    def work(rows: slice) -> tuple[bool, Array]:
        block = data.block(rows)
        prediction = scorer.predict(operator, block.query)
        spread = prediction.below is not None
        return spread, suited(spread).scores(prediction, block)

    spool, blocks = Spool(len(data), spill=True), scorer.blocks(operator, data.query, data.on_disk)
    for spread, scores in team.current().map(work, blocks):  # noqa: B007
        spool.add(scores)
    return suited(spread), spool.values()


def _bounds(bounds: Any) -> Array:
    try:
        low, high = bounds
        sides = np.broadcast_arrays(
            -np.inf if low is None else low, np.inf if high is None else high
        )
        limits = np.array(sides, dtype=np.float64).reshape(2, -1)
    except (TypeError, ValueError):
        limits = np.full((2, 1), np.nan)
    if not (limits[0] < limits[1]).all():
        raise SettingsError(f"bounds must be (lowest, highest), in that order; got {bounds!r}.")
    return limits
