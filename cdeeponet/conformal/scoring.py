"""Calls to a score plugin, made safe: no plugin can weaken the promise by rounding or NaN."""

from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, first_index
from cdeeponet.data.blocks import CACHE, row_blocks
from cdeeponet.data.tensors import is_tensor, library_of, like
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.prediction import Prediction

EPSILON = np.finfo(np.float64).eps
_OF_THE_WIDTH = 1e-4
"""The padding for a spread that is computed in single precision."""


def scores_of(score: ScoreFunction, prediction: Prediction, y: Array, observed: Array) -> Array:
    """`(N, P, C)` scores, NaN exactly where nothing was observed."""
    with np.errstate(over="ignore"):
        scores = np.asarray(score.score(prediction, _read_only(y)), dtype=np.float64)
    name = type(score).__name__
    if scores.shape != y.shape:
        raise PluginError(f"The score {name} gave shape {scores.shape} for values {y.shape}.")
    if np.isnan(scores).any() and (broken := np.isnan(scores) & observed).any():
        raise PluginError(f"The score {name} gave NaN at index {first_index(broken)}.")
    complete = observed[:1, :1, :1].all() if not any(observed.strides) else observed.all()
    return scores if complete else np.where(observed, scores, np.nan)


def require_inverse(score: ScoreFunction, prediction: Prediction, y: Array, scores: Array) -> None:
    """Refuse a score that breaks its contract on these values, given their `scores_of`.

    Those must have been computed among other values, so that a dependence on them shows.
    """
    name, observed = type(score).__name__, np.isfinite(scores)
    if not observed.any():
        return
    alone = scores_of(score, prediction, y, observed)
    if not np.allclose(alone[observed], scores[observed], rtol=1e-9, atol=0):
        raise PluginError(
            f"The score {name} gives a value another score beside other values, so no threshold "
            "holds for new functions. It must work value by value."
        )
    usual = np.quantile(scores[observed], [0.5, 0.9, 1], method="lower")
    for q in [np.where(observed, scores, usual[0]), *usual.reshape(-1, 1, 1, 1)]:
        lower, upper = ends_of(score, prediction, q)
        with np.errstate(invalid="ignore", over="ignore"):  # of ends that are infinite
            size = np.abs(y) + np.abs(prediction.center)
            slack = 1e-6 * np.nan_to_num(upper - lower, posinf=0) + 1e-12 * size
            if prediction.below is not None:  # the ends are padded by the rounding of the spread
                slack = slack + 1e-14 * sum(prediction.spreads)
            left_out = (scores <= q) & ((y < lower - slack) | (upper + slack < y))
            let_in = (scores > q + 1e-6 * np.abs(q)) & (lower + slack < y) & (y < upper - slack)
        if (broken := observed & (left_out | let_in)).any():
            at = first_index(broken)
            raise PluginError(
                f"The interval of the score {name} is not the inverse of its score: the value "
                f"{y[at]:g} scores {scores[at]:g}, but the interval for the threshold "
                f"{np.broadcast_to(q, y.shape)[at]:g} is [{lower[at]:g}, {upper[at]:g}]."
            )


def ends_of(
    score: ScoreFunction, prediction: Prediction, q: Array, rounding: Array | None = None
) -> tuple[Array, Array]:
    """The lower and upper ends for thresholds `q`, which broadcast to `(N, P, C)`.

    `rounding` is that of the operator.
    """
    if is_tensor(prediction.center):
        return _ends(score, prediction, q if is_tensor(q) else like(prediction.center, q), rounding)
    blocks = row_blocks(len(prediction.center), prediction.center[0].size, CACHE)
    if len(blocks) == 1:
        return _ends(score, prediction, q, rounding)
    lower, upper = np.empty((2, *prediction.center.shape))
    for rows in blocks:
        own = q[rows] if len(q) > 1 else q
        lower[rows], upper[rows] = _ends(score, prediction.take(rows), own, rounding)
    return lower, upper


def _ends(
    score: ScoreFunction, prediction: Prediction, q: Array, rounding: Array | None
) -> tuple[Array, Array]:
    unbounded, where = q == np.inf, library_of(q).where
    always = is_tensor(q)  # since a graph of tensors cannot branch on their values
    with np.errstate(over="ignore"):
        lower, upper = score.interval(prediction, where(unbounded, 0.0, q))
        size = abs(prediction.center)
        if prediction.below is not None:
            size += prediction.below + prediction.above
        if rounding is not None:
            padding = single_precision_padding(lower, upper, rounding)
            padding += size * (16 * EPSILON)
            lower, upper = lower - padding, upper + padding
        else:
            # Pad by 4ε(|center| + spreads + |end|): a score ≤ q then stays inside after rounding.
            lower = lower - 4 * EPSILON * (size + abs(lower))
            upper = upper + 4 * EPSILON * (size + abs(upper))
    if always or not (lower <= upper).all():
        if not always and (np.isnan(lower).any() or np.isnan(upper).any()):
            raise PluginError(f"The score {type(score).__name__} gave an interval with NaN ends.")
        crossed, middle = lower > upper, lower / 2 + upper / 2
        lower, upper = where(crossed, middle, lower), where(crossed, middle, upper)
    if always or unbounded.any():
        lower, upper = where(unbounded, -np.inf, lower), where(unbounded, np.inf, upper)
    return lower, upper


def single_precision_padding(lower: Array, upper: Array, rounding: Array) -> Any:
    """How far each end may move between batches, if the centre moves by `rounding`."""
    return abs(upper - lower) * (_OF_THE_WIDTH / 2) + like(lower, rounding)


def _read_only(values: Array) -> Array:
    """A view through which a plugin cannot change the user's data."""
    view = values.view()
    view.flags.writeable = False
    return view
