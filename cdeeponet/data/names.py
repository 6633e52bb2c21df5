"""What the user calls things: labels for pictures and files, and keys for later files."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array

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
    columns: tuple[tuple[str, ...], ...] = ()
    """Of the tables of inputs and outputs, so that later ones may have another order."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The options of `read` that said how the arrays are laid out."""
    mask: str | None = None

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
            "columns": self.columns,
            "reading": self.reading,
            "mask": self.mask,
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
            columns=state["columns"],
            reading=state["reading"],
            mask=state["mask"],
        )


def is_channel_axis(name: str, labels: Any) -> bool:
    return name.lower() in _CHANNEL_AXES or (labels is not None and labels.dtype.kind in "OSUT")


def grid_of(axes: list[Array | None], shape: tuple[int, ...]) -> Any:
    """As `coords`. An axis without values runs from 0 to 1, and dates become days."""
    found = [np.linspace(0, 1, n) if a is None else a for a, n in zip(axes, shape, strict=True)]
    found = [(a - a[0]) / np.timedelta64(1, "D") if a.dtype.kind in "mM" else a for a in found]
    return tuple(found) if len(found) > 1 else found[0] if found else np.zeros(1)


def describe(outputs: Any) -> tuple[Any, Names]:
    """The coordinates and names that an `xarray.DataArray` of outputs carries."""
    if not hasattr(outputs, "coords"):
        return None, Names()
    name = str(outputs.name or "output")
    axes = {
        str(dim): outputs[dim].values if dim in outputs.coords else None for dim in outputs.dims[1:]
    }
    units = {dim: outputs[dim].attrs.get("units") for dim in axes} | {
        name: outputs.attrs.get("units")
    }
    units |= {dim: "days" for dim, a in axes.items() if a is not None and a.dtype.kind in "mM"}
    labels = None
    if channels := bool(axes) and is_channel_axis(*list(axes.items())[-1]):
        labels = axes.popitem()[1]
    names = Names(
        outputs=name,
        coords=tuple(axes),
        channels=() if labels is None else tuple(map(str, labels)),
        units={key: str(unit) for key, unit in units.items() if unit},
    )
    known = channels or any(axis is not None for axis in axes.values())
    return grid_of(list(axes.values()), outputs.shape[1 : 1 + len(axes)]) if known else None, names
