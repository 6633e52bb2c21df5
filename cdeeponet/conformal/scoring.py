"""Calls to a score plugin, made safe: no plugin can weaken the promise by rounding or NaN."""

import numpy as np

from cdeeponet.data.arrays import Array, chunks, first_index
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.prediction import Prediction

EPSILON = np.finfo(np.float64).eps


def scores_of(score: ScoreFunction, prediction: Prediction, y: Array, observed: Array) -> Array:
    """`(N, P, C)` scores, NaN exactly where nothing was observed."""
    with np.errstate(over="ignore"):
        scores = np.asarray(score.score(prediction, y), dtype=np.float64)
    name = type(score).__name__
    if scores.shape != y.shape:
        raise PluginError(f"The score {name} gave shape {scores.shape} for values {y.shape}.")
    if np.isnan(scores).any() and (broken := np.isnan(scores) & observed).any():
        raise PluginError(f"The score {name} gave NaN at index {first_index(broken)}.")
    complete = observed[:1, :1, :1].all() if not any(observed.strides) else observed.all()
    return scores if complete else np.where(observed, scores, np.nan)


def ends_of(score: ScoreFunction, prediction: Prediction, q: Array) -> tuple[Array, Array]:
    """The lower and upper ends for thresholds `q`, which broadcast to `(N, P, C)`."""
    shape = prediction.center.shape
    lower, upper = np.empty(shape), np.empty(shape)
    for rows in chunks(shape[0], shape[1] * shape[2], 2**15):  # small enough to stay in cache
        lower[rows], upper[rows] = _ends(score, prediction.take(rows), q[rows] if len(q) > 1 else q)
    return lower, upper


def _ends(score: ScoreFunction, prediction: Prediction, q: Array) -> tuple[Array, Array]:
    unbounded = np.isposinf(q)
    with np.errstate(over="ignore"):
        lower, upper = score.interval(prediction, np.where(unbounded, 0.0, q))
        # Pad by 4ε(|center| + spreads + |end|): a score ≤ q then stays inside after rounding.
        size = np.abs(prediction.center)
        if prediction.below is not None:
            size += prediction.below + prediction.above
        lower = lower - 4 * EPSILON * (size + np.abs(lower))
        upper = upper + 4 * EPSILON * (size + np.abs(upper))
    if not (lower <= upper).all():
        if np.isnan(lower).any() or np.isnan(upper).any():
            raise PluginError(f"The score {type(score).__name__} gave an interval with NaN ends.")
        crossed, middle = lower > upper, lower / 2 + upper / 2
        lower, upper = np.where(crossed, middle, lower), np.where(crossed, middle, upper)
    if unbounded.any():
        lower, upper = np.where(unbounded, -np.inf, lower), np.where(unbounded, np.inf, upper)
    return lower, upper
