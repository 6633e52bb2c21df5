"""Some points of each function, where all of them would take too long to train on or to judge."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import LARGE, row_blocks
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.splitting import fixed_rng
from cdeeponet.interfaces.batch import Batch, Points
from cdeeponet.interfaces.context import Context

TO_TRAIN, TO_VALIDATE = 2**18, 2**13
"""How many points are taken of all meshes together."""
_TO_JUDGE = 2**15
_FEWEST_POINTS = 16
"""Of one mesh."""
_SHARE_OF_TIME = 0.7
_BLOCKS = 8


def sample_of_meshes(
    data: OperatorData,
    rows: Array,
    points: int,
    labelled: Callable[[Array], Batch],
    encoded: Callable[[Batch], Batch],
    context: Context,
) -> Batch:
    """Equally many points of each of these runs, so that memory does not grow with the meshes.

    Under a deadline, it takes no more runs than there is time to encode.

    Args:
        points: Of all the runs together.
        labelled: Reads some rows as a standardised batch.
        encoded: Makes of a batch what the network takes.
    """
    rng = np.random.default_rng(context.child("points").seed)
    rows = rng.permutation(rows)[: points // _FEWEST_POINTS]
    count = min(data.domain.size, points // len(rows))
    block = min(LARGE, data.row_size * -(-len(rows) // _BLOCKS))
    parts, time_to_stop = [], (1 - _SHARE_OF_TIME) * context.budget.seconds_left()
    for some in row_blocks(len(rows), data.row_size, block):
        parts.append(encoded(_thinned(labelled(rows[some]), count, rng)))
        if context.budget.seconds_left() < time_to_stop:
            break
    return _joined(parts)


def points_to_judge(held_out: OperatorData) -> Array | None:
    """Some of the `P` points, with some of each function's; None if all are quick to predict."""
    count, size = max(_TO_JUDGE // len(held_out), _TO_JUDGE // 32), held_out.domain.size
    if size <= count * (2 if held_out.domain.meshes else 4):
        return None
    order = fixed_rng("points to judge").permutation(size)
    each = order[held_out.observed[:, order].any(axis=2).argmax(axis=1)]
    return np.union1d(order[:count], each)


def at_observed_points(batch: Batch) -> Batch:
    """Without the points that no function has observed."""
    if batch.weights is None:
        return batch
    part = batch.take(slice(None), batch.weights.sum((0, 2)).nonzero()[:, 0])
    assert part.weights is not None
    return replace(part, weights=part.weights * (part.size / batch.size))


def _thinned(batch: Batch, count: int, rng: np.random.Generator) -> Batch:
    """At so many of each function's observed points. One that has fewer repeats them."""
    points, weights = batch.points, batch.weights
    assert points.index is not None
    observed = torch.ones_like(points.index) if weights is None else weights.sum(2)
    chosen = [np.resize(rng.permutation(np.flatnonzero(own)), count) for own in observed.numpy()]
    rows, columns = torch.arange(len(batch))[:, None], torch.from_numpy(np.stack(chosen))
    batch = batch.map_values(lambda values: values[rows, columns])
    used, index = torch.unique(points.index[rows, columns], return_inverse=True)
    points = replace(points.among(used), index=index, present=None)
    if batch.weights is None:
        return replace(batch, points=points)
    return replace(batch, points=points, weights=batch.weights / batch.weights.mean((1, 2), True))


def _joined(parts: list[Batch]) -> Batch:
    def joined(name: str) -> Tensor | None:
        found = [getattr(part, name) for part in parts]
        return None if found[0] is None else torch.cat(found)

    indices, start = [], 0
    for part in parts:
        assert part.points.index is not None
        indices.append(part.points.index + start)
        start += len(part.points.distinct)
    return replace(
        parts[0],
        inputs=torch.cat([part.inputs for part in parts]),
        points=Points(torch.cat([part.points.distinct for part in parts]), torch.cat(indices)),
        base=joined("base"),
        targets=joined("targets"),
        weights=joined("weights"),
    )
