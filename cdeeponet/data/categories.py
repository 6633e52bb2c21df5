"""Columns as one matrix of numbers, with a column of 0 and 1 for each category, and back."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array, side_by_side
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.matching import folded
from cdeeponet.errors import DataError, unknown

MOST_CATEGORIES = 1000
_STRAY = 0.1
"""Another spelling of a category is a slip, and no category of its own, below this share."""


class Text(NamedTuple):
    """A column of text, as the place of each run's value among the distinct ones."""

    codes: Array
    distinct: tuple[str, ...]

    @classmethod
    def of(cls, values: Array) -> "Text":
        """Numbers become text too: a grade such as 304 is a category beside 316L."""
        values = values.astype(str) if values.dtype.kind in "OST" else values
        distinct, codes = np.unique(values, return_inverse=True)
        whole = values.dtype.kind == "f"
        texts = (str(own).removesuffix(".0") if whole else str(own).strip() for own in distinct)
        return cls(codes.ravel(), tuple(texts))


Column = Array | Text


def categories_of(name: str, text: Text) -> tuple[str, ...]:
    """In alphabetical order, without rare spellings that differ only in letter case."""
    if len(text.distinct) > MOST_CATEGORIES:
        raise DataError(
            f"{name} has {len(text.distinct):,} different texts, but the limit for categories is "
            f"{MOST_CATEGORIES:,}."
        )
    counts = np.bincount(text.codes, minlength=len(text.distinct))
    spellings: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for own, count in zip(text.distinct, counts, strict=True):
        spellings[_plain(own)][own] += count
    return tuple(
        own
        for _, alike in sorted(spellings.items())
        for own, count in sorted(alike.items())
        if count == max(alike.values()) or count > max(1, _STRAY * sum(alike.values()))
    )


def parameters(columns: Mapping[str, Column], units: Mapping[str, str]) -> Labelled:
    """Named quantities as one input, whose columns of text bring their own categories."""
    labels = Labels(
        columns=tuple(columns),
        categories={k: categories_of(k, c) for k, c in columns.items() if isinstance(c, Text)},
        units={name: units[name] for name in columns if name in units},
        separate=True,
    )
    return Labelled(encoded(list(columns.values()), labels), labels)


def encoded(columns: list[Column], labels: Labels) -> Array:
    """From one for each of `labels.columns`. Raises `DataError` for an unknown category."""
    parts = []
    for name, column in zip(labels.columns, columns, strict=True):
        if name in labels.categories:
            text = column if isinstance(column, Text) else Text.of(column)
            known = labels.categories[name]
            places = np.array([_place(name, own, known) for own in text.distinct])[text.codes]
            parts += [places == place for place in range(len(known))]
        elif isinstance(column, Text):
            raise DataError(f"{name} must hold numbers, but has {column.distinct[-1]!r}.")
        else:
            parts.append(column)
    return side_by_side(parts)


def decoded(labelled: Labelled) -> dict[str, Column]:
    """The inverse of `encoded`."""
    labels, values = labelled.labels, np.asarray(labelled.values)
    values = values.reshape(len(values), -1)
    found: dict[str, Column] = {}
    start = 0
    for name in labels.columns:
        if known := labels.categories.get(name):
            used, codes = np.unique(
                values[:, start : start + len(known)].argmax(axis=1), return_inverse=True
            )
            found[name] = Text(codes, tuple(known[place] for place in used))
        else:
            found[name] = values[:, start]
        start += len(known) if known else 1
    return found


def as_given(labelled: Labelled, alone: bool) -> Any:
    """An input with categories, with their text again: a data frame if it is the only input or
    has several columns, and otherwise a vector."""
    columns = {
        name: np.array(own.distinct)[own.codes] if isinstance(own, Text) else own
        for name, own in decoded(labelled).items()
    }
    if len(columns) == 1 and not alone:
        return next(iter(columns.values()))
    import pandas as pd  # slow to import

    ids = labelled.ids
    return pd.DataFrame(columns, ids and pd.Index(ids.values, name=ids.name or None))


def _plain(text: str) -> str:
    return folded(text).rstrip(".")


def _place(name: str, text: str, known: tuple[str, ...]) -> int:
    if text in known:
        return known.index(text)
    alike = [place for place, own in enumerate(known) if _plain(own) == _plain(text)]
    if not alike:
        raise DataError(unknown(f"category of {name},", text, known))
    return alike[0]
