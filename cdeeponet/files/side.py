"""A table or a file of arrays, in the role of the inputs, of the outputs, or of both."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.ids import Ids
from cdeeponet.data.intake import LabelledInputs
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.offer import Offer
from cdeeponet.files import coordinates
from cdeeponet.files.options import Options, as_list


@dataclass(frozen=True)
class Outputs:
    labelled: Labelled
    coords: Any
    mask: Labelled | None
    title: str | None
    """What they are called together, where their labels do not say."""
    coord_keys: tuple[str, ...]
    located: bool
    """Whether the file says where the values are. If not, `coords` are a stand-in."""
    units: dict[str, str] = field(default_factory=dict)
    """Of the coordinates, by their keys."""


class Side(ABC):
    def __init__(self, name: str, options: Options, plays: tuple[str, ...]) -> None:
        self.name, self.options, self.plays = name, options, plays
        self.used: set[str] = set()
        self.runs_first: list[str] = []
        """Under `runs_last`: the roles or keys that had their runs first all the same."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of runs."""

    @property
    @abstractmethod
    def ids(self) -> Ids | None: ...

    @property
    def places(self) -> tuple[Array, int]:
        """Where each run stands among all rows, and how many those are with the empty ones."""
        return np.arange(len(self)), len(self)

    @property
    def is_long(self) -> bool:
        """Whether it is a table with a row for each run and point."""
        return False

    @abstractmethod
    def ends(self, role: str) -> tuple[int, int]:
        """The lengths of the first and the last axis, either of which may count the runs."""

    @abstractmethod
    def turn(self, count: int | None) -> None:
        """Take the last axis for the runs, except where only the first has this length."""

    @abstractmethod
    def may_have_runs_last(self, other: "Side") -> bool:
        """For the side of the outputs, beside that of the inputs."""

    def has_nodes_first(self, other: "Side") -> bool:
        """Whether a mesh shows that the first axis of its outputs is not that of the runs."""
        return False

    @abstractmethod
    def has(self, key: str) -> bool: ...

    @abstractmethod
    def label(self, key: str) -> Array:
        """One value for each run."""

    def marked_as_failed(self) -> Array:
        return np.zeros(len(self), dtype=bool)

    def lacks_failed_runs(self) -> bool:
        """Whether it says that they were left out before it was written."""
        return False

    def marked_to_train(self) -> Array:
        return np.zeros(len(self), dtype=bool)

    @property
    @abstractmethod
    def input_keys(self) -> tuple[str, ...]: ...

    @abstractmethod
    def inputs(self, rows: Rows) -> LabelledInputs:
        """For a model that is yet to be made."""

    @abstractmethod
    def offer(self, rows: Rows) -> Offer:
        """For the model of `options.schema` to take its inputs from."""

    @abstractmethod
    def outputs(self) -> Outputs: ...

    @abstractmethod
    def mask(self) -> Labelled | None:
        """With runs first and any channels last."""

    @abstractmethod
    def coords_for_bands(self) -> Any:
        """Those that come with later inputs, or None for the model's own."""

    @abstractmethod
    def unused(self) -> dict[str, str]:
        """Why each column or array has no use; "" where the user has chosen others."""

    @abstractmethod
    def listing(self) -> dict[str, str]:
        """What it holds, for people."""

    def stays(self, key: str, ends: tuple[int, int], count: int | None) -> bool:
        """Under `runs_last`: whether this has its runs first, as it had for the model."""
        schema = self.options.schema
        if schema and schema.names.reading.get("runs_last"):
            return key in schema.names.reading["runs_first"]
        return ends[0] == count != ends[1]

    def coords_from_file(self, shape: tuple[int, ...], runs: int = 0) -> Any:
        """Where `coords` names files of their own, and otherwise None."""
        keys = as_list(self.options.coords)
        if not keys or any(map(self.has, keys)) or not all(Path(key).is_file() for key in keys):
            return None
        arrays = [array for key in keys for array in coordinates.read(key, self.options.for_files)]
        return coordinates.fitted(arrays, shape, runs)
