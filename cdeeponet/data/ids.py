"""What the runs are called, and which rows of two sources are the same run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.matching import folded, listed
from cdeeponet.errors import DataError


@dataclass(frozen=True, eq=False)
class Ids:
    """One for each run, all different."""

    array: Any
    """Of NumPy or of pandas, which holds a million texts more cheaply."""
    name: str = ""
    """Empty for row labels without a header, such as the index of a data frame."""
    from_rows: bool = False
    """Whether they are only the places that the runs had before some were left out."""

    @cached_property
    def values(self) -> Array:
        return np.asarray(self.array)

    def take(self, rows: Rows) -> "Ids":
        return replace(self, array=self.array[rows])

    @property
    def is_count(self) -> bool:
        """Whether they are 0, 1, 2, … or 1, 2, 3, …, and so may only number the rows."""
        values = self.values
        if values.dtype.kind not in "iuf" or values[0] not in (0, 1):
            return False
        return bool((np.diff(values) == 1).all())

    @property
    def is_shuffled_count(self) -> bool:
        if self.values.dtype.kind not in "iuf" or self.is_count:
            return False
        return replace(self, array=np.sort(self.values)).is_count


def named_runs(ids: Ids | None, rows: Array) -> str:
    """Some runs for a message: by their ids, or without any by their rows."""
    count = f"{len(rows)} run{'s' * (len(rows) > 1)}"
    names = listed(np.sort(rows if ids is None else ids.values[rows]))
    if ids is None or ids.from_rows:
        return f"{count} ({names}; counting from 0)"
    return f"{count} ({ids.name} {names})" if ids.name else f"{count} ({names})"


def require_same_runs(inputs: Ids | None, other: Ids | None, what: str) -> None:
    """For arrays that go row by row: where both name their runs, the names must agree."""
    if not (inputs and other) or inputs is other or np.array_equal(inputs.values, other.values):
        return
    found = join(inputs, other)
    if found and not np.array_equal(found.second, np.arange(len(other.values))):
        raise DataError(
            f"The runs of the inputs are {listed(inputs.values, 3)}, but those of {what} are "
            f"{listed(other.values, 3)}. Join them on their ids, as cdeeponet.read does."
        )


class Join(NamedTuple):
    """The rows of each side that have a partner, in the order of the first side."""

    first: Array
    second: Array


def join(first: Ids | None, second: Ids | None) -> Join | None:
    """None where rows can only go by position. Raises `DataError` where that is in doubt."""
    first, second = (None if ids is None or ids.from_rows else ids for ids in (first, second))
    if first is None or second is None:
        alone = first or second
        if alone and alone.name and alone.is_shuffled_count:
            raise DataError(
                f"Only one side has the id {alone.name!r}, and its runs are out of order. Give the "
                "other side that column too, or remove it to pair the rows as they stand."
            )
        return None
    if np.array_equal(first.values, second.values):
        return Join(np.arange(len(first.values)), np.arange(len(first.values)))
    partners = _partners(first, second)
    ours = np.flatnonzero(partners >= 0)
    found = Join(ours, partners[ours])
    if len(ours) == len(first.values) == len(second.values):
        return found
    if first.name and second.name:
        _require_same_numbering(first, second, len(ours))
        return found
    # Rows that were numbered anew after some were dropped no longer say which run they are.
    fewer = min(first, second, key=lambda ids: len(ids.values))
    return found if len(ours) == len(fewer.values) and not fewer.is_count else None


def _require_same_numbering(first: Ids, second: Ids, shared: int) -> None:
    counts = [replace(ids, array=np.sort(ids.values)).is_count for ids in (first, second)]
    if not shared or (all(counts) and first.values.min() != second.values.min()):
        raise DataError(
            f"The ids do not agree: {first.name} has {listed(first.values, 3)}, but {second.name} "
            f"has {listed(second.values, 3)}. Give each run the same id on both sides."
        )


def _partners(first: Ids, second: Ids) -> Array:
    """The place of each of the first among the second, or -1.

    Where not all are found as they are spelt, 007 is 7, and letter case does not count.
    """
    ours, theirs = first.values, second.values
    if ours.dtype.kind == theirs.dtype.kind == "i":
        low, high = min(ours.min(), theirs.min()), max(ours.max(), theirs.max())
        if int(high) - int(low) < 4 * len(ours):  # the usual case, and much quicker
            places = np.full(high - low + 1, -1)
            places[theirs - low] = np.arange(len(theirs))
            return places[ours - low]
    import pandas as pd  # slow to import

    found = pd.Index(theirs).get_indexer(ours)
    are_numbers = ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf"
    if are_numbers or (found >= 0).all():
        return np.asarray(found)
    left, right = (
        pd.Index([folded(own).removesuffix(".0").lstrip("0") for own in values])
        for values in (ours, theirs)
    )
    return np.asarray(right.get_indexer(left) if left.is_unique and right.is_unique else found)
