"""`cross_calibrate`, which both trains and calibrates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.calibration import scorer_for
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.guarantees import FractionOfPoints, Guarantee
from cdeeponet.conformal.new_function import NewFunction
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.points.support import Support
from cdeeponet.conformal.reuse import CalibrationSample
from cdeeponet.conformal.scored import Scored
from cdeeponet.data.arrays import whole_number
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.repeats import WHICH_READING
from cdeeponet.data.splitting import number_by_appearance, shuffled
from cdeeponet.errors import GuaranteeError, SettingsError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin, fingerprints_of


def cross_calibrate(
    data: OperatorData,
    fit: Callable[[OperatorData], Operator] | None = None,
    folds: int = 10,
    score: str | ScoreFunction | None = None,
    guarantee: str | Guarantee = "pointwise",
    *,
    functional: Any = None,
    bounds: Any = None,
    seed: int = 0,
) -> Calibrated:
    """CV+, for too few runs to spare a calibration set. It guarantees only about 1 - 2α.

    Args:
        data: All the functions.
        fit: Makes an operator from training functions, once for each fold; by default `fit`.
        folds: Of equal size. Functions that are left over, or marked so, only ever train.
        seed: Chooses the folds.

    The other arguments are those of `calibrate`.
    """
    require_data(data, "data")
    scorer = scorer_for(data, guarantee, functional, bounds)
    is_free = ~np.isin(data.units, data.units[data.trains_only])
    count = len(np.unique(data.units[is_free]))
    if isinstance(scorer.guarantee, FractionOfPoints):
        raise GuaranteeError("No guarantee is known for CV+ with a fraction of the points.")
    if data.groups is not None or data.weights is not None:
        raise GuaranteeError("No guarantee is known for CV+ with groups or weights.")
    if whole_number(folds, "folds", least=2) > count:
        raise SettingsError(f"{folds} folds need as many independent functions, not {count}.")
    _require_one_reading(data)
    if fit is None:
        from cdeeponet.training import fitting  # which loads torch

        fit = fitting.fit
    fold_of = np.full(len(data), folds)
    fold_of[is_free] = shuffled(number_by_appearance(data.units[is_free]), seed) // (count // folds)
    operators, scored, units = [], [], []
    for fold in range(folds):
        held = data[fold_of == fold]
        operators.append(fit(data[fold_of != fold]))
        # A fold's channel sizes are its own, so the scorer takes none from the operator.
        scored.append(Scored.of(operators[-1], held, score, scorer))
        units.append(held.units)
    if any(own.scorer.score != scored[0].scorer.score for own in scored):
        raise GuaranteeError("The folds' operators suit different scores. Choose one with score=.")
    description = f"{folds} folds of {operators[0].origin.description}"
    origin = Origin(
        description, np.unique(fingerprints_of(data)), plausible=operators[0].origin.plausible
    )
    blend = Blend(operators, np.full((folds, 1), 1 / folds)).with_origin(origin)
    return Calibrated(
        blend,
        scored[0].scorer,
        Folds.of([own.scores for own in scored], units, NewFunction.of(data, ties=False)),
        Support.of(data, scorer.schema.masked),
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
