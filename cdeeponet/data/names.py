"""What the user calls things: labels for pictures and files, and keys for later files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.labelled import Axis, Labels
from cdeeponet.data.matching import Finder, series_among
from cdeeponet.errors import SettingsError, unknown

_CHANNEL_AXES = ("channel", "channels", "component", "components", "variable", "field", "species")


@dataclass(frozen=True)
class Names:
    """What the inputs, outputs, axes and channels were called in the user's file, with units."""

    inputs: tuple[str, ...] = ()
    outputs: str = "output"
    coords: tuple[str, ...] = ()
    groups: str | None = None
    clusters: str | None = None
    weights: str | None = None
    channels: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    """By the name of the outputs, a channel or a coordinate."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The options of `read` that said how the arrays are laid out."""
    mask: str | None = None
    ids: str | None = None
    """The column, or axis, that says which run is which."""
    unused: tuple[str, ...] = ()
    """The columns that had no use, and that a later table may have too."""
    finished_only: bool = False
    """Whether runs that failed were left out, so that a promise is about those that finish."""

    def label(self, name: str) -> str:
        return f"{name} ({self.units[name]})" if name in self.units else name

    def axis(self, index: int, dimension: int) -> str:
        return self.coords[index] if len(self.coords) == dimension else f"coordinate {index + 1}"

    def channel(self, index: int, count: int) -> str:
        """The label of one channel of the outputs."""
        if len(self.channels) != count:
            label = self.label(self.outputs)
            return f"{label}, channel {index}" if count > 1 else label
        name = self.channels[index]
        unit = self.units.get(name, self.units.get(self.outputs))
        return f"{name} ({unit})" if unit else name

    def channel_called(self, name: str, count: int) -> int:
        """The place of the output of this name. Raises `SettingsError` if there is none."""
        known = list(self.channels) if len(self.channels) == count else []
        if count == 1 and not known:
            known = [self.outputs]
        if (found := Finder(known).get(name)) is None:
            raise SettingsError(unknown("output", name, known))
        return known.index(found)

    def state(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "outputs": self.outputs,
            "coords": self.coords,
            "groups": self.groups,
            "clusters": self.clusters,
            "weights": self.weights,
            "channels": self.channels,
            "units": list(self.units.items()),
            "reading": self.reading,
            "mask": self.mask,
            "ids": self.ids,
            "unused": self.unused,
            "finished_only": self.finished_only,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Names":
        return cls(
            inputs=state["inputs"],
            outputs=state["outputs"],
            coords=state["coords"],
            groups=state["groups"],
            clusters=state["clusters"],
            weights=state["weights"],
            channels=state["channels"],
            units=dict(state["units"]),
            reading=state["reading"],
            mask=state["mask"],
            ids=state["ids"],
            unused=state["unused"],
            finished_only=state["finished_only"],
        )


def is_channel_axis(axis: Axis) -> bool:
    return axis.name.lower() in _CHANNEL_AXES or axis.has_text


def grid_of(axes: list[Array | None], shape: tuple[int, ...]) -> Any:
    """As `coords`. An axis without values runs from 0 to 1."""
    found = [np.linspace(0, 1, n) if a is None else a for a, n in zip(axes, shape, strict=True)]
    return found[0] if len(found) == 1 else tuple(found)


def coords_in(labels: Labels, shape: tuple[int, ...]) -> Any:
    """The `coords` that the labels of outputs imply, for one function of this shape."""
    axes = list(labels.axes)
    if labels.separate:
        return Domain.of(None)
    if channels := bool(axes) and is_channel_axis(axes[-1]):
        axes.pop()
    if not channels and all(axis.ticks is None or axis.has_text for axis in axes):
        return None
    return grid_of([None if axis.has_text else axis.ticks for axis in axes], shape[: len(axes)])


def names_in(labels: Labels, outputs: str | None, grid_axes: int) -> Names:
    """Of outputs whose first `grid_axes` axes are those of their points."""
    grid, rest = labels.axes[:grid_axes], labels.axes[grid_axes:]
    channels = labels.columns if not grid_axes else ()
    if rest and rest[0].ticks is not None:
        channels = tuple(map(str, rest[0].ticks))
    if len(channels) == 1:
        outputs = channels[0]
    elif outputs is None and grid_axes and len(stems := list(series_among(labels.columns))) == 1:
        outputs = stems[0] if stems[0] and "=" not in labels.columns[0] else None
    outputs = outputs or "output"
    units = {axis.name: axis.units for axis in grid if axis.units}
    units |= {name: unit for name, unit in labels.units.items() if name in channels}
    if len(whole := {unit for name, unit in labels.units.items() if name not in channels}) == 1:
        units[outputs] = whole.pop()
    coords = tuple(axis.name for axis in grid)
    return Names(
        outputs=outputs, coords=coords if all(coords) else (), channels=channels, units=units
    )
