"""`calibrate` and `cross_calibrate`: from functions with known outputs to bands."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import cdeeponet
from cdeeponet import registry
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.functionals import Functional
from cdeeponet.conformal.group_scores import GroupScores, readings_of
from cdeeponet.conformal.guarantees import FractionOfPoints, Guarantee, PerLocation, as_guarantee
from cdeeponet.conformal.layout import Layout
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.points.support import Support
from cdeeponet.conformal.reuse import CalibrationSample
from cdeeponet.conformal.rule import Rule
from cdeeponet.conformal.scored import Scored, require_operator
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted, effective_size
from cdeeponet.conformal.split import Split
from cdeeponet.conformal.subject import Subject
from cdeeponet.data.arrays import Array, whole_number
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.domain import Domain
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.query import Query, as_inputs
from cdeeponet.data.ratio import LikelihoodRatio
from cdeeponet.data.repeats import TIES, WHICH_READING
from cdeeponet.data.splitting import shuffled
from cdeeponet.errors import GuaranteeError, SettingsError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.given import takes_predictions
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin, fingerprints_of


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
        data: Functions that played no part in making the operator. Their groups, clusters,
            weights and equal inputs shape the guarantee.
        score: A name or an instance; by default the one that suits the operator's spread.
        guarantee: "pointwise", "per-location", "simultaneous" or a `FractionOfPoints`.
        functional: Give an interval for "max", "min", "mean" or "integral" of the output, for
            its sum with an array of weights, or for a function of an array of outputs.
        bounds: `(lowest, highest)` that the truth obeys, each None, a number or one per channel.
        shift_to: Unlabelled inputs like those to come, from which weights are estimated.
    """
    require_data(data, "The calibration data")
    require_operator(operator)
    if takes_predictions(operator):  # which may be equal for different inputs
        data = data.assuming(TIES)
    coming = None
    if shift_to is not None:
        if data.weights is not None:
            raise SettingsError("Give either weights in the data or shift_to=, not both.")
        coming = Query(as_inputs(shift_to), Domain.of(None))
        coming.require_shapes(data.query.shapes)
    scorer = scorer_for(data, guarantee, functional, bounds)
    scored = Scored.of(
        operator, data, score, replace(scorer, channel_units=operator.origin.channel_units)
    )
    novelty = NoveltyDetector.of(data, operator.origin.sketch, coming)
    ratio = LikelihoodRatio.between(data.query, coming, novelty.sketch) if coming else None
    rule = _rule(operator, data, scored, ratio)
    support, sample = Support.of(data, scorer.layout.masked), CalibrationSample.of(data)
    return Calibrated(operator, scored.scorer, rule, support, novelty, sample, (scored.witness,))


def _rule(
    operator: Operator, data: OperatorData, scored: Scored, ratio: LikelihoodRatio | None
) -> Rule:
    weights = ratio(data.query) if ratio else data.weights
    size = None if weights is None else effective_size(data, weights)
    readings = readings_of(data, operator.origin)
    scores = {
        group: GroupScores.of(
            scored.scores, scored.worst, np.arange(len(data))[rows], readings, weights
        )
        for group, rows in rows_by_group(data.groups).items()
    }
    subject = Subject.of(data, ties=len(readings) > 1)
    return Split(scores, subject) if size is None else Shifted(scores, subject, size, ratio)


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
    _require_one_reading(data)
    fit = fit or cdeeponet.fit
    fold_of = shuffled(data.units, seed) // (count // folds)
    operators, scored, units = [], [], []
    for fold in range(folds):
        held = data[fold_of == fold]
        operators.append(fit(data[fold_of != fold]))
        # A fold's channel sizes are its own, so the scorer takes none from the operator.
        scored.append(Scored.of(operators[-1], held, score, scorer))
        units.append(held.units)
    if any(own.scorer.score != scored[0].scorer.score for own in scored):
        raise GuaranteeError("The folds' operators suit different scores. Choose one with score=.")
    blend = Blend(operators, np.full((folds, 1), 1 / folds))
    seen = np.union1d(fingerprints_of(data), blend.origin.seen)
    blend.origin = Origin(f"{folds} folds of {operators[0].origin.description}", seen)
    return Calibrated(
        blend,
        scored[0].scorer,
        Folds.of([own.scores for own in scored], units, Subject.of(data, ties=False)),
        Support.of(data, scorer.layout.masked),
        NoveltyDetector.of(data, None),
        CalibrationSample.of(data),
        tuple(own.witness for own in scored),
    )


def _require_one_reading(data: OperatorData) -> None:
    """CV+ counts each design once. That serves ties only if they weigh the designs much alike."""
    if data.equal_inputs or not data.has_replicates:
        return
    first_of_draw = np.unique(data.draws, return_index=True)[1]
    shares = np.bincount(data.units[first_of_draw]) / len(first_of_draw)
    if np.abs(shares - 1 / len(shares)).sum() / 2 > 0.05:
        raise GuaranteeError(f"CV+ cannot serve both readings of equal inputs. {WHICH_READING}")


def scorer_for(
    data: OperatorData, guarantee: str | Guarantee, functional: Any, bounds: Any
) -> Scorer:
    """With the plainest score as yet. Refuses all that can be refused before training."""
    scorer = Scorer(
        registry.resolve(ScoreFunction, "residual"),
        as_guarantee(guarantee),
        Layout.of(data),
        None if functional is None else Functional.of(functional, data),
        None if bounds is None else _bounds(bounds),
        None,
    )
    if isinstance(scorer.guarantee, PerLocation) and functional is None and not data.domain.shared:
        raise GuaranteeError(
            "A per-location band needs a grid that all functions share. Use the pointwise or "
            "simultaneous guarantee."
        )
    scorer.truth(data.block(slice(1)))
    scorer.require_bounds(data)
    return scorer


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
