"""The cells of a text table: its separator, and how it spells numbers."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.errors import FileError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "missing", "-", "--", "?"}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
Line = tuple[int, list[str]]


def number(cell: str) -> float | None:
    """NaN for a missing value, and None for text. A comma is a decimal mark."""
    text = cell.strip().lower()
    if text in _MISSING:
        return np.nan
    try:
        return float(text.replace(",", ".").replace("−", "-").replace("d", "e").replace("_", "?"))
    except ValueError:
        return None


def numbers(path: Path, line: int, cells: list[str]) -> Array:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        found = list(map(number, cells))
    if None in found:
        column = found.index(None)
        raise FileError(
            f"{path}, line {line}, column {column + 1}: {cells[column]!r} is not a "
            "number. Save plain numbers, without units or thousands separators."
        )
    return np.array(found)


def lines_of(path: Path) -> Iterator[Line]:
    """The cells of each line that has any, with its number."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        sample = [line for line in file.readlines(2**20) if line.strip()][:50]
        if any("\0" in line for line in sample):
            raise FileError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")
        separator = next((s for s in "\t;|, " if _separates(sample, s)), "\t")
        file.seek(0)
        for line, cells in enumerate(_split(file, separator), start=1):
            if any(map(str.strip, cells)):
                yield line, cells


def require_one_decimal_mark(path: Path, lines: Iterable[Line], decimal: str | None) -> None:
    """1,234 may be about one or about a thousand, unless another cell settles it."""
    doubtful, settled, dotted = None, decimal == ",", False
    for line, cells in lines:
        if "," in "".join(cells):
            commas = [c.strip() for c in cells if "," in c and number(c) is not None]
            settled = settled or not all(map(_GROUPED.fullmatch, commas))
            doubtful = doubtful or (commas and (line, commas[0]))
        dotted = dotted or any("." in cell and number(cell) is not None for cell in cells)
    if doubtful and (dotted or not settled):
        fix = "" if dotted else "If it is a decimal comma, pass decimal=',' or --decimal ','. "
        raise FileError(
            f"{path}, line {doubtful[0]}: cannot tell what the comma in {doubtful[1]!r} means. "
            f"{fix}Numbers must have one kind of decimal mark, and no thousands separators."
        )


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().expandtabs(1) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separates(sample: list[str], separator: str) -> bool:
    rows = list(_split(sample, separator))[len(sample) // 2 :]
    fitting = [
        len(row) > 1 and 2 * sum(number(cell) is not None for cell in row) >= len(row)
        for row in rows
    ]
    return 2 * sum(fitting) > len(fitting)
