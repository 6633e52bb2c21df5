"""The arguments of `read`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.schema import Schema
from cdeeponet.errors import SettingsError
from cdeeponet.files.variable import FileOptions

Keys = str | Sequence[str] | None


@dataclass(frozen=True)
class Options:
    path: Any
    """It may also be `Contents` that are open already."""
    outputs_path: Any = None
    inputs: Keys = None
    outputs: Keys = None
    coords: Keys = None
    cells: str | None = None
    times: str | None = None
    mask: str | None = None
    ids: str | None = None
    groups: str | None = None
    clusters: str | None = None
    equal_inputs: str | None = None
    weights: str | None = None
    part: str | None = None
    sheets: Keys = None
    channel_axis: int | None = None
    runs_last: bool | None = None
    header: bool | None = None
    decimal: str | None = None
    trajectories: bool = False
    driving: Keys = None
    past: int | None = None
    window: int | None = None
    time_axis: int | None = None
    low_fidelity: OperatorData | None = None
    schema: Schema | None = None
    """Of the model that the file is read for, if there is one already."""

    @property
    def evolves(self) -> bool:
        """Whether the file holds trajectories."""
        asked = any(own is not None for own in (self.past, self.window, self.time_axis))
        return asked or bool(
            self.trajectories or self.driving or (self.schema and self.schema.evolution)
        )

    @property
    def labels(self) -> dict[str, str | None]:
        """The keys of what has one value for each run."""
        return {"groups": self.groups, "clusters": self.clusters, "weights": self.weights}

    @property
    def for_files(self) -> FileOptions:
        if self.decimal not in (None, ".", ","):
            raise SettingsError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        reading = self.schema.names.reading if self.schema else {}
        return FileOptions(
            self.header,
            self.decimal,
            tuple(as_list(self.sheets)),
            frozenset(self.schema.grid_axes if self.schema else ()),
            reading.get("dates", True),
            reading.get("unpack", True),
        )


def as_list(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else [str(key) for key in (() if keys is None else keys)]


def joined_keys(keys: Keys, is_known: Callable[[str], bool]) -> list[str]:
    """The command line cuts a list at its commas. Pieces that make a known name are one again."""
    pieces, found = as_list(keys), []
    while pieces:
        counts = range(min(len(pieces), 8), 1, -1)
        count = next((n for n in counts if is_known(",".join(pieces[:n]))), 1)
        found.append(",".join(pieces[:count]).strip())
        del pieces[:count]
    return found
