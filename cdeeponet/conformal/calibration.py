"""`calibrate`: from functions with known outputs to bands."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.bounds import as_bounds
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.functionals import Functional
from cdeeponet.conformal.group_scores import GroupScores, readings_of
from cdeeponet.conformal.guarantees import Guarantee, PerLocation, PerTime, Pointwise, as_guarantee
from cdeeponet.conformal.new_function import NewFunction
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.points.support import Support
from cdeeponet.conformal.reuse import CalibrationSample
from cdeeponet.conformal.rollouts import limits_of_states
from cdeeponet.conformal.rule import Thresholds
from cdeeponet.conformal.scored import Scored, require_operator
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted, effective_size
from cdeeponet.conformal.split import Split
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.domain import Domain
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.query import Query
from cdeeponet.data.ratio import LikelihoodRatio
from cdeeponet.data.repeats import TIES
from cdeeponet.data.schema import Schema
from cdeeponet.errors import GuaranteeError, SettingsError, warn
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.given import takes_predictions
from cdeeponet.operators.given_schema import with_predictions_as_inputs
from cdeeponet.operators.operator import Operator


def calibrate(
    operator: Operator,
    data: OperatorData,
    score: str | ScoreFunction | None = None,
    guarantee: str | Guarantee = "pointwise",
    *,
    functional: Any = None,
    bounds: Any = None,
    shift_to: Any = None,
) -> Calibrated:
    """Calibrate once; the level is chosen when predicting.

    Args:
        operator: From `fit` or `wrap`.
        data: Functions that played no part in making the operator. Their groups, clusters,
            weights and equal inputs shape the guarantee.
        score: A name or an instance; by default the one that suits the operator's spread.
        guarantee: "pointwise", "per-location", "simultaneous" or a `FractionOfPoints`. On a mesh,
            "area", "volume" or "length" is like "pointwise" for a share of that.
        functional: Give an interval for "max", "min", "mean" or "integral" of the output, for
            its sum with an array of weights, or for a function of an array of outputs.
        bounds: `(lowest, highest)` that the truth obeys, each None, a number or one per channel;
            or a dict of such pairs by the names of the outputs.
        shift_to: Unlabelled inputs like those to come, from which weights are estimated.
    """
    require_data(data, "The calibration data")
    require_operator(operator)
    origin = operator.origin
    data = data.aligned_to(origin.schema)
    if takes_predictions(operator):  # which may be equal for different inputs
        data = data.assuming(TIES).aligned_to(with_predictions_as_inputs(Schema.of(data)))
    coming = None
    if shift_to is not None:
        if data.domain.meshes:
            raise SettingsError("shift_to= takes no meshes. Give the calibration runs weights.")
        if data.weights is not None:
            raise SettingsError("Give either weights in the data or shift_to=, not both.")
        coming = Query.of(Schema.of(data).aligned_inputs(shift_to)[0], Domain.of(None))
        coming.require_shapes(data.query.shapes)
    scorer = scorer_for(data, guarantee, functional, bounds)
    scored = Scored.of(operator, data, score, replace(scorer, channel_units=origin.channel_units))
    if origin.plausible and (diverged := origin.plausible.diverged(data)).any():
        warn(
            f"Of the {len(data)} calibration functions, {data.named(diverged)} diverged. They "
            "count as misses, and once they use up alpha, the band is useless. For a "
            "promise about runs that finish, leave their outputs empty in the file."
        )
    sketch = origin.sketch
    if data.evolution and sketch and sketch.shapes != data.query.shapes:
        sketch = None  # of a driving signal of another length
    novelty = NoveltyDetector.of(data, sketch, coming)
    ratio = LikelihoodRatio.between(data.query, coming, novelty.sketch) if coming else None
    rule = rule_for(operator, data, scored, ratio)
    support, sample = Support.of(data, scorer.schema.masked), CalibrationSample.of(data)
    return Calibrated(operator, scored.scorer, rule, support, novelty, sample, (scored.witness,))


def rule_for(
    operator: Operator, data: OperatorData, scored: Scored, ratio: LikelihoodRatio | None
) -> Thresholds:
    """The thresholds of these scores, under the labels and weights of their functions."""
    weights = ratio(data.query) if ratio else data.weights
    size = None if weights is None else effective_size(data, weights)
    readings = readings_of(data, operator.origin)
    scores = {
        group: GroupScores.of(
            scored.scores, scored.worst, np.arange(len(data))[rows], readings, weights
        )
        for group, rows in rows_by_group(data.groups).items()
    }
    new_function = NewFunction.of(data, ties=len(readings) > 1)
    if size is None:
        return Split(scores, new_function)
    return Shifted(scores, new_function, size, ratio)


def scorer_for(
    data: OperatorData, guarantee: str | Guarantee, functional: Any, bounds: Any
) -> Scorer:
    """With the plainest score as yet. Refuses all that can be refused before training."""
    guarantee = as_guarantee(guarantee)
    if data.evolution and functional is None and isinstance(guarantee, Pointwise):
        guarantee = PerTime()
    is_by_time = functional is None and isinstance(guarantee, PerTime | PerLocation)
    if data.evolution and not is_by_time and data.masked:
        raise GuaranteeError(
            "A promise about a whole trajectory needs calibration runs of one length, since the "
            "long ones would miss more often. Cut them alike, or use the pointwise guarantee."
        )
    if isinstance(guarantee, PerTime) and not data.evolution:
        raise GuaranteeError("A promise for each time needs data from cd.trajectories.")
    scorer = Scorer(
        registry.resolve(ScoreFunction, "residual"),
        guarantee,
        Schema.of(data),
        None if functional is None else Functional.of(functional, data),
        None if bounds is None else as_bounds(bounds, data.names, data.channels),
        None,
        limits_of_states(data) if data.evolution else None,
    )
    if isinstance(scorer.guarantee, PerLocation) and functional is None and not data.domain.shared:
        raise GuaranteeError(
            "A per-location band needs a grid that all functions share. Use the pointwise or "
            "simultaneous guarantee."
        )
    _require_measure(scorer, data)
    scorer.truth(data.block(slice(1)))
    scorer.require_bounds(data)
    return scorer


def _require_measure(scorer: Scorer, data: OperatorData) -> None:
    """For a promise about a share of a mesh."""
    wanted, mesh = scorer.guarantee.measure, data.domain.first_mesh
    if wanted is None:
        return
    if scorer.functional:
        raise GuaranteeError(f"A functional is one number, and has no share of the {wanted}.")
    if not (mesh and mesh.dimension):
        raise GuaranteeError(
            f"A share of the {wanted} needs the cells of a mesh. Give them with cells= or --cells."
        )
    if mesh.measure_name != wanted:
        raise GuaranteeError(
            f"The cells of this mesh have no {wanted}. Ask for a share of the {mesh.measure_name}."
        )
