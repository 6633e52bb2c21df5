"""Arrays that know what their columns, axes and runs are called."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.ids import Ids
from cdeeponet.data.stored import Stored, view


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of an array, after that of the runs."""

    name: str = ""
    """Empty if it has none."""
    ticks: Array | None = None
    """A coordinate, or a text, for each place along it."""
    units: str | None = None
    since: str | None = None
    """For dates: the first, from which the ticks count."""
    nodes: Array | None = None
    """`(places, k)`: further coordinates along it, such as the x and y of a mesh's nodes."""

    @property
    def is_located(self) -> bool:
        """Whether anything tells its places apart."""
        return self.ticks is not None or self.nodes is not None

    @property
    def has_text(self) -> bool:
        return self.ticks is not None and self.ticks.dtype.kind == "U"

    def state(self) -> dict[str, Any]:
        ticks = self.ticks.tolist() if self.ticks is not None and self.has_text else self.ticks
        return {
            "name": self.name,
            "ticks": ticks,
            "units": self.units,
            "since": self.since,
            "nodes": self.nodes,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Axis":
        ticks = None if state["ticks"] is None else np.asarray(state["ticks"])
        return cls(state["name"], ticks, state["units"], state["since"], state["nodes"])


@dataclass(frozen=True, eq=False)
class Labels:
    """What the values of one run are called. An array without any goes by position."""

    axes: tuple[Axis, ...] = ()
    columns: tuple[str, ...] = ()
    """From the header of a table, in the order of the flattened values."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By column. Such a column is held as one column of 0 and 1 for each of its categories."""
    units: dict[str, str] = field(default_factory=dict)
    """By column, or under "" for the whole array."""
    separate: bool = False
    """Whether the columns are quantities of their own, and not samples of one function."""
    binding: bool = True
    """If not, a later table with other headers goes by position and is not refused."""

    def __bool__(self) -> bool:
        return bool(self.axes or self.columns or self.units or self.separate)

    def state(self) -> dict[str, Any]:
        return {
            "axes": [axis.state() for axis in self.axes],
            "columns": self.columns,
            "categories": list(self.categories.items()),
            "units": list(self.units.items()),
            "separate": self.separate,
            "binding": self.binding,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Labels":
        return cls(
            tuple(map(Axis.restore, state["axes"])),
            state["columns"],
            dict(state["categories"]),
            dict(state["units"]),
            state["separate"],
            state["binding"],
        )


@dataclass(frozen=True, eq=False)
class Labelled:
    """An array with a row for each run, in memory or `Stored`, and what is known about it."""

    values: Any
    labels: Labels = field(default_factory=Labels)
    ids: Ids | None = None

    def take(self, rows: Rows) -> "Labelled":
        return Labelled(view(self.values, rows), self.labels, self.ids and self.ids.take(rows))

    def carried(self) -> Any:
        """The values alone, as an array from which `labelled_from` recovers the rest."""
        if not (self.labels or self.ids):
            return self.values
        if isinstance(self.values, Stored):
            return replace(self.values, labelled=self)
        array = self.values.view(LabelledArray)
        array.labelled = self
        return array


class LabelledArray(np.ndarray):
    """A NumPy array that remembers its labels, so that a model can match them with its own.

    They last through a choice of rows, a copy, a change of type and arithmetic.
    """

    labelled: Labelled | None = None

    def __getitem__(self, key: Any) -> Any:
        found = np.asarray(self)[key]
        rows, *rest = key if isinstance(key, tuple) and key else (key,)
        whole_rows = all(part is ... or _is_whole(part) for part in rest)
        chosen = isinstance(rows, slice) or np.ndim(rows) == 1
        if not (self.labelled and chosen and whole_rows):
            return found
        ids = self.labelled.ids and self.labelled.ids.take(rows)
        return Labelled(found, self.labelled.labels, ids).carried()

    def copy(self, *arguments: Any, **options: Any) -> Any:
        return self._with_same_labels(np.asarray(self).copy(*arguments, **options))

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return self._with_same_labels(np.asarray(self).astype(*arguments, **options))

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        if array is self:  # changed in place
            return array
        array = np.asarray(array)
        if context and context[0].signature is None and array.shape == self.shape:
            return array if array.dtype == bool else self._with_same_labels(array)
        return array[()] if scalar else array

    def _with_same_labels(self, array: Array) -> Any:
        return replace(self.labelled, values=array).carried() if self.labelled else array


def _is_whole(index: Any) -> bool:
    return isinstance(index, slice) and index == slice(None)
