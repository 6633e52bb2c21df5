"""A table with typed columns, from a file or from a data frame."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cdeeponet.data.arrays import Array, Rows, first_index
from cdeeponet.data.categories import Column, Text
from cdeeponet.data.matching import Finder, folded
from cdeeponet.data.tables import cells
from cdeeponet.data.tables.cells import Kind
from cdeeponet.errors import DataError

_DAY = pd.Timedelta(days=1)
_SUMMARIES = ("total", "totals", "sum", "mean", "average")


def _by_number(row: int) -> str:
    return f"row {row} (counting from 0)"


@dataclass(frozen=True, eq=False)
class Table:
    """Its columns have different names. One without a header is called by its place."""

    source: str
    """What to call it in a message."""
    columns: dict[str, pd.Series]
    kinds: dict[str, Kind]
    rows: Array
    """Where each row stood in the source. Empty rows are left out."""
    length: int
    """How many rows the source had, with the empty ones."""
    unnamed: frozenset[str] = frozenset()
    units: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    describe_row: Callable[[int], str] = _by_number
    index_columns: int = 0
    """How many of its first columns were the index of a data frame."""

    @classmethod
    def of(
        cls, source: str, frame: pd.DataFrame, header: Sequence[str], decimal: str | None = None
    ) -> "Table":
        """`header` has a name, or "", for each column. Raises `DataError` for one that repeats."""
        names = [name or f"column {place}" for place, name in enumerate(header, start=1)]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"{source} has several columns called {twice[0]!r}. Rename them.")
        if not len(frame) or not names:
            raise DataError(f"{source} has no runs.")
        rows, length = np.arange(len(frame)), len(frame)
        if frame.iloc[:, 0].hasnans and (empty := frame.isna().all(axis=1).to_numpy()).any():
            rows, frame = rows[~empty], frame[~empty]
        if not len(frame):
            raise DataError(f"{source} has only empty rows.")
        columns, kinds = {}, {}
        for name, (_, column) in zip(names, frame.items(), strict=True):
            columns[name], kinds[name] = cells.typed(column, decimal)
            if _are_serial_dates(name, columns[name]):
                kinds[name] = Kind.DATES
        unnamed = frozenset(names) - set(header)
        for name in unnamed:  # a separator at the end of each line, or a margin
            if kinds[name] is Kind.EMPTY and (any(header) or name in (names[0], names[-1])):
                del columns[name], kinds[name]
        return cls(source, columns, kinds, rows, length, unnamed, decimal=decimal)

    @classmethod
    def of_frame(cls, frame: Any, source: str = "the data frame") -> "Table":
        """From pandas or polars. An index that has a name, or is no plain count, is a column."""
        if not isinstance(frame, pd.DataFrame):
            frame = frame.collect() if hasattr(frame, "collect") else frame
            arrays = {name: frame[name].to_numpy() for name in frame.columns}
            frame = pd.DataFrame({k: list(a) if a.ndim > 1 else a for k, a in arrays.items()})
        frame = _with_lists_spread(frame, source)
        header = [_heading(name) for name in frame.columns]
        if header == [str(place) for place in range(len(header))]:
            header = [""] * len(header)
        index, width = frame.index, len(header)
        labels_rows = index.dtype.kind in "iuO" and index.nlevels == 1 and index.is_unique
        if any(index.names) or (labels_rows and not index.equals(pd.RangeIndex(len(index)))):
            levels = index.to_frame(index=False)
            new = [str(name or "") not in filter(None, header) for name in index.names]
            frame = pd.concat([levels.loc[:, new], frame.reset_index(drop=True)], axis=1)
            names = [str(name or "") for name, own in zip(index.names, new, strict=True) if own]
            header = [name or "index" * (not any(header)) for name in names] + header
        return replace(cls.of(source, frame, header), index_columns=len(header) - width)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def headed(self) -> bool:
        """Whether its columns have names, beside any first column of ids."""
        return any(name not in self.unnamed for name in list(self.columns)[len(self.columns) > 1 :])

    @property
    def own_columns(self) -> list[str]:
        """Without those that were the index of a data frame."""
        return list(self.columns)[self.index_columns :]

    def with_empty_rows(self) -> "Table":
        """For a data frame, whose rows are runs even where they are empty."""
        if len(self) == self.length:
            return self
        rows = np.arange(self.length)
        columns = {
            name: own.set_axis(self.rows).reindex(rows) for name, own in self.columns.items()
        }
        return replace(self, columns=columns, rows=rows)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.columns)

    def take(self, rows: Rows) -> "Table":
        columns = {name: column.iloc[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[rows])

    def where(self, row: int, name: str) -> str:
        """A cell, for a message."""
        column = name if name in self.unnamed else f"column {name}"
        return f"{self.source}, {self.describe_row(int(self.rows[row]))}, {column}"

    def numbers(self, name: str) -> Array:
        """Float64, with NaN for an empty cell and days since 1970 for a date.

        Raises `DataError` for a cell that is no number.
        """
        column = self.columns[name]
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column / _DAY
        if column.dtype.kind in "biuf":
            plain = isinstance(column.dtype, np.dtype)
            return column.to_numpy(np.float64, **{} if plain else {"na_value": np.nan})
        numbers, unreadable = cells.as_numbers(column, self.decimal)
        if unreadable.any():
            (row,) = first_index(unreadable)
            raise DataError(
                f"{self.where(row, name)}: {_why_no_number(column.iloc[row], self.decimal)}"
            )
        return numbers

    def parameter(self, name: str, as_text: bool | None = None) -> Column:
        """A column of inputs: as text if it holds any, unless `as_text` says otherwise.

        Raises `DataError` for an empty cell.
        """
        if as_text is None:
            as_text = self.kinds[name] in (Kind.CATEGORIES, Kind.TEXT)
        found = self._text(name) if as_text else self.numbers(name)
        if isinstance(found, Text):  # whose code -1 stands for no value
            missing = np.array([not own for own in found.distinct] + [True])[found.codes]
        else:
            missing = ~np.isfinite(found)
        if missing.any():
            raise DataError(
                f"{self.where(first_index(missing)[0], name)}: an input needs a finite value in "
                "every run. Fill it in, or remove the run."
            )
        return found

    def is_unique(self, name: str) -> bool:
        """Whether no value of a column repeats."""
        if name not in self._unique:
            self._unique[name] = _is_unique(self.columns[name])
        return self._unique[name]

    @cached_property
    def _unique(self) -> dict[str, bool]:
        return {}

    def labels(self, name: str) -> Any:
        """A column of ids, groups or clusters as an array, with whole numbers as such."""
        column = self.columns[name]
        if column.hasnans:
            raise DataError(f"{self.where(int(column.isna().argmax()), name)} is empty.")
        if column.dtype.kind not in "biuf":
            return column.astype(str).str.strip().array
        values = column.to_numpy(getattr(column.dtype, "numpy_dtype", None))
        whole = (
            values.dtype.kind == "f" and (values % 1 == 0).all() and np.abs(values).max() < 2**53
        )
        return values.astype(np.int64) if whole else values

    def refuse_summary_rows(self) -> None:
        """A row of totals or means below the runs would be taken for one of them."""
        name, column = next(iter(self.columns.items()))
        for row in range(max(0, len(self) - 3), len(self)) if column.dtype.kind == "O" else ():
            cell = column.iloc[row]
            if folded(cell).rstrip(":") in _SUMMARIES and (column == cell).sum() == 1 < len(self):
                raise DataError(f"{self.where(row, name)}: {cell!r} is no run. Remove it.")

    def _text(self, name: str) -> Text:
        codes, distinct = pd.factorize(self.columns[name])
        texts = (
            str(own).removesuffix(".0") if isinstance(own, float) else str(own) for own in distinct
        )
        return Text(codes, tuple(map(str.strip, texts)))


def _are_serial_dates(name: str, column: pd.Series) -> bool:
    """A spreadsheet's dates without their format: days since 1900, for the years 1954 to 2118."""
    is_named_so = column.dtype.kind in "iuf" and "date" in re.split(r"[\W_]+", name.lower())
    return is_named_so and bool(column.dropna().between(20_000, 80_000).all())


def _is_unique(column: pd.Series) -> bool:
    if not column.iloc[:1000].is_unique:
        return False
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        values = column.to_numpy()
        if (values[1:] > values[:-1]).all():
            return True
        if values.min() >= 0 and values.max() < 4 * len(values):  # counting is quicker than hashing
            return bool(np.bincount(values).max() == 1)
    return bool(column.is_unique)


def _with_lists_spread(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """A column `u` with a list in each cell becomes u1, u2, …"""
    parts = {}
    for place in np.flatnonzero(frame.dtypes.to_numpy() == np.dtype(object)):
        name, lists = frame.columns[place], frame.iloc[:, place].reset_index(drop=True).dropna()
        if len(lists) and isinstance(lists.iloc[0], list | np.ndarray):
            if lists.map(np.shape).nunique() > 1 or np.ndim(lists.iloc[0]) > 1:
                raise DataError(f"{source}: the lists in {name} must be flat and of one length.")
            part = pd.DataFrame(np.stack(lists.to_list()), lists.index).reindex(range(len(frame)))
            parts[name] = part.set_axis(frame.index).rename(
                columns=lambda n, name=name: f"{name}{n + 1}"
            )
    if not parts:
        return frame
    return pd.concat([parts.get(name, column) for name, column in frame.items()], axis=1)


def _heading(name: Any) -> str:
    """pandas calls a column without a header Unnamed, and gives a tuple for several rows."""
    parts = [str(part).strip() for part in (name if isinstance(name, tuple) else (name,))]
    return " ".join(part for part in parts if part and not part.startswith("Unnamed: "))


def _why_no_number(cell: object, decimal: str | None) -> str:
    if not cells.is_number(cell):
        return f"{cell!r} is not a number. Save plain numbers, without units."
    if decimal:
        return f"{cell!r} does not have the decimal mark of the other numbers, {decimal!r}."
    return (
        f"cannot tell what the comma in {cell!r} means. Pass decimal=',' or --decimal ',' if it "
        "is a decimal comma, and '.' in its place if it separates thousands."
    )
