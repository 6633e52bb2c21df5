"""What calibration observed: how many values of each function, and where."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.conformal.points.sampling import Observations, Sampling
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.repeats import one_of_each, typical_size

Samplings = dict[str | None, Sampling]
"""By group, or under None for all functions."""


@dataclass(frozen=True, eq=False)
class Support:
    observed: Samplings
    """Of the observed values."""
    unit_size: float
    """How many functions an independent unit holds, where a batch has no labels to say."""
    hidden: bool = False
    """Whether a mask hid values at any point but padding."""
    unmasked: Samplings | None = None
    """If so, and each function had its own points: of all of those."""
    box: Array | None = None
    """For own points, `(2, d)`: the lowest and highest coordinates that chance explains."""
    calibrated: Array | None = None
    """For a masked grid, `(P, C)`: where values were observed, or were missed only by chance."""
    always: Array | None = None
    """For a masked grid, `(P, C)`: where every function was observed."""

    @classmethod
    def of(cls, data: OperatorData, masked: bool) -> "Support":
        unit_size, independent = typical_size(data.units), one_of_each(data.units)
        if data.domain.shared and not masked:
            count = data.domain.size * data.channels
            sampling = Sampling(count, count, np.full(min(len(independent), 1000), count), None)
            return cls({None: sampling}, unit_size)
        observed = Observations(data.domain, data.mask, data.channels)
        support = cls(_samplings(observed, data), unit_size, hidden=masked)
        rows, box = np.arange(len(data)), _box(observed, independent, len(data))
        if not data.domain.shared:
            given = replace(observed, mask=None)
            if masked and (given.counts(rows) > observed.counts(rows)).any():
                return replace(support, box=box, unmasked=_samplings(given, data))
            return replace(support, box=box, hidden=False)
        counts = np.sum([observed.flags(part).sum(axis=0) for part in observed.blocks(rows)], 0)
        calibrated = _calibrated(data.domain.points[0], counts / unit_size, len(independent), box)
        return replace(support, calibrated=calibrated, always=counts == len(data))

    @property
    def fewest(self) -> int:
        """The fewest values that any function had."""
        return min(sampling.fewest for sampling in self.observed.values())

    @property
    def most(self) -> int:
        return max(sampling.most for sampling in self.observed.values())

    @property
    def dimension(self) -> int | None:
        """Of own points, if it is known."""
        return None if self.box is None else int(self.box.shape[1])

    @property
    def mask_varies(self) -> bool:
        """Whether the functions on a grid were observed at different points."""
        if self.always is None:
            return self.fewest < self.most
        return bool((self.always != self.calibrated).any())

    def state(self) -> dict[str, Any]:
        def listed(samplings: Samplings) -> list[Any]:
            return [(group, own.state()) for group, own in samplings.items()]

        unmasked = self.unmasked and listed(self.unmasked)
        return vars(self) | {"observed": listed(self.observed), "unmasked": unmasked}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Support":
        def by_group(listed: Any) -> Samplings:
            return {group: Sampling.restore(own) for group, own in listed}

        unmasked = state["unmasked"] and by_group(state["unmasked"])
        fields: Any = state | {"observed": by_group(state["observed"]), "unmasked": unmasked}
        return cls(**fields)


def _samplings(observations: Observations, data: OperatorData) -> Samplings:
    found = {}
    for group, part in rows_by_group(data.groups).items():
        rows = np.arange(len(data))[part]
        found[group] = Sampling.of(observations, rows, rows[one_of_each(data.units[rows])])
    return found


def _box(observations: Observations, independent: Array, functions: int) -> Array:
    """The extent of the observed points, and beyond it twice the gap between the function that
    reaches farthest and the tenth farthest, or a nearer one among few."""
    found = []
    for rows in observations.blocks(np.arange(functions)):
        flags = observations.flags(rows).any(axis=2, keepdims=True)
        points = observations.domain.take(rows).points
        points = np.broadcast_to(points, (len(rows), *points.shape[1:]))
        found.append([(side * points).max(1, where=flags, initial=-np.inf) for side in (-1, 1)])
    reaches = np.concatenate(found, axis=1)
    farthest, rank = reaches.max(axis=1), min(10, 2 + len(independent) // 10, len(independent))
    gaps = farthest - np.sort(reaches[:, independent], axis=1)[:, -rank]
    rounding = 1e-6 * farthest.sum(axis=0) + 2e-7 * np.abs(farthest)
    return (farthest + 2 * gaps + rounding) * [[-1], [1]]


def within(points: Array, box: Array) -> Array:
    """Whether each point lies in the box."""
    return np.asarray(((box[0] <= points) & (points <= box[1])).all(axis=-1))


def _calibrated(points: Array, counts: Array, units: int, box: Array) -> Array:
    """A point that no unit observed was missed by chance if few observed the nearest one that
    any did. Where many did, as at a coast, the mask hides it on purpose."""
    found = counts > 0
    for channel in np.flatnonzero(found.any(axis=0) & ~found.all(axis=0)):
        seen, own = found[:, channel].copy(), counts[:, channel]
        if own[seen].min() >= (many := min(12, units / 2)):
            continue
        from scipy.spatial import KDTree  # slow to import

        extent = np.where(box[1] > box[0], box[1] - box[0], 1.0)
        nearest = KDTree(points[seen] / extent).query(points[~seen] / extent)[1]
        found[~seen, channel] = (own[seen][nearest] < many) & within(points[~seen], box)
    return found
