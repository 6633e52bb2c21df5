"""A table as runs: wide, with a row for each, or long, with a row for each run and point."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.categories import Column, Text
from cdeeponet.data.ids import Ids
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.matching import listed
from cdeeponet.data.pivot import Pivot
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.id_column import (
    id_columns,
    is_named_like_coordinate,
    is_named_like_time,
)
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import DataError

_GLANCE = 2000
"""So many rows mostly settle a question about a column."""


@dataclass(frozen=True, eq=False)
class Runs:
    table: Table
    ids: Ids | None = None
    id_columns: tuple[str, ...] = ()
    """The one that the ids come from, and any others that only label the rows."""
    coords: tuple[str, ...] = ()
    """The columns of a long table that say where a row is."""
    varying: tuple[str, ...] = ()
    """Its other columns that change within a run."""
    pivot: Pivot | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        ids: str | None = None,
        coords: Sequence[str] = (),
        taken: Collection[str] = (),
        outputs: Collection[str] = (),
    ) -> "Runs":
        """Finds the ids, and where they repeat, the coordinates.

        Args:
            table: Wide or long.
            ids: The column of ids, if it is known.
            coords: The columns of coordinates, if they are known.
            taken: Columns that have another use, and so are neither.
            outputs: Those among them that are outputs. A long table without ids needs them.
        """
        table.refuse_summary_rows()
        found = [ids] if ids else []
        found += [name for name in id_columns(table, [*taken, *coords]) if name != ids]
        unique = [name for name in found if table.is_unique(name)]
        repeating = [name for name in found if name not in unique]
        for name in repeating if ids not in unique else ():
            owners = pd.factorize(table.labels(name))[0]
            if where := coords or _coordinates(table, owners, [*taken, *found]):
                return cls._long(table, owners, where, (name, *unique))
            if name == ids or not unique:
                _require_category(table, name, name == ids)
        if (
            ids not in unique
            and (owners := _by_inputs(table, coords, taken, outputs, unique)) is not None
        ):
            where = coords or _coordinates(table, owners, [*taken, *found])
            return replace(cls._long(table, owners, where, ()), id_columns=tuple(unique))
        if not unique:
            return cls(table)
        return cls(table, _ids(table, unique[0], slice(None)), tuple(unique))

    @classmethod
    def _long(
        cls, table: Table, owners: Array, coords: Sequence[str], labels: tuple[str, ...]
    ) -> "Runs":
        points = np.stack([_coordinate(table, name, owners) for name in coords], axis=1)
        pivot = Pivot.of(owners, points)
        if not pivot.shared or np.count_nonzero(pivot.rows >= 0) < len(table):
            _require_distinct_points(table, owners, points, coords)
        first = pivot.first_rows
        others = [name for name in table.columns if name not in (*coords, *labels)]
        varying = [name for name in others if _varies(table.columns[name], first[owners])]
        ids = _ids(table, labels[0], first) if labels else None
        return cls(table, ids, labels, tuple(coords), tuple(varying), pivot)

    def __len__(self) -> int:
        return len(self.table if self.pivot is None else self.pivot.rows)

    @cached_property
    def names(self) -> list[str]:
        """Of the columns that are neither ids nor coordinates."""
        return [name for name in self.table.columns if name not in (*self.id_columns, *self.coords)]

    @property
    def one_row_each(self) -> Table:
        return self.table if self.pivot is None else self.table.take(self.pivot.first_rows)

    def take(self, runs: Rows) -> "Runs":
        ids = self.ids and self.ids.take(runs)
        if self.pivot is None:
            return replace(self, table=self.table.take(runs), ids=ids)
        return replace(self, pivot=self.pivot.take(runs), ids=ids)

    def parameter(self, name: str, as_text: bool | None = None) -> Column:
        """One value for each run, as `Table.parameter` gives it."""
        if name in self.varying:
            raise DataError(
                f"{name} changes within a run in {self.table.source}, so it is no parameter."
            )
        if self.pivot is None:
            return self.table.parameter(name, as_text)
        alone = replace(self.table, columns={name: self.table.columns[name]})
        return alone.take(self.pivot.first_rows).parameter(name, as_text)

    def function(self, name: str) -> Labelled:
        """A column of a long table, with NaN where a run has no value."""
        assert self.pivot is not None
        coords, units = self.pivot.coords, self.table.units
        axes: tuple[Axis, ...] = (Axis(),)
        if isinstance(coords, tuple) or coords.ndim == 1:
            ticks = coords if isinstance(coords, tuple) else (coords,)
            axes = tuple(
                Axis(n, own, self.units(n)) for n, own in zip(self.coords, ticks, strict=True)
            )
        labels = Labels(axes, units={"": units[name]} if name in units else {})
        return Labelled(self.pivot(self.table.numbers(name)), labels, self.ids)

    def units(self, name: str) -> str | None:
        return "days" if self.table.kinds[name] is Kind.DATES else self.table.units.get(name)


def _ids(table: Table, name: str, rows: Rows) -> Ids:
    only_rows = name in table.unnamed or name.lower() in ("index", "row")
    return Ids(table.labels(name)[rows], "" if only_rows else name)


def _require_distinct_points(
    table: Table, owners: Array, points: Array, coords: Sequence[str]
) -> None:
    if (twice := pd.DataFrame(np.c_[owners, points]).duplicated()).any():
        raise DataError(
            f"{table.where(int(twice.argmax()), coords[0])}: this run has an earlier row with the "
            f"same {listed(coords)}. Name every coordinate with coords= or --coords."
        )


def _coordinate(table: Table, name: str, owners: Array) -> Array:
    """Dates count from the start of each run."""
    values = table.parameter(name, as_text=False)
    assert not isinstance(values, Text)
    if table.columns[name].dtype.kind != "M":
        return values
    dates = table.columns[name]
    return ((dates - dates.groupby(owners).transform("min")) / pd.Timedelta(days=1)).to_numpy()


def _varies(column: pd.Series, first_row_of_run: Array) -> bool:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
    values = column.to_numpy() if is_plain else pd.factorize(column)[0]
    some = values[first_row_of_run[:_GLANCE]]
    if not np.array_equal(values[:_GLANCE], some, equal_nan=True):
        return True
    firsts = values[first_row_of_run]
    return not (np.array_equal(values, firsts) or np.array_equal(values, firsts, equal_nan=True))


def _coordinates(table: Table, owners: Array, taken: Collection[str]) -> list[str]:
    """Columns that tell the rows of a run apart, or none.

    One is taken for a coordinate by its name, or because the runs share its values.
    """
    counts = np.bincount(owners)
    if counts.mean() < 2:
        return []
    first = np.empty(len(counts), dtype=int)
    first[owners] = np.arange(len(owners))
    first = first[owners]  # one row of each row's run
    varying = [
        name
        for name, column in table.columns.items()
        if name not in taken and column.dtype.kind in "iufmM" and _varies(column, first)
    ]
    most = 2 * counts.max()
    shared = [name for name in varying if table.columns[name].iloc[: 8 * most].nunique() <= most]
    shared = shared if len(counts) > 2 else []
    named = [
        name
        for name in varying
        if is_named_like_coordinate(name) or table.kinds[name] is Kind.DATES
    ]
    found = [name for name in named if name in shared]
    rest = [name for name in named if name not in shared] + [n for n in shared if n not in named]
    # Of several that tell the time, such as a step and its time, one is enough.
    times = [name for name in found if is_named_like_time(name)]
    found = [
        name for name in found if name not in sorted(times, key=lambda n: "step" in n.lower())[1:]
    ]
    some = owners < max(20, _GLANCE // counts.max())
    for count in range(min(len(rest), 3) + 1):
        chosen = [*found, *rest[:count]]
        keys = pd.DataFrame(
            {"": owners[some]} | {name: table.columns[name].array[some] for name in chosen}
        )
        if chosen and not keys.duplicated().any():
            return chosen
    return found


def _by_inputs(
    table: Table,
    coords: Sequence[str],
    taken: Collection[str],
    outputs: Collection[str],
    row_labels: Collection[str],
) -> Array | None:
    """For a long table without ids: each row's run, which is the rows with equal parameters."""
    times = coords or [
        name for name in table.columns if is_named_like_time(name) and name not in taken
    ]
    parameters = [name for name in table.columns if name not in (*times, *outputs, *row_labels)]
    if not (times and outputs and parameters):
        return None
    frame = pd.DataFrame({name: table.columns[name].array for name in parameters})
    owners = frame.groupby(parameters, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    if coords:
        return owners
    recur = 2 * max(owners.max() + 1, table.columns[times[0]].nunique()) <= len(table)
    return owners if recur and _coordinates(table, owners, [*taken, *row_labels]) else None


def _require_category(table: Table, name: str, chosen: bool) -> None:
    """Text with few values is a category, even under a header such as `case`."""
    if (
        table.kinds[name] is Kind.CATEGORIES
        and len(table) >= 2 * table.columns[name].nunique()
        and not chosen
    ):
        return
    row = int(table.columns[name].duplicated().argmax())
    raise DataError(
        f"{table.where(row, name)}: the id {table.labels(name)[row]} has an earlier row. Keep one "
        "row for each run. Or, for a long table, name its coordinate with coords= or --coords; "
        f"for rows that belong together, pass clusters={name!r} or --clusters."
    )
