"""`fit_and_calibrate`, which decides how to spend the runs."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.allotment import FEW_RUNS, Allotment, without_stray_repeats
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.calibration import calibrate, scorer_for
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.guarantees import Guarantee
from cdeeponet.conformal.rounded_copy import require_same_digits
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.errors import TrainingError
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
    if len(used := without_stray_repeats(data)) < len(data):
        calibrated = _for_new_inputs(calibrated, data.named(~np.isin(data.places, used.places)))
    is_usual = registry.name_of(registry.resolve(UncertaintyHead, head)) == "scale" and not score
    is_plain = delta is None and shift_to is None and _allows_full_conformal(used, scorer)
    if is_usual and is_plain and not isinstance(model, Operator) and _can_solve_for(operator, used):
        with suppress(TrainingError):  # rounding may leave the larger matrix singular
            return _solved_for_all(calibrated, used, train, cal)
    return calibrated


def for_calibrating_again(calibrated: Calibrated, data: OperatorData) -> Operator:
    """The operator of a full-conformal model. If these functions hold both those that calibrated
    it and those that tuned it, it is solved without the first, which may then calibrate anew."""
    operator, rule, grid = calibrated.operator, calibrated.rule, calibrated.scorer.schema.grid
    assert isinstance(rule, Full) and grid is not None
    data, origin = calibrated.aligned(data), operator.origin
    calibrates = np.isin(data.query.fingerprints, rule.fingerprints)
    tuned = origin.has_trained_on(data) & ~calibrates
    if not (calibrates.any() and tuned.any() and grid.same_grid(data.domain)):
        return operator
    if not _can_solve_for(operator, tuning := without_stray_repeats(data[tuned])):
        return operator
    origin = replace(
        origin,
        description=origin.description.removesuffix(_SOLVED),
        seen=np.setdiff1d(origin.seen, rule.fingerprints),
        notes={key: note for key, note in origin.notes.items() if key != _RUNS},
    )
    return _solved(operator, tuning, _usable(operator, tuning)[0], origin)


def held_out(calibrated: Calibrated, data: OperatorData) -> tuple[Operator, OperatorData]:
    """An operator of this model, and those of these functions on which it can be judged.

    Under full conformal prediction it is solved anew, without the calibration functions. Raises
    `GuaranteeError` if there are no such functions, or if they cannot be told.
    """
    operator, data = calibrated.operator, calibrated.aligned(data)
    require_same_digits(calibrated, data)
    if isinstance(calibrated.rule, Full):
        operator = for_calibrating_again(calibrated, data)
    return operator, operator.unseen(data)


def _for_new_inputs(calibrated: Calibrated, repeats: str) -> Calibrated:
    """Says that these runs were left out, and what the promise is then about."""
    rule = calibrated.rule
    assert isinstance(rule, Split | Shifted)
    return replace(
        calibrated,
        operator=calibrated.operator.with_notes({"Left out, as repeats of an input": repeats}),
        rule=replace(rule, new_function=replace(rule.new_function, replicates=True)),
    )


def _allows_full_conformal(data: OperatorData, scorer: Scorer) -> bool:
    """It needs few functions that each count once, and promises each location apart."""
    is_small = len(data) <= FEW_RUNS and len(data) * data.domain.size * data.channels <= WINDOW
    has_labels = any(own is not None for own in (data.groups, data.clusters, data.weights))
    by_location = not scorer.guarantee.joint and scorer.functional is None
    are_distinct = len(np.unique(data.query.fingerprints)) == len(data)
    return is_small and by_location and are_distinct and not has_labels


def _can_solve_for(operator: Operator, data: OperatorData) -> bool:
    """A function may lack a whole channel, if the channels are solved apart."""
    if not (isinstance(operator, SpreadOperator) and isinstance(operator.base, Solvable)):
        return False
    by_channel = operator.base.channels_apart and (data.observed == data.observed[:, :1]).all()
    return bool(by_channel) or not data.masked


def _solved_for_all(
    calibrated: Calibrated, data: OperatorData, train: OperatorData, cal: OperatorData
) -> Calibrated:
    """All that the closed form has tuned comes from `train`, as the theorem needs."""
    operator, split = calibrated.operator, calibrated.rule
    assert isinstance(split, Split)
    order = np.argsort(data.places)
    both = data[order[np.searchsorted(data.places, np.r_[train.places, cal.places], sorter=order)]]
    solved, diverged = _usable(operator, both)
    of_cal, origin = solved[len(train) :], operator.origin
    exception = ", but for values that diverged" if diverged.any() else ""
    note = (
        f"all {len(both)} train{exception}. "
        f"{len(train)} of them tuned the model, and the others calibrate it by full conformal "
        "prediction"
    )
    origin = replace(
        origin,
        description=origin.description + _SOLVED,
        seen=np.union1d(origin.seen, fingerprints_of(both)),
        notes=origin.notes | {_RUNS: note},
    )
    kept = of_cal.any(axis=1)
    rule = Full(cal.query.fingerprints[kept], of_cal[kept], diverged[len(train) :].sum(0), split)
    return replace(
        calibrated, operator=_solved(operator, both, solved, origin), rule=rule, witnesses=(None,)
    )


def _usable(operator: Operator, data: OperatorData) -> tuple[Array, Array]:
    """Both `(N, C)`: the channels that can be solved for, and those that diverged."""
    (base,), plausible = operator.parts, operator.origin.plausible
    assert isinstance(base, Solvable)
    diverged = np.zeros((len(data), data.channels), dtype=bool)
    if plausible:
        diverged = plausible.diverged_channels(data)
    if not base.channels_apart:
        diverged |= diverged.any(axis=1, keepdims=True)
    return data.observed[:, 0] & ~diverged, diverged


def _solved(operator: Operator, data: OperatorData, solved: Array, origin: Origin) -> Operator:
    """With its closed form solved for these functions. It keeps its spread."""
    assert isinstance(operator, SpreadOperator) and isinstance(operator.base, Solvable)
    rows = np.flatnonzero(solved.any(axis=1))
    with plain_torch(operator.device):
        base = operator.base.solved_for(data.block(rows), solved[rows])
    return operator.with_base(base.having_seen(origin.seen)).with_origin(origin)
