"""What a column holds, and how people spell numbers in one."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

MISSING = (
    *("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "missing", "-", "--", "?"),
    *("failed", "fail", "error", "crashed", "diverged", "aborted", "timeout"),
)
"""In a column of numbers. Among text, each but the first is a category like any other."""
_TRUTHS = {"true": "1", "false": "0"}
_MOST_GUESSED_CATEGORIES = 256
_FEW_ROWS = 10
"""In so few, text that differs in every row may still be a category."""
_SAMPLE = 200
_PLAIN = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([ed][-+]?\d+)?|[-+]?inf(inity)?"
_GROUPED = {
    ".": r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?",
    ",": r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?",
}
"""Numbers with thousands separators, by their decimal mark."""
_NUMBER = re.compile("|".join([_PLAIN, *_GROUPED.values(), *_TRUTHS]))
_LIKE_A_NUMBER = re.compile(r"[-+(<>~≈$€£ ]*\d[\d., ']*(e[-+]?\d+)?\)?-?\D{0,8}|#[a-z/0]+[!?]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")


class Kind(Enum):
    NUMBERS = auto()
    """True and false are 1 and 0. Some cells may still be unreadable."""
    CATEGORIES = auto()
    TEXT = auto()
    """It differs in most rows, as names and remarks do."""
    DATES = auto()
    EMPTY = auto()


def tidy(cell: object) -> str:
    """In lower case, with plain digits and a plain minus sign."""
    return unicodedata.normalize("NFKC", str(cell)).strip().lower().replace("−", "-")


def is_number(cell: object) -> bool:
    text = tidy(cell)
    return bool(_NUMBER.fullmatch(text)) and not text.endswith(",")


def is_missing(cell: object) -> bool:
    return tidy(cell) in MISSING


def decimal_mark(cells: Iterable[object]) -> str | None:
    """The one that most of these cells settle on. A cell such as 1,234 settles nothing."""
    votes = {".": 0, ",": 0}
    for cell in filter(is_number, cells):
        text = tidy(cell)
        marks = re.findall("[.,]", text)
        if len(set(marks)) == 1 and len(marks) > 1:  # they separate thousands
            votes["," if marks[0] == "." else "."] += 1
        elif marks:
            doubtful = len(marks) == 1 and re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text)
            votes[marks[-1]] += not doubtful
    if not any(votes.values()):
        return None
    return "," if votes[","] > votes["."] else "."


def typed(column: pd.Series, decimal: str | None) -> tuple[pd.Series, Kind]:
    """As numbers or dates, if all its cells are. Otherwise as it is."""
    if column.dtype.kind in "biuf":
        empty = pd.isna(column.iloc[0]) and column.isna().all()
        return column, Kind.EMPTY if empty else Kind.NUMBERS
    if column.dtype.kind in "mM":
        return column, Kind.DATES
    sample = [tidy(cell) for cell in _sample_of(column)]
    if not sample:
        return column, Kind.EMPTY
    filled = [cell for cell in sample if cell not in MISSING]
    if filled and all(map(_DATE.fullmatch, filled)):
        dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        if dates.count() == column.count():
            return dates, Kind.DATES
    if all(map(str.isdigit, filled)) and any(re.match(r"0\d", cell) for cell in filled):
        return column, Kind.CATEGORIES if _repeats(column, sample) else Kind.TEXT  # such as 007
    numeric = 2 * sum(is_number(c) or bool(_LIKE_A_NUMBER.fullmatch(c)) for c in filled) >= len(
        filled
    )
    if not numeric:
        return column, Kind.CATEGORIES if _repeats(column, sample) else Kind.TEXT
    numbers, unreadable = as_numbers(column, decimal)
    if not unreadable.any():
        return typed(pd.Series(numbers, column.index), decimal)
    # Grades such as 304 and 316L are categories, but one slip among numbers is no category.
    texts = column[unreadable]
    are_grades = texts.value_counts().loc[lambda n: n > 0].min() > 1 or len(column) < _FEW_ROWS
    are_grades &= (np.nan_to_num(numbers) % 1 == 0).all() and not any(
        map(is_number, texts[:_SAMPLE])
    )
    return column, Kind.CATEGORIES if are_grades and _repeats(column, sample) else Kind.NUMBERS


def as_numbers(column: pd.Series, decimal: str | None) -> tuple[Any, Any]:
    """The numbers in a column of text, with NaN for the rest; and which cells are unreadable."""
    codes, distinct = pd.factorize(column)
    text = pd.Series([_as_plain_number(cell, decimal) for cell in distinct] + [""], dtype=object)
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    unreadable = np.isnan(numbers) & ~text.isin(MISSING).to_numpy()
    return numbers[codes], unreadable[codes]


def _as_plain_number(cell: object, decimal: str | None) -> Any:
    """Without thousands separators, and with a decimal point. Any other text stays as it is."""
    if isinstance(cell, int | float):
        return float(cell)
    text = tidy(cell)
    mark = decimal or decimal_mark([text]) or "."
    if not _NUMBER.fullmatch(text) or ("," in text and not (decimal or decimal_mark([text]))):
        return text
    if re.fullmatch(_GROUPED[mark], text):
        text = re.sub("[, ']" if mark == "." else "[. ']", "", text)
    elif ("," if mark == "." else ".") in text:
        return "a number with the other decimal mark"
    return _TRUTHS.get(text) or text.replace(",", ".").replace("d", "e")


def _sample_of(column: pd.Series) -> list[Any]:
    some = column.iloc[:: max(1, len(column) // _SAMPLE)].dropna()
    return list(some if len(some) > 2 else column.dropna()[:_SAMPLE])


def _repeats(column: pd.Series, sample: list[str]) -> bool:
    """Whether it has few different values for its length."""
    if len(column) < _FEW_ROWS:
        return True
    if len(set(sample)) == len(sample) >= _SAMPLE:  # much quicker for a million names
        return False
    if 4 * len(set(sample)) <= len(sample) >= _SAMPLE:
        return True
    return column.nunique() <= min(_MOST_GUESSED_CATEGORIES, len(column) / 2)
