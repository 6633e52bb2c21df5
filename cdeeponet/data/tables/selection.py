"""Some columns of a table as the inputs of a model, or as its outputs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import side_by_side
from cdeeponet.data.categories import parameters
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.matching import folded
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.functions import axis_of, differ_in_size, has_coordinates, series_of
from cdeeponet.data.tables.runs import Runs
from cdeeponet.errors import DataError, warn

_REMARKS = re.compile(r"status|notes?|comments?|remarks?|description|message|log")
_PARTS = ("train", "training", "val", "validation", "cal", "calibration", "test")
_FEWEST_TO_JUDGE = 10


def why_no_input(runs: Runs, name: str) -> str | None:
    """For a column that the user has not named: why it cannot serve, or None if it can."""
    kind, column = runs.table.kinds[name], runs.table.columns[name]
    if _numbers_the_rows(runs, name):
        return "numbers the rows"
    if kind in (Kind.EMPTY, Kind.DATES, Kind.TEXT):
        return {Kind.EMPTY: "empty", Kind.DATES: "dates"}.get(kind, "text that rarely repeats")
    if kind is Kind.NUMBERS:
        return None
    if _REMARKS.fullmatch(folded(name)):
        return "remarks on the runs"
    if column.iloc[:100].map(folded).isin(_PARTS).all():
        return "names a split"
    if name in runs.varying:
        return "text that changes within a run"
    if column.hasnans and 2 * column.count() < len(column):
        return "text that is mostly empty"
    is_constant = column.iloc[:100].nunique() == 1 and column.nunique(dropna=False) == 1
    if is_constant and len(runs) >= _FEWEST_TO_JUDGE:
        return "the same text in every run"
    return None


def why_no_output(runs: Runs, name: str) -> str | None:
    """Like `why_no_input`."""
    kind = runs.table.kinds[name]
    if _numbers_the_rows(runs, name):
        return "numbers the rows"
    if kind is not Kind.NUMBERS:
        return {Kind.EMPTY: "empty", Kind.DATES: "dates"}.get(kind, "text, which is no output")
    if runs.pivot is not None and name not in runs.varying:
        return "constant within each run, unlike the other outputs"
    return None


def _numbers_the_rows(runs: Runs, name: str) -> bool:
    """As the index of a data frame does once it is saved, even where it starts anew."""
    table = runs.table
    is_unnamed_first = name in table.unnamed and name == next(iter(table.columns))
    return is_unnamed_first and table.headed and table.columns[name].dtype.kind in "iu"


def _warn_of_placeholders(name: str, column: Any) -> None:
    """Such as -9999, far below all other values."""
    if isinstance(column, np.ndarray) and (lowest := column.min()) in (-999, -9999, -99999):
        others = column[column > lowest]
        if len(others) and others.min() - lowest > 3 * np.ptp(others):
            warn(
                f"The input {name} has the value {lowest:g}. If that stands for none, "
                "remove those runs."
            )


def as_input(runs: Runs, names: Sequence[str]) -> Labelled:
    """Columns with one value for each run as one matrix, or one column of a long table."""
    table = runs.table
    if len(names) == 1 and names[0] in runs.varying:
        return whole_function(runs, names[0])
    columns = {name: runs.parameter(name) for name in names}
    for name, column in columns.items():
        _warn_of_placeholders(name, column)
    found = parameters(columns, table.units)
    labels = found.labels
    if not table.headed:
        labels = replace(labels, binding=False) if labels.categories else Labels()
    elif not labels.categories and _are_one_function(names, found.values):
        labels = replace(labels, axes=(axis_of(names),), separate=False)
    return Labelled(found.values, labels, runs.ids)


def whole_function(runs: Runs, name: str) -> Labelled:
    """A column of a long table as an input."""
    function = runs.function(name)
    if runs.pivot is None or not runs.pivot.shared or np.isnan(function.values).any():
        raise DataError(f"The input {name} needs a value at the same points in every run.")
    return function


def as_outputs(runs: Runs, names: Sequence[str], as_function: bool | None) -> tuple[Labelled, Any]:
    """The outputs, with NaN for what is missing, and their `coords`.

    Columns of a wide table are functions if they are numbered and alike in size, and otherwise
    named outputs. `as_function` settles it either way.
    """
    if runs.pivot is not None:
        return _long_outputs(runs, names), runs.pivot.coords
    table = runs.table
    values = side_by_side([table.numbers(name) for name in names])
    units = {name: table.units[name] for name in names if name in table.units}
    labels = Labels(columns=tuple(names) if table.headed else (), units=units)
    series = _alike_series(names) if table.headed else {"": list(names)}
    if len(series) > 1 and as_function is not False:
        return _several_functions(runs, series, as_function) or as_outputs(runs, names, False)
    if as_function is None and table.headed:
        as_function = _are_one_function(names, values)
    elif as_function is None:
        as_function = not differ_in_size(values)
    if not as_function:
        return Labelled(values, replace(labels, separate=True), runs.ids), None
    axis = axis_of(names) if series and table.headed else Axis()
    return Labelled(
        values, replace(labels, axes=(axis,)) if table.headed else labels, runs.ids
    ), axis.ticks


def _are_one_function(names: Sequence[str], values: Any) -> bool:
    return len(_alike_series(names)) == 1 and (has_coordinates(names) or not differ_in_size(values))


def _alike_series(names: Sequence[str]) -> dict[str, list[str]]:
    """Series of one length, if these columns are nothing else."""
    series = series_of(names)
    lengths = {len(own) for own in series.values()}
    return series if len(lengths) == 1 and len(series) * min(lengths) == len(names) else {}


def _several_functions(
    runs: Runs, series: dict[str, list[str]], as_function: bool | None
) -> tuple[Labelled, Any] | None:
    """u1, u2, …, v1, v2, … as two channels. None unless each is a function on the same points."""
    parts = [as_outputs(runs, own, as_function) for own in series.values()]
    coords = parts[0][1]
    if any(part.labels.separate or not np.array_equal(own, coords) for part, own in parts):
        return None
    first = parts[0][0]
    labels = Labels(
        (*first.labels.axes, Axis("channel", np.array(list(series)))),
        tuple(name for row in zip(*series.values(), strict=True) for name in row),
        units={name: unit for part, _ in parts for name, unit in part.labels.units.items()},
    )
    values = np.stack([part.values for part, _ in parts], axis=-1)
    coords = np.linspace(0, 1, values.shape[1]) if coords is None else coords
    return Labelled(values, labels, runs.ids), coords


def _long_outputs(runs: Runs, names: Sequence[str]) -> Labelled:
    first, *more = (runs.function(name) for name in names)
    if not more:
        return first
    values = np.stack([own.values for own in (first, *more)], axis=-1)
    units = {name: runs.table.units[name] for name in names if name in runs.table.units}
    labels = Labels((*first.labels.axes, Axis("channel", np.array(names))), units=units)
    return Labelled(values, labels, runs.ids)
