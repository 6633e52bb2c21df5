"""One channel of some bands, with all that a picture of it needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import Array, nan_mean
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.evolution import is_named_like_time
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.errors import DataError


@dataclass(frozen=True, eq=False)
class PlotData:
    """Each array is `(N, P)`, with NaN where nothing was observed."""

    band: Band
    label: str
    center: Array
    lower: Array
    upper: Array
    truth: Array | None

    @classmethod
    def of(cls, band: Band, outputs: Any, channel: int, most: int | None = None) -> "PlotData":
        shape = (-1, band.domain.size, band.channels)
        if not 0 <= channel < shape[2]:
            raise DataError(f"There is no channel {channel} among {shape[2]}.")
        ends = [
            end[:most].reshape(shape)[..., channel] for end in (band.center, band.lower, band.upper)
        ]
        label = band.names.channel(channel, shape[2])
        if outputs is None:
            return cls(band, label, ends[0], ends[1], ends[2], None)
        if isinstance(outputs, OperatorData):
            data = outputs.block(slice(most))
            truth = np.where(data.observed, data.values, np.nan).reshape(data.shape)
            truth = band.aligned(Labelled(truth, data.output_labels))
        else:
            truth = band.aligned(outputs)[:most].astype(np.float64)
        if len(outputs) != len(band.center) or truth.size != ends[0].size * shape[2]:
            raise DataError(f"The outputs do not have the band's shape, {band.center.shape}.")
        truth = truth.reshape(shape)[..., channel]
        center, lower, upper = (np.where(np.isnan(truth), np.nan, end) for end in ends)
        return cls(band, label, center, lower, upper, truth)

    @property
    def points(self) -> Array:
        """`(N, P, d)`."""
        points = self.band.domain.take(slice(len(self.center))).points
        points = np.roll(points, -1, axis=2) if self.over_time else points
        return np.broadcast_to(points, (*self.center.shape, points.shape[2]))

    @property
    def over_time(self) -> bool:
        """Whether it is times by the points of a mesh, a plane or a space. The time is then the
        last coordinate."""
        domain, first = self.band.domain, "".join(self.band.names.coords[:1])
        is_timed = len(domain.shape) == 2 if domain.axes is None else is_named_like_time(first)
        return is_timed and domain.dimension > 2

    @cached_property
    def liveliest_time(self) -> float:
        """For times by nodes: the one at which the predictions differ most between nodes."""
        fields = np.nan_to_num(self.center).reshape(-1, *self.band.domain.shape)
        times = self.points[0, :: fields.shape[2], -1]
        return float(times[fields.std(axis=2).mean(axis=0).argmax()])

    @property
    def on_cells(self) -> bool:
        """Whether its values lie on meshes that can be drawn as such."""
        mesh = self.band.domain.first_mesh
        return mesh is not None and mesh.shape[1] > 1

    def on_mesh(self, row: int, *fields: Array) -> tuple[Mesh, str, list[Array]]:
        """One function's mesh, words for any time that is shown, and these `(P,)` fields there."""
        domain = self.band.domain
        mesh = domain.meshes[row] if domain.meshes else domain.mesh
        assert mesh is not None
        step, when = 0, ""
        if domain.times is not None:
            step = int(np.abs(domain.times - self.liveliest_time).argmin())
            when = f", at time {domain.times[step]:g}"
        return mesh, when, [own.reshape(-1, domain.shape[-1])[step, : len(mesh)] for own in fields]

    @property
    def space_axes(self) -> list[str]:
        """The labels of the coordinates but the time."""
        count = self.band.domain.dimension - self.over_time
        if len(self.band.names.coords) != self.band.domain.dimension:
            return list("xyz"[:count])
        return [self.axis(index) for index in range(count)]

    @property
    def width(self) -> Array:
        width = self.upper - self.lower
        return np.where(np.isfinite(width), width, np.nan)

    @property
    def inside(self) -> Array:
        """1, 0, or NaN where there is no truth."""
        truth = np.nan * self.center if self.truth is None else self.truth
        return np.where(np.isnan(truth), np.nan, (self.lower <= truth) & (truth <= self.upper))

    def axis(self, index: int) -> str:
        names, index = self.band.names, index + self.over_time
        return names.label(names.axis(index, self.band.domain.dimension))

    def examples(self, numbers: Array | None = None) -> dict[str, int | slice]:
        """A typical function and the worst, under their captions."""
        if self.center.shape[1] < 5 and not (self.band.domain.shared and self.band.domain.size > 1):
            return {"Up to 200 functions together": slice(200)}
        width, shares = np.nan_to_num(nan_mean(self.width, 1)), nan_mean(self.inside, 1)
        order = np.lexsort([-width, np.nan_to_num(shares, nan=1.0)])
        chosen = {"A typical": order[len(order) // 2], "The worst": order[0]}
        if self.truth is None:
            chosen["The widest band of any"] = chosen.pop("The worst")
        return {
            f"{kind} function{self.share(row, numbers)}": int(row) for kind, row in chosen.items()
        }

    def share(self, row: int, numbers: Array | None = None) -> str:
        share = nan_mean(self.inside[row], 0)
        number = row if numbers is None else numbers[row]
        return f" (number {number})" + (
            "" if np.isnan(share) else f": {share:.0%} of values inside"
        )
