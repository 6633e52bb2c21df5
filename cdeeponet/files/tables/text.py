"""CSV and other text tables. pandas parses them, once their separator and heading are known."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from cdeeponet.data.tables.cells import is_missing, is_number
from cdeeponet.data.tables.id_column import is_named_like_id
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.tables.heading import TOP, Heading, Row, is_remark
from cdeeponet.files.variable import FileOptions

_USUAL_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "-nan", "NULL", "null", "None"]
"""pandas reads these as it goes. Any other word for a missing number is found afterwards."""
_NOT_UTF8 = "{} is not UTF-8 text. Save it as CSV in UTF-8."


def read_text(path: Path, options: FileOptions) -> Table:
    limits.check_unpacked(path, path.stat().st_size)
    with _opened(path) as file:
        lines = list(islice(file, TOP))
    if any("\0" in line for line in lines):
        raise FileError(_NOT_UTF8.format(path))
    separator = _separator([line for line in lines if line.strip()])
    top = list(_split(lines, separator))
    if separator == " ":
        top = _with_whole_names(top, lines)
    heading = Heading.of(str(path), top, options.header, options.decimal)
    text = _Text(path, separator, heading, top, "".join(lines))
    try:
        return text.heading.table(str(path), text.frame(), text.describe_row)
    except UnicodeDecodeError:
        raise FileError(_NOT_UTF8.format(path)) from None


@dataclass(frozen=True)
class _Text:
    path: Path
    separator: str
    heading: Heading
    top: list[Row]
    top_text: str

    def frame(self) -> pd.DataFrame:
        """pandas pads a short row, and knows no remarks. Where it may have met either, the lines
        are checked, and it is told which to skip."""
        remarks, width = self._checked(islice(enumerate(self.top), len(self.top) - 1))
        try:
            frame = self._parsed(remarks, width)
        except pd.errors.ParserError:
            return self._parsed(*self._checked(self._rows()))
        has_remarks = width == 1 and frame[0].dtype.kind == "O" and self.heading.numeric[0]
        if not (has_remarks or frame.iloc[:, -1].hasnans):
            return frame
        found = self._checked(self._rows())
        return frame if found == (remarks, width) else self._parsed(*found)

    def describe_row(self, row: int) -> str:
        """By its line, for a message."""
        body = (
            place
            for place, cells in self._rows()
            if place >= self.heading.start and not self._is_skipped(cells)
        )
        return f"line {next(islice(body, row, None)) + 1}"

    def _parsed(self, remarks: list[int], width: int) -> pd.DataFrame:
        heading = self.heading
        gaps: Any = _USUAL_GAPS  # which is much quicker than a list for each column
        if not all(heading.numeric):
            numeric = [*heading.numeric, *[False] * width]
            gaps = {place: _USUAL_GAPS if numeric[place] else [""] for place in range(width)}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                self.path,
                sep=r"\s+" if self.separator == " " else self.separator,
                header=None,
                names=list(range(width)),
                skiprows=[*range(heading.start), *remarks] if remarks else heading.start,
                skip_blank_lines=len(heading.numeric) > 1,  # a single result may be missing
                decimal=heading.decimal or ".",
                na_values=gaps,
                keep_default_na=False,
                dtype=dict.fromkeys(self._padded_ids(), str) or None,
                # Both of these slow it down, and few files need them.
                skipinitialspace=f"{self.separator} " in self.top_text,
                encoding_errors="replace" if "\ufffd" in self.top_text else "strict",
            )

    def _padded_ids(self) -> Iterator[int]:
        """The columns of ids such as 007, which keep their zeros."""
        for place, name in enumerate(self.heading.names):
            cells = (row[place] for row in self.top[self.heading.start :] if len(row) > place)
            if is_named_like_id(name) and any(re.fullmatch(r"0\d+", cell) for cell in cells):
                yield place

    def _rows(self) -> Iterator[tuple[int, Row]]:
        with _opened(self.path) as file:
            yield from enumerate(_split(file, self.separator))

    def _is_skipped(self, cells: Row) -> bool:
        is_blank = len(cells) <= 1 < len(self.heading.numeric) and not "".join(cells).strip()
        return is_blank or is_remark(cells)

    def _checked(self, rows: Iterable[tuple[int, Row]]) -> tuple[list[int], int]:
        """The remarks among the runs, and the most cells in a row. Refuses a ragged row."""
        remarks, widest = [], len(self.heading.numeric)
        width, names = widest, self.heading.names
        least = width - (not names[-1] and not self.heading.numeric[-1])
        for place, cells in rows:
            if place < self.heading.start:
                continue
            if self._is_skipped(cells):
                remarks += [place] if is_remark(cells) else []
            elif "".join(cells[width:]).strip() or (len(cells) < least and "".join(cells).strip()):
                raise FileError(
                    f"{self.path}, line {place + 1}: {len(cells)} cells, but the other rows have "
                    f"{width}. Every run needs a cell in each column, even an empty one."
                )
            else:
                widest = max(widest, len(cells))
        return remarks, widest


def _with_whole_names(rows: list[Row], lines: list[str]) -> list[Row]:
    """Where spaces separate, a header may have more words than there are columns: `load [N]`, or
    names that wider gaps set apart."""
    width, found = len(next(row for row in reversed(rows) if row)), list(rows)
    for place, (row, line) in enumerate(zip(rows, lines, strict=False)):
        if len(row) > width and not any(map(is_number, row)):
            mark = line.strip()[0] * is_remark(row)
            text = line.strip().removeprefix(mark).strip()
            readings = re.split(r"\s+(?![\s\[(])", text), re.split(r"\s{2,}", text)
            if names := next((own for own in readings if len(own) == width), None):
                found[place] = [mark + names[0], *names[1:]]
    return found


def _opened(path: Path) -> Any:
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().expandtabs(1) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The one that cuts the lower lines into the largest share of numbers; a tab for one column."""
    lower = lines[len(lines) // 2 :][-10:]

    def share_of_numbers(separator: str) -> float:
        rows = list(_split(lower, separator))
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return -1
        cells = [cell for row in rows for cell in row[:200]]
        share = sum(is_number(cell) or is_missing(cell) for cell in cells) / len(cells)
        return share if share or separator != " " else -1

    best = max("\t;|, ", key=share_of_numbers)
    one_header = best == "," and lines[1:] and re.fullmatch(r"[^,]*[^\W\d][^,]*", lines[0])
    if one_header and all(re.fullmatch(r"-?\d+(,\d+)?", line.strip()) for line in lines[1:]):
        return "\t"  # above one column with decimal commas
    return best
