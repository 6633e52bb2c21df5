"""`fit_and_calibrate`, which decides how to spend the runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.allotment import FEW_RUNS, Allotment
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.calibration import calibrate, diverged_among, scorer_for
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.guarantees import Guarantee
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.points.support import Support
from cdeeponet.conformal.reuse import CalibrationSample
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.interfaces.context import WINDOW
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import fingerprints_of
from cdeeponet.operators.solvable import Solvable


def fit_and_calibrate(
    data: OperatorData,
    model: str | OperatorModel | Operator = "auto",
    head: str | UncertaintyHead = "scale",
    score: str | ScoreFunction | None = None,
    guarantee: str | Guarantee = "pointwise",
    *,
    alpha: float = 0.05,
    delta: float | None = None,
    functional: Any = None,
    bounds: Any = None,
    shift_to: Any = None,
    seed: int = 0,
    **training: Any,
) -> Calibrated:
    """From all the runs to bands, with the promise 1 - α.

    A random part of the runs chooses and trains the model, and the rest calibrate. With up to 500
    runs, a `kernel` or `gp` model is then solved for all of them, and gets a full-conformal band.
    Too few runs are refused before any work.

    Args:
        data: All the functions. `Calibrated.leave_one_out` gives figures without a test set.
        alpha: The smallest miss rate that will be asked for. It sets how many runs calibrate.
        delta: If bands will be asked for with this `delta`.
        seed: For the split and for training.
        training: The other keywords of `fit`.

    The other arguments are those of `fit` and `calibrate`.
    """
    require_data(data, "data")
    scorer = scorer_for(data, guarantee, functional, bounds)
    train, cal = Allotment.of(data, scorer, alpha, delta, shift_to is not None).parts(data, seed)
    from cdeeponet.training.fitting import fit  # which loads torch

    operator = fit(train, model, head, seed=seed, alpha=alpha, **training)
    is_usual = registry.name_of(registry.resolve(UncertaintyHead, head)) == "scale" and not score
    is_plain = delta is None and shift_to is None and _allows_full_conformal(data, scorer)
    center = next(iter(operator.parts), None)
    if is_usual and is_plain and isinstance(center, Solvable) and not isinstance(model, Operator):
        return _solved_for_all(operator, center, data, train, cal, scorer)
    return calibrate(
        operator, cal, score, guarantee, functional=functional, bounds=bounds, shift_to=shift_to
    )


def _allows_full_conformal(data: OperatorData, scorer: Scorer) -> bool:
    """It needs few whole functions that each count once, and promises each location apart."""
    is_small = len(data) <= FEW_RUNS and len(data) * data.domain.size * data.channels <= WINDOW
    has_labels = any(own is not None for own in (data.groups, data.clusters, data.weights))
    by_location = not scorer.guarantee.joint and scorer.functional is None
    return is_small and by_location and not (has_labels or data.masked or data.repeated.any())


def _solved_for_all(
    operator: Operator,
    center: Solvable,
    data: OperatorData,
    train: OperatorData,
    cal: OperatorData,
    scorer: Scorer,
) -> Calibrated:
    """All that the closed form has tuned comes from `train`, as the theorem needs."""
    origin = operator.origin
    diverged = diverged_among(cal, origin)
    trained = train.places
    if origin.plausible:
        trained = trained[~origin.plausible.diverged(train)]
    order = np.argsort(data.places)
    places = np.r_[trained, cal.places[~diverged]]
    solved = data.block(order[np.searchsorted(data.places, places, sorter=order)])
    note = (
        f"all {len(solved)} train. {len(trained)} of them tuned the model, and the others "
        "calibrate it by full conformal prediction"
    )
    origin = replace(
        origin,
        description=f"{origin.description.rpartition(' with the ')[0]}, solved for every run",
        seen=np.union1d(origin.seen, fingerprints_of(solved)),
        notes=origin.notes | {"Runs": note},
        curves=center.own_origin.curves,
    )
    return Calibrated(
        center.solved_for(solved).with_origin(origin),
        scorer,
        Full(cal.query.fingerprints[~diverged], int(diverged.sum())),
        Support.of(cal, scorer.schema.masked),
        NoveltyDetector.of(cal, origin.sketch),
        CalibrationSample.of(cal),
        (None,),
    )
