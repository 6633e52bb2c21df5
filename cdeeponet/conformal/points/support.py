"""What calibration observed: how many values of each function, and where."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.conformal.points.region import Region
from cdeeponet.conformal.points.sampling import Observations, Sampling
from cdeeponet.conformal.points.shapes import ShapeRange
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.ids import named_runs
from cdeeponet.data.labels import restore_by_group, rows_by_group, state_by_group
from cdeeponet.data.matching import listed
from cdeeponet.data.query import Query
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
    """Where a mask hid values at own points: the sampling of all those points, hidden or not."""
    region: Region | None = None
    """For own points: where they lie."""
    calibrated: Array | None = None
    """For a masked grid, `(P, C)`: where values were observed, or were missed only by chance."""
    always: Array | None = None
    """For a masked grid, `(P, C)`: where every function was observed."""
    shapes: ShapeRange | None = None
    """Where each function has its own mesh."""

    @classmethod
    def of(cls, data: OperatorData, masked: bool) -> "Support":
        unit_size, independent = typical_size(data.units), one_of_each(data.units)
        if data.domain.shared and not masked:
            count = data.domain.size * data.channels
            sampling = Sampling(count, count, np.full(min(len(independent), 1000), count), None)
            return cls({None: sampling}, unit_size)
        observed = Observations(data.domain, data.mask, data.channels)
        if meshes := data.domain.meshes:
            hidden, shapes = masked and hides_values(data), ShapeRange.of(meshes)
            return cls(_samplings(observed, data), unit_size, hidden, shapes=shapes)
        samplings, region = _samplings(observed, data), Region.of(observed, len(data), independent)
        if not data.domain.shared:
            hidden = masked and hides_values(data)
            unmasked = _samplings(replace(observed, mask=None), data) if hidden else None
            return cls(samplings, unit_size, hidden, unmasked, region)
        blocks = observed.blocks(np.arange(len(data)))
        counts = np.sum([observed.flags(rows).sum(axis=0) for rows in blocks], axis=0)
        nodes, units = data.domain.points[0], len(independent)
        calibrated = region.calibrated_nodes(nodes, counts * units / len(data), units)
        always = counts == len(data)
        return cls(samplings, unit_size, hidden=True, calibrated=calibrated, always=always)

    @property
    def fewest(self) -> int:
        """The fewest values that any function had."""
        return min(sampling.fewest for sampling in self.observed.values())

    @property
    def most(self) -> int:
        return max(sampling.most for sampling in self.observed.values())

    @property
    def mask_varies(self) -> bool:
        """Whether the functions on a grid were observed at different points."""
        if self.always is None:
            return self.fewest < self.most
        return bool((self.always != self.calibrated).any())

    def odd_shapes(self, query: Query) -> str:
        """A sentence that names the meshes which are far beyond the calibration meshes, if any."""
        meshes = query.domain.meshes
        if not (self.shapes and meshes and (beyond := self.shapes.beyond(meshes))):
            return ""
        runs = named_runs(query.ids, np.flatnonzero(np.any(list(beyond.values()), axis=0)))
        return (
            f"The meshes of {runs} are unlike the calibration meshes in their "
            f"{listed(list(beyond))}, so the guarantee may not hold for them."
        )

    def state(self) -> dict[str, Any]:
        return {
            "observed": state_by_group(self.observed),
            "unit_size": self.unit_size,
            "hidden": self.hidden,
            "unmasked": None if self.unmasked is None else state_by_group(self.unmasked),
            "region": self.region and self.region.state(),
            "calibrated": self.calibrated,
            "always": self.always,
            "shapes": self.shapes and self.shapes.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Support":
        return cls(
            observed=restore_by_group(Sampling.restore, state["observed"]),
            unit_size=state["unit_size"],
            hidden=state["hidden"],
            unmasked=None
            if state["unmasked"] is None
            else restore_by_group(Sampling.restore, state["unmasked"]),
            region=state["region"] and Region.restore(state["region"]),
            calibrated=state["calibrated"],
            always=state["always"],
            shapes=state["shapes"] and ShapeRange.restore(state["shapes"]),
        )


def hides_values(data: OperatorData) -> bool:
    """Whether its mask hides a value at any point that is not padding."""
    observed, rows = Observations(data.domain, data.mask, data.channels), np.arange(len(data))
    return bool((observed.counts(rows) < replace(observed, mask=None).counts(rows)).any())


def _samplings(observations: Observations, data: OperatorData) -> Samplings:
    found = {}
    for group, part in rows_by_group(data.groups).items():
        rows = np.arange(len(data))[part]
        found[group] = Sampling.of(observations, rows, rows[one_of_each(data.units[rows])])
    return found
