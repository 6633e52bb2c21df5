"""Scores in exact order, in pieces of bounded size: an external sort where they are on disk."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import row_blocks
from cdeeponet.data.spill import SpillBuffer
from cdeeponet.data.stored import Values, on_disk

PIECE = 2**22
_SAMPLES = 1024
Piece = tuple[Array, ...]


def in_order(scores: Values, cell: int, count: int, owners: bool) -> Iterator[Piece]:
    """One cell's `count` observed scores, ascending; if asked, with the rows that own them."""
    rows = np.arange(len(scores))
    blocks = row_blocks(
        len(scores), scores.size // len(scores), PIECE if on_disk(scores) else 2**62
    )
    runs = (_sorted(scores[block][:, :, cell], rows[block], owners) for block in blocks)
    if len(blocks) == 1:
        yield from runs
        return
    buffers, stride = (
        [SpillBuffer(count, spill=True) for _ in range(1 + owners)],
        -(-PIECE // _SAMPLES),
    )
    bounds, samples = [0], []
    for run in filter(lambda run: len(run[0]), runs):
        for buffer, part in zip(buffers, run, strict=True):
            buffer.add(part)
        bounds.append(bounds[-1] + len(run[0]))
        samples.append(run[0][::stride].copy())
    columns = [buffer.values() for buffer in buffers]
    # Every run is cut at the same values, chosen so that about a piece lies between two.
    cuts = np.unique(np.sort(np.concatenate(samples))[:: min(_SAMPLES, PIECE)])
    edges = np.array([_edges(columns[0], *run, cuts) for run in pairwise(bounds)])
    for number in range(edges.shape[1] - 1):
        spans = [slice(a, b) for a, b in edges[:, number : number + 2].tolist() if a < b]
        if number % 2:  # equal to a cut: in order already, however many there are
            yield from (tuple(column[span] for column in columns) for span in spans)
        elif spans:
            yield _ordered(*(np.concatenate([column[s] for s in spans]) for column in columns))


def _edges(values: Values, start: int, end: int, cuts: Array) -> Array:
    run = values[start:end]
    inner = np.stack([np.searchsorted(run, cuts, side) for side in ("left", "right")], axis=1)
    return start + np.r_[0, inner.ravel(), len(run)]


def _sorted(scores: Array, rows: Array, owners: bool) -> Piece:
    values, *more = _ordered(
        scores.flatten(), *([np.repeat(rows, scores.shape[1])] if owners else [])
    )
    observed = np.searchsorted(values, np.nan)  # which sorts last
    return tuple(part[:observed] for part in (values, *more))


def _ordered(values: Array, owners: Array | None = None) -> Piece:
    if owners is None:
        values.sort()
        return (values,)
    order = np.argsort(values)
    return values[order], owners[order]
