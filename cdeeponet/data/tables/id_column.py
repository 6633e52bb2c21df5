"""Which column of a table, if any, says which run a row belongs to."""

import re
from collections.abc import Collection

import numpy as np

from cdeeponet.data.matching import folded
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.table import Table

_RUN = "run|case|sample|row|sim|simulation|trial|job|experiment|design point|realization|member"
_NUMBER = r"id|idx|index|no\.?|nr\.?|num|number|name|#"
_ID = re.compile(rf"({_RUN})s?([ _.-]?({_NUMBER}))?|id|idx|index|uuid|name|no\.|#")
_SOME_ID = re.compile(r".*[ _.-]id")
"""An id of the runs only where it differs in every row: it may be that of a material."""
_TIME = re.compile(r"(t|time|step|time[ _]?step|timestamp|date)([ _\[(].*)?")
_PLACE = re.compile(r"(x|y|z|r|depth|height|position|wavelength|frequency)( ?[\[(].*)?")


def is_named_like_id(name: str) -> bool:
    return bool(_ID.fullmatch(folded(name)))


def is_named_like_time(name: str) -> bool:
    return bool(_TIME.fullmatch(folded(name)))


def is_named_like_coordinate(name: str) -> bool:
    return is_named_like_time(name) or bool(_PLACE.fullmatch(folded(name)))


def id_columns(table: Table, taken: Collection[str] = ()) -> list[str]:
    """Those that may hold ids, the likeliest first. Columns that are `taken` have another use."""
    free = [name for name in table.columns if name not in taken]
    named = [name for name in free if is_named_like_id(name) and can_hold_ids(table, name)]
    named.sort(key=lambda name: folded(name) in ("index", "idx", "row", "name"))
    named += [name for name in free if _SOME_ID.fullmatch(folded(name)) and all_differ(table, name)]
    first = next(iter(table.columns))
    if (
        first in free
        and first not in named
        and len(table.columns) > 1
        and _labels_rows(table, first)
    ):
        named.append(first)
    return named


def data_columns(table: Table) -> list[str]:
    """All but those that only their header, or its absence, marks as labels of the rows."""
    return [
        name
        for name in table.own_columns
        if not (is_named_like_id(name) and can_hold_ids(table, name))
        and not (table.headed and name in table.unnamed)
    ]


def can_hold_ids(table: Table, name: str) -> bool:
    """Text or whole numbers. Fractions are data, whatever their column is called."""
    column = table.columns[name]
    if table.kinds[name] in (Kind.EMPTY, Kind.DATES) or column.dtype.kind == "b":
        return False
    if column.dtype.kind != "f":
        return True
    values = table.numbers(name)
    return not any((part % 1 > 0).any() for part in (values[:100], values))


def all_differ(table: Table, name: str) -> bool:
    return can_hold_ids(table, name) and table.is_unique(name)


def is_evenly_spaced(values: np.ndarray) -> bool:
    steps = np.diff(values[:1000])
    return len(steps) > 1 and steps[0] != 0 and bool(np.ptp(steps) < 0.02 * abs(steps[0]))


def _labels_rows(table: Table, first: str) -> bool:
    """A first column of names, of whole numbers without a header, or of 1, 2, 3, …"""
    column = table.columns[first]
    if table.kinds[first] is Kind.TEXT:
        return column.iloc[:1000].nunique() > len(column.iloc[:1000]) / 2
    if first in table.unnamed and (table.headed or table.kinds[first] is Kind.CATEGORIES):
        return all_differ(table, first)
    second = list(table.columns.values())[1]
    if column.dtype.kind not in "iuf" or len(column) < 3 or is_named_like_coordinate(first):
        return False
    counts = column.iloc[0] in (0, 1) and bool((column.diff().iloc[1:] == 1).all())
    return counts and not (second.dtype.kind in "iuf" and is_evenly_spaced(second.to_numpy(float)))
