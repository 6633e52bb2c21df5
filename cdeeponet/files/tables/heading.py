"""Where the runs start among a table's first rows, and what the rows above them are."""

import re
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from cdeeponet.data.tables.cells import as_numbers, decimal_mark, is_missing, is_number
from cdeeponet.data.tables.id_column import (
    is_evenly_spaced,
    is_named_like_coordinate,
    is_named_like_id,
)
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import FileError, warn

Row = list[str]
TOP = 120
"""How many rows are looked at."""
_CELLS = 1000
"""So many cells show what each column holds."""
_UNIT = (
    r"[kMGmcµμunp]?(m|s|g|K|Pa|N|J|W|V|A|Hz|bar|L|l|mol|rad|T|eV|Ω)|°?[CF]|deg\w*|°|h|min|psi|rpm"
)
_UNITS = re.compile(rf"[-–—1%]?|[\[(].*[\])]|(1/)?(({_UNIT})(\^?-?\d|[²³])?[*/·. ]?)+")
_NO_REMARK = re.compile(r"#([A-Z/0]{3,}[!?]?|\d+)")


@dataclass(frozen=True)
class Heading:
    names: Row
    units: Row
    """Both have a cell, which may be empty, for each column."""
    start: int
    """The first row below them."""
    numeric: list[bool]
    """Whether each column holds numbers, to judge by its first rows."""
    decimal: str | None

    @classmethod
    def of(
        cls, source: str, rows: list[Row], header: bool | None, decimal: str | None
    ) -> "Heading":
        """Titles and remarks are passed over. `header` says whether a row of numbers is one."""
        rows = [[cell.strip() for cell in row] for row in rows]
        filled = [place for place, row in enumerate(rows) if any(row) and not is_remark(row)]
        if not filled:
            raise FileError(f"{source} is empty. Save a table with a row for each run.")
        lower = [rows[place] for place in filled[len(filled) // 2 :]]
        body = _Body(lower, decimal or decimal_mark(c for row in lower[-20:] for c in row[:200]))
        first = _first_run(rows, filled, body)
        above = [place for place in filled if place < first and body.is_header(rows[place])]
        if not above and first < len(rows):
            below = [rows[place] for place in filled if place > first]
            if header is None:
                header = body.is_header_of_numbers(source, first, rows[first], below)
            above = [first] if header else []
        names, units, start = _above_the_runs(rows, above, first, body)
        if any(names[body.width :]):
            warn(
                f"{source}, line {above[-1] + 1} has {len(names)} names for {body.width} columns, "
                "and is taken for a title. If it is the header, put names with spaces in quotes."
            )
            names, units = [], []
        if start > filled[-1]:
            raise FileError(
                f"{source} has no rows of numbers. Save a table with a row for each run."
            )
        return cls(body.fitted(names), body.fitted(units), start, body.numeric, body.decimal)

    def table(self, source: str, frame: pd.DataFrame, describe_row: Any) -> Table:
        """From the rows below the heading."""
        names = [*self.names, *[""] * frame.shape[1]][: frame.shape[1]]
        table = Table.of(source, frame, names, self.decimal)
        units = {n: unit.strip("[]()") for n, unit in zip(names, self.units, strict=False)}
        units = {name: unit for name, unit in units.items() if name and unit.strip("-–—1")}
        return replace(table, units=units, describe_row=describe_row)


def is_remark(row: Row) -> bool:
    """Not a spreadsheet's #N/A or #DIV/0!, nor an id such as #12."""
    first = row[0].strip() if row else ""
    return first.startswith(("#", "%", "```")) and not _NO_REMARK.fullmatch(first)


class _Body:
    """What the rows of runs look like, from some that surely are."""

    def __init__(self, rows: list[Row], decimal: str | None) -> None:
        self.width, self.decimal = mode(map(len, rows)), decimal
        whole = [row for row in rows if len(row) == self.width]
        columns = list(zip(*whole[-max(3, _CELLS // self.width) :], strict=True))
        counts = [_counted(list(column)) for column in columns]
        self.numeric = [numbers >= max(1, texts) for numbers, texts in counts]
        self.used = [any(column) for column in columns]
        self.starts_with_labels = not self.numeric[0] or all(map(str.isdigit, columns[0]))

    def counted(self, row: Row) -> tuple[int, int]:
        """Its numbers and its texts, where the runs have numbers."""
        return _counted([cell for cell, own in zip(row, self.numeric, strict=False) if own])

    def is_run(self, row: Row) -> bool:
        numbers, texts = self.counted(row)
        mostly_filled = 2 * sum(map(bool, row)) > sum(self.used)
        return numbers > texts and mostly_filled and not _are_units(row)

    def is_header(self, row: Row) -> bool:
        """Or the row of units below one."""
        if len(row) < self.width - 1:
            return False
        numbers, texts = self.counted(row)
        half_filled = 2 * sum(map(bool, row)) >= sum(self.used)
        return _are_units(row) or (half_filled and (texts > numbers or not any(self.numeric)))

    def is_header_of_numbers(self, source: str, place: int, row: Row, below: list[Row]) -> bool:
        """For a first row that holds mostly numbers: whether they are coordinates."""
        corner, values = row[0], self._values(row)
        if is_named_like_id(corner) or is_named_like_coordinate(corner):
            return all(own[0] != corner for own in below)
        if self.counted(row)[1]:  # names of parameters beside coordinates
            return len(values) > 2 and bool((np.diff(values) > 0).all())
        firsts = self._values([own[0] for own in below])
        if not corner and len(below) and (not self.numeric[0] or _are_row_numbers(firsts)):
            return self.used[0]
        stands_out = len(below) > 1 and not is_evenly_spaced(self._values(below[0]))
        if not (stands_out and is_evenly_spaced(values)):
            return False
        if values[0] in (0, 1) and (np.diff(values) == 1).all():  # the numbers of the columns
            return True
        raise FileError(
            f"{source}, line {place + 1} is evenly spaced, unlike the next. Pass header=True or "
            "--header if it holds coordinates, or header=False or --no-header for a run."
        )

    def fitted(self, row: Row) -> Row:
        """With a cell for each column. R writes none above its row labels."""
        if row and len(row) == self.width - 1 and self.used[-1] and self.starts_with_labels:
            row = ["", *row]
        places = [cell for cell in row if cell]
        if len(places) > 1 and places == [str(place) for place in range(len(places))]:
            row = ["" if row[0] else "index"]  # pandas numbers columns that have no names
        return [*row, *[""] * (self.width - len(row))]

    def _values(self, cells: Row) -> Any:
        values = as_numbers(pd.Series(cells, dtype=object), self.decimal)[0]
        return values[~np.isnan(values)]


def _counted(cells: Row) -> tuple[int, int]:
    numbers = sum(map(is_number, cells))
    return numbers, len(cells) - numbers - sum(map(is_missing, cells))


def _are_units(row: Row) -> bool:
    """1 is a unit too, but not where it may be a run's only value."""
    may_be_run = "1" in row and all(cell == "1" or is_missing(cell) for cell in row)
    return any(row) and not may_be_run and all(map(_UNITS.fullmatch, row))


def _is_failed_run(row: Row, body: _Body) -> bool:
    return len(row) == body.width and all(map(is_missing, row))


def _are_row_numbers(values: Any) -> bool:
    return len(values) == len(set(values)) > 0 and not (values % 1).any()


def _first_run(rows: list[Row], filled: list[int], body: _Body) -> int:
    """A row of details such as `runs, 120` looks like one, but has the header below it."""
    if not any(body.numeric):
        wide = [place for place in filled if len(rows[place]) == body.width]
        return wide[1] if len(wide) > 1 else len(rows)
    for place, following in zip(filled, [*filled[1:], None], strict=True):
        above_header = following is not None and not any(map(is_number, rows[following]))
        above_header = above_header and body.is_header(rows[following or 0])
        headed = any(body.is_header(rows[own]) for own in filled if own < place)
        if body.is_run(rows[place]) and (headed or not above_header):
            return place
    return next((place for place in filled if body.counted(rows[place])[0]), len(rows))


def _above_the_runs(
    rows: list[Row], above: list[int], first: int, body: _Body
) -> tuple[Row, Row, int]:
    """The names, the units, and the first row below them."""
    if not above:
        start = first
        while start and _is_failed_run(rows[start - 1], body):
            start -= 1
        has_row_above = 0 < start < len(rows)
        names = _header_in_remark(rows[start - 1], rows[start], body) if has_row_above else []
        return names, [], start
    last = rows[above[-1]]
    known_units = sum(bool(_UNITS.fullmatch(cell)) for cell in last)
    if len(above) > 1 and above[-2] == above[-1] - 1 and 2 * known_units > len(last):
        earlier = [cell for cell in rows[above[-2]] if cell]
        if len(set(earlier)) == len(earlier) >= sum(map(bool, last)):
            return rows[above[-2]], last, above[-1] + 1
    if all(map(is_missing, last)):  # no header after all, but a run that failed
        return _above_the_runs(rows, above[:-1], above[-1], body)
    return last, [], above[-1] + 1


def _header_in_remark(row: Row, first_run: Row, body: _Body) -> Row:
    """As NumPy writes one, `# mass,load`; or one whose first column is called #."""
    if not row or not row[0].startswith(("#", "%")):
        return []
    names = [row[0].lstrip("#% "), *row[1:]]
    if not names[0]:
        names = row if len(row) == body.width and first_run[0].isdigit() else names[1:]
    distinct = len(set(names)) == len(names) == body.width > 1
    return names if distinct and not any(map(is_number, names)) else []
