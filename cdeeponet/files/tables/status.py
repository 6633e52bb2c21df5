"""Columns that say which runs failed."""

import re
from collections.abc import Collection

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.matching import folded
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.table import Table

_STATUS = re.compile(r"(\w+[ _]?)?status|outcome")
_FLAG = re.compile(r"converged|success|succeeded")
_FAILURES = re.compile(
    r"fail\w*|error|crash\w*|abort\w*|diverged|time ?out|timed out|killed|not converged|no|false"
)


def status_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Text under a name such as `status`, or true and false under one such as `converged`."""
    found = []
    for name, column in table.columns.items():
        is_text = table.kinds[name] is Kind.CATEGORIES
        is_flag = _FLAG.fullmatch(folded(name)) and (is_text or column.dropna().isin([0, 1]).all())
        if name not in taken and (is_flag or (is_text and _STATUS.fullmatch(folded(name)))):
            found.append(name)
    return found


def failures(table: Table, name: str) -> Array:
    """For each row."""
    column = table.columns[name]
    if column.dtype.kind in "biuf":
        return np.asarray(table.numbers(name) == 0)
    words = [own for own in column.dropna().unique() if _FAILURES.fullmatch(folded(own))]
    return np.asarray(column.isin(words))
