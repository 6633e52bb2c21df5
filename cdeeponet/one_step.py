"""`fit_and_calibrate`, which decides how to spend the runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.allotment import FEW_RUNS, Allotment
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.calibration import calibrate, scorer_for
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.guarantees import Guarantee
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.split import Split
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.interfaces.context import WINDOW
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.networks.spread import SpreadOperator
from cdeeponet.networks.torch_state import plain_torch
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin, fingerprints_of
from cdeeponet.operators.solvable import Solvable
from cdeeponet.training.fitting import fit

_SOLVED, _RUNS = ", solved for every run", "Runs"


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
    operator = fit(train, model, head, seed=seed, alpha=alpha, **training)
    calibrated = calibrate(
        operator, cal, score, guarantee, functional=functional, bounds=bounds, shift_to=shift_to
    )
    is_usual = registry.name_of(registry.resolve(UncertaintyHead, head)) == "scale" and not score
    is_plain = delta is None and shift_to is None and _allows_full_conformal(data, scorer)
    is_solvable = isinstance(operator, SpreadOperator) and isinstance(operator.base, Solvable)
    if is_usual and is_plain and is_solvable and not isinstance(model, Operator):
        return _solved_for_all(calibrated, data, train, cal)
    return calibrated


def for_calibrating_again(calibrated: Calibrated, data: OperatorData) -> Operator:
    """The operator of a full-conformal model. If these functions hold both those that calibrated
    it and those that tuned it, it is solved without the first, which may then calibrate anew."""
    operator, rule, grid = calibrated.operator, calibrated.rule, calibrated.scorer.schema.grid
    assert isinstance(rule, Full) and grid is not None
    data, origin = calibrated.aligned(data), operator.origin
    calibrates = np.isin(data.query.fingerprints, rule.fingerprints)
    tuned = origin.has_trained_on(data) & ~calibrates
    if not (calibrates.any() and tuned.any()) or data.masked or not grid.same_grid(data.domain):
        return operator
    origin = replace(
        origin,
        description=origin.description.removesuffix(_SOLVED),
        seen=np.setdiff1d(origin.seen, rule.fingerprints),
        notes={key: note for key, note in origin.notes.items() if key != _RUNS},
    )
    return _solved(operator, _without_diverged(data[tuned], origin), origin)


def _allows_full_conformal(data: OperatorData, scorer: Scorer) -> bool:
    """It needs few whole functions that each count once, and promises each location apart."""
    is_small = len(data) <= FEW_RUNS and len(data) * data.domain.size * data.channels <= WINDOW
    has_labels = any(own is not None for own in (data.groups, data.clusters, data.weights))
    by_location = not scorer.guarantee.joint and scorer.functional is None
    return is_small and by_location and not (has_labels or data.masked or data.repeated.any())


def _solved_for_all(
    calibrated: Calibrated, data: OperatorData, train: OperatorData, cal: OperatorData
) -> Calibrated:
    """All that the closed form has tuned comes from `train`, as the theorem needs."""
    origin, split = calibrated.operator.origin, calibrated.rule
    assert isinstance(split, Split)
    if origin.plausible and origin.plausible.diverged(cal).all():
        return calibrated
    train, kept = _without_diverged(train, origin), _without_diverged(cal, origin)
    order = np.argsort(data.places)
    solved = data[
        order[np.searchsorted(data.places, np.r_[train.places, kept.places], sorter=order)]
    ]
    note = (
        f"all {len(solved)} train. {len(train)} of them tuned the model, and the others "
        "calibrate it by full conformal prediction"
    )
    origin = replace(
        origin,
        description=origin.description + _SOLVED,
        seen=np.union1d(origin.seen, fingerprints_of(solved)),
        notes=origin.notes | {_RUNS: note},
    )
    return replace(
        calibrated,
        operator=_solved(calibrated.operator, solved, origin),
        rule=Full(kept.query.fingerprints, len(cal) - len(kept), split),
        witnesses=(None,),
    )


def _without_diverged(data: OperatorData, origin: Origin) -> OperatorData:
    return data[~origin.plausible.diverged(data)] if origin.plausible else data


def _solved(operator: Operator, data: OperatorData, origin: Origin) -> Operator:
    """With its closed form solved for these functions. It keeps its spread."""
    assert isinstance(operator, SpreadOperator) and isinstance(operator.base, Solvable)
    with plain_torch(operator.device):
        base = operator.base.solved_for(data.block()).having_seen(origin.seen)
    return operator.with_base(base).with_origin(origin)
