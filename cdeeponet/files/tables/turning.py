"""A table with a column for each run, turned to have a row for each."""

import numpy as np
import pandas as pd

from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.functions import series_of
from cdeeponet.data.tables.id_column import is_evenly_spaced, is_named_like_coordinate
from cdeeponet.data.tables.table import Table


def first_column_is_axis(table: Table) -> bool:
    """Whether it rises under a name such as t, or is evenly spaced unlike the next."""
    names = list(table.columns)[:2]
    if len(names) < 2 or any(table.columns[name].dtype.kind not in "iuf" for name in names):
        return False
    first, second = map(table.numbers, names)
    if is_named_like_coordinate(names[0]):
        return bool((np.diff(first) > 0).all())
    is_own_quantity = names[0] not in table.unnamed and not series_of(list(table.columns))
    return not is_own_quantity and is_evenly_spaced(first) and not is_evenly_spaced(second)


def has_side_heading(table: Table) -> bool:
    """Whether its first column would head it once it is turned."""
    first = next(iter(table.columns))
    return table.kinds[first] in (Kind.TEXT, Kind.CATEGORIES) or first_column_is_axis(table)


def turned(table: Table) -> Table:
    names, header = list(table.columns), [""] * len(table)
    if has_side_heading(table):
        side = names.pop(0)
        header = [str(own).strip() for own in table.labels(side).tolist()]
        if table.kinds[side] is Kind.NUMBERS:
            header = header if side in table.unnamed else [f"{side}={own}" for own in header]
    frame = pd.DataFrame(np.stack([table.columns[name].to_numpy() for name in names]))
    frame = frame.infer_objects()
    if table.headed:
        frame, header = pd.concat([pd.Series(names), frame], axis=1), ["index", *header]
    return Table.of(table.source, frame, header, table.decimal)
