"""Which row of the outputs belongs to which row of the inputs, and which runs are left out."""

from dataclasses import dataclass, field, replace

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.ids import Ids, Join, join, named_runs
from cdeeponet.errors import DataError
from cdeeponet.files.side import Side


@dataclass(frozen=True)
class Pairing:
    source: Side
    target: Side
    rows: Join
    by_id: Join | None = None
    """All the pairs that their ids made, if they have any."""
    failed: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    """Rows of the inputs whose runs gave no usable result."""

    @classmethod
    def of(cls, source: Side, target: Side) -> "Pairing":
        """By their ids where both have some, and otherwise row by row."""
        if source is target:
            return cls(source, target, Join(*[np.arange(len(source))] * 2))
        if found := join(source.ids, target.ids):
            return cls(source, target, found, by_id=found)
        found = _by_position(source, target)
        return cls(source, target, found, failed=_others(len(source), found.first))

    def without(self, failed: Array) -> "Pairing":
        """For a flag on each of its pairs."""
        if failed.all():
            raise DataError(f"Every run in {self.target.name} has failed, or has no result.")
        if not failed.any():
            return self
        rows = Join(self.rows.first[~failed], self.rows.second[~failed])
        return replace(self, rows=rows, failed=np.union1d(self.failed, self.rows.first[failed]))

    def of_side(self, side: Side) -> Rows:
        """Its rows that are used, as a slice if those are all."""
        rows = self.rows.first if side is self.source else self.rows.second
        in_order = side is self.source or not self.by_id or (rows[1:] > rows[:-1]).all()
        is_all = len(rows) == len(side) and in_order
        return slice(None) if is_all else rows

    @property
    def ids(self) -> Ids | None:
        """Of the pairs. Without any, runs keep their first places where some are left out."""
        for side in (self.source, self.target):
            if side.ids:
                return side.ids.take(self.of_side(side))
        return Ids(self.rows.first, from_rows=True) if len(self.failed) else None

    @property
    def some_failed(self) -> bool:
        return len(self.rows.first) < len(self.source)

    def left_out(self) -> list[str]:
        """In words, for each cause."""
        source, target, found = self.source, self.target, []
        if len(self.failed):
            ids = source.ids or (target.ids if len(target) == len(source) else None)
            found.append(f"{named_runs(ids, self.failed)} that failed")
        if paired := self.by_id:
            for side, other, rows in (
                (source, target, paired.first),
                (target, source, paired.second),
            ):
                if len(alone := _others(len(side), rows)):
                    runs = named_runs(side.ids, alone)
                    found.append(f"{runs} of {side.name} with no partner in {other.name}")
        return found


def _others(count: int, rows: Array) -> Array:
    if len(rows) == count:
        return rows[:0]
    absent = np.ones(count, dtype=bool)
    absent[rows] = False
    return np.flatnonzero(absent)


def _by_position(source: Side, target: Side) -> Join:
    """An empty row among the outputs is a run that failed if the count needs it, and else a gap."""
    (ours, _), (theirs, length) = source.places, target.places
    if len(ours) == len(theirs):
        if ours[-1] == theirs[-1] and not np.array_equal(ours, theirs):
            raise DataError(
                f"{source.name} and {target.name} have empty rows in different places, so their "
                "runs cannot be paired. Give both a column of ids, or remove those runs from both."
            )
        return Join(np.arange(len(ours)), np.arange(len(ours)))
    for places in (ours, np.arange(len(ours))):
        if places[-1] < length and np.isin(theirs, places).all():
            return Join(np.searchsorted(places, theirs), np.arange(len(theirs)))
    raise DataError(
        f"There are {len(ours)} and {len(theirs)} functions in {source.name} and {target.name}, "
        "and no ids to join them on. Give both a column such as `run`, or the same rows."
    )
