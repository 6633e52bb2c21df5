"""The ends of a CV+ band: a rank among the ends that every fold's scores give to its model."""

from typing import Any

import numpy as np

from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.scoring import EPSILON, single_precision_padding
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import CACHE, LARGE, row_blocks
from cdeeponet.data.tensors import is_tensor, library_of
from cdeeponet.operators.prediction import Prediction

_STRAIGHT = 1e-11


def outer_ends(
    scorer: Scorer,
    predictions: list[Prediction],
    scores: Array,
    outer: int,
    rounding: Array | None = None,
) -> tuple[Array, Array]:
    """The `outer`-th lowest lower end and highest upper end, each `(N, P, C)`.

    Args:
        scores: `(folds, scores, cells)`, ascending.
        rounding: That of the folds' models.
    """
    found = None
    if is_tensor(predictions[0].center):
        found = _among_tensors(scorer, predictions, scores, outer)
    elif np.isfinite(scores).all():
        found = _along_lines(scorer, predictions, scores, outer)
    lower, upper = found or _among_all(scorer, predictions, scores, outer)
    if rounding is None:
        return lower, upper
    padding = single_precision_padding(lower, upper, scorer.rounding_of_target(rounding))
    return lower - padding, upper + padding


def _among_all(
    scorer: Scorer, predictions: list[Prediction], scores: Array, outer: int
) -> tuple[Array, Array]:
    center = predictions[0].center
    lower, upper = np.empty((2, *center.shape))
    for rows in row_blocks(len(center), len(scores) * scores.shape[1] * center[0].size, LARGE):
        lows, highs = _all_ends(scorer, [own.take(rows) for own in predictions], scores)
        lower[rows] = np.partition(lows, outer - 1, axis=0)[outer - 1]
        upper[rows] = np.partition(highs, -outer, axis=0)[-outer]
    return lower, upper


def _among_tensors(
    scorer: Scorer, predictions: list[Prediction], scores: Array, outer: int
) -> tuple[Array, Array]:
    lows, highs = (own.movedim(0, -1) for own in _all_ends(scorer, predictions, scores))
    return lows.topk(outer, largest=False).values[..., -1], highs.topk(outer).values[..., -1]


def _all_ends(scorer: Scorer, predictions: list[Prediction], scores: Array) -> list[Any]:
    """The lower and the upper ends for each score of each fold, both `(all scores, N, P, C)`."""
    center = predictions[0].center
    tiled = np.tile(np.arange(len(center)), scores.shape[1])
    ends = [
        scorer.ends(prediction.take(tiled), np.repeat(q, len(center), axis=0))
        for prediction, q in zip(predictions, scores, strict=True)
    ]
    sides = zip(*ends, strict=True)
    return [library_of(center).stack(side).reshape(-1, *center.shape) for side in sides]


def _along_lines(
    scorer: Scorer, predictions: list[Prediction], scores: Array, outer: int
) -> tuple[Array, Array] | None:
    """Where each end is a straight line in the threshold, as for every built-in score, few of the
    ends need computing. None for any other score."""
    least, most = scores[:, :1], scores[:, -1:]
    # Each is (2, N, P, C, folds), with the lower end negated so that both rise.
    first, middle, last = (
        np.stack([scorer.ends(*own) for own in zip(predictions, q, strict=True)], axis=-1)
        * np.array([-1, 1]).reshape(2, 1, 1, 1, 1)
        for q in (least, least / 2 + most / 2, most)
    )
    rise = last - first
    if not (
        np.abs(first + rise / 2 - middle) <= _STRAIGHT * rise + 8 * EPSILON * np.abs(middle)
    ).all():
        return None
    shares = ((scores - least) / np.where(most > least, most - least, 1))[:, ::-1]
    grid = np.arange(scores.shape[2]).reshape(-1, 1 if scorer.guarantee.joint else first.shape[3])
    grid = grid.repeat(first.shape[2] // len(grid), axis=0)
    cells = np.broadcast_to(grid, first.shape[:-1]).ravel()
    starts, rises = (own.reshape(len(cells), -1) for own in (first, rise * (1 + 2 * _STRAIGHT)))
    found = np.concatenate(
        [
            _largest(starts[part], rises[part] + 1e-300, shares, cells[part], outer)
            for part in row_blocks(len(cells), len(scores), CACHE)
        ]
    )
    lower, upper = (found + 8 * EPSILON * np.abs(found)).reshape(first.shape[:-1])
    return -lower, upper


def _largest(starts: Array, rises: Array, shares: Array, cells: Array, rank: int) -> Array:
    """For each of V values, the `rank`-th largest of start + rise · share over all folds.

    The fold whose s-th remaining end is the highest has s ends among the top K (s - 1) + 1, for K
    folds. Those can be passed over while that is less than the rank.

    Args:
        starts, rises: `(V, folds)`.
        shares: `(folds, scores, cells)`, descending.
        cells: `(V,)`.
    """
    folds, count, _ = shares.shape
    table = np.full((shares.shape[2], folds, count + rank), -np.inf)
    table[..., :count] = shares.transpose(2, 0, 1)
    places = (cells[:, None] * folds + np.arange(folds)) * table.shape[2]
    flat, firsts = table.ravel(), np.arange(len(cells)) * folds
    for power in reversed(range(rank.bit_length())):
        stride = 2**power
        if power and folds * (stride - 1) + 1 >= rank:
            continue
        ends = starts + rises * flat[places + (stride - 1)]
        while folds * (stride - 1) + 1 < rank:
            best = firsts + ends.argmax(axis=1)
            passed = places.take(best) + stride
            places.put(best, passed)
            ends.put(best, starts.take(best) + rises.take(best) * flat[passed + (stride - 1)])
            rank -= stride
    return np.asarray(ends.max(axis=1))
