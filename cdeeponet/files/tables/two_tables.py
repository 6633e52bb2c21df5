"""What a design and a table of its results have in common."""

import numpy as np

from cdeeponet.data.ids import Join
from cdeeponet.data.matching import numbered
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.id_column import all_differ, can_hold_ids, is_named_like_id
from cdeeponet.errors import DataError
from cdeeponet.files.tables.side import TableSide


def share_ids(design: TableSide, results: TableSide) -> None:
    """Tells both of a column, under any header, that labels the runs in each."""
    found = []
    for ours, theirs in _in_both(design, results).items():
        if not (all_differ(design.table, ours) and can_hold_ids(results.table, theirs)):
            continue
        column = design.table.columns[ours]
        is_text = design.table.kinds[ours] is not Kind.NUMBERS
        counts = column.dtype.kind in "iuf" and column.max() - column.min() < 2 * len(column)
        if is_named_like_id(ours) or ((is_text or counts) and not numbered(ours)):
            found.append(
                (ours.lower() in ("index", "row"), not is_named_like_id(ours), ours, theirs)
            )
    if found:
        *_, design.shared_id, results.shared_id = min(found)


def pass_over_repeated_inputs(design: TableSide, results: TableSide, rows: Join) -> None:
    """Results often repeat their parameters. Those are no outputs, but show a wrong pairing."""
    shared = {
        ours: theirs
        for ours, theirs in _in_both(design, results).items()
        if ours in design.runs.names and ours not in design.runs.varying
        if theirs in results.runs.names and theirs not in results.runs.varying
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
