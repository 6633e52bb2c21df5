"""What a design and a table of its results have in common."""

import numpy as np

from cdeeponet.data.ids import Join
from cdeeponet.data.matching import numbered
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.id_column import all_differ, can_hold_ids, is_named_like_id
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import DataError
from cdeeponet.files.tables.side import TableSide

_ROW_NUMBERS = ("index", "row")


def share_ids(design: TableSide, results: TableSide) -> None:
    """Tells both of the column, under any header, that labels the runs in each."""
    shared = _shared_ids(design, results) or _same_labels(design.table, results.table)
    if shared:
        design.shared_id, results.shared_id = shared[0]


def require_one_pairing(design: TableSide, results: TableSide, rows: Join) -> None:
    """Refuses tables whose labels show, or suggest, another pairing than that of these rows."""
    if not (design.ids and results.ids):
        alone = design.ids or results.ids
        if alone and alone.is_shuffled_count:
            name = design.name if design.ids else results.name
            raise DataError(
                f"The rows of {name} are numbered out of order, and the other table has no such "
                "labels. Give both a column of ids, or remove the labels, as "
                "reset_index(drop=True) does, to pair the rows as they stand."
            )
        return
    for ours, theirs in [] if design.options.ids else _shared_ids(design, results)[1:]:
        if ours.lower() in _ROW_NUMBERS or results.is_long:
            continue
        given = np.asarray(design.table.labels(ours))[rows.first]
        if not np.array_equal(given, np.asarray(results.table.labels(theirs))[rows.second]):
            raise DataError(
                f"Both tables have the ids {design.shared_id} and {ours}, which pair their rows "
                "differently. Choose one with ids= or --ids."
            )


def _shared_ids(design: TableSide, results: TableSide) -> list[tuple[str, str]]:
    """Columns of one name, the likeliest first."""
    found = [
        (ours, theirs)
        for ours, theirs in _in_both(design, results).items()
        if all_differ(design.table, ours) and can_hold_ids(results.table, theirs)
        if is_named_like_id(ours) or _are_labels(design.table, ours)
    ]
    return sorted(
        found, key=lambda own: (own[0].lower() in _ROW_NUMBERS, not is_named_like_id(own[0]))
    )


def _same_labels(design: Table, results: Table) -> list[tuple[str, str]]:
    """Columns of different names, if one holds mostly the labels of the other."""

    def candidates(table: Table) -> list[str]:
        names = [name for name in list(table.columns)[:3] if name not in table.unnamed]
        return [name for name in names if all_differ(table, name) and _are_labels(table, name)]

    return [
        (ours, theirs)
        for ours in candidates(design)
        for theirs in candidates(results)
        if len(design) > 5 and results.columns[theirs].isin(design.columns[ours]).mean() > 0.8
    ]


def _are_labels(table: Table, name: str) -> bool:
    """Text, or whole numbers that are close to a count."""
    column = table.columns[name]
    counts = column.dtype.kind in "iuf" and column.max() - column.min() < 2 * len(column)
    return (table.kinds[name] is not Kind.NUMBERS or counts) and not numbered(name)


def pass_over_repeated_inputs(design: TableSide, results: TableSide, rows: Join) -> None:
    """Results often repeat their parameters. Those are no outputs, but show a wrong pairing."""
    parameters, returned = (
        set(own.runs.names) - set(own.runs.varying) for own in (design, results)
    )
    shared = {
        ours: theirs
        for ours, theirs in _in_both(design, results).items()
        if ours in parameters and theirs in returned
        if design.table.columns[ours].dtype.kind in "biuf"
        if results.table.columns[theirs].dtype.kind in "biuf"
    }
    if len(shared) == len(results.runs.names):  # a state before and after, or its prediction
        return
    for ours, theirs in shared.items():
        given = design.runs.one_row_each.numbers(ours)[rows.first]
        repeated = results.runs.one_row_each.numbers(theirs)[rows.second]
        known = ~np.isnan(repeated)
        given, repeated = given[known], repeated[known]
        if np.allclose(given, repeated, rtol=1e-3, atol=0):
            results.roles.passed_over[theirs] = "repeats an input"
        elif np.isin(repeated, design.table.numbers(ours)).all():
            raise DataError(
                f"{design.name} and {results.name} both have {ours}, but in different orders. "
                "Give both a column of ids, or sort them alike."
            )


def _in_both(design: TableSide, results: TableSide) -> dict[str, str]:
    named = [name for name in design.table.columns if name not in design.table.unnamed]
    return {name: own for name in named if (own := results.table.finder.get(name))}
