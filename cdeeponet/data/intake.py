"""Whatever a user passes as inputs or outputs, as labelled arrays."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cdeeponet.data.categories import Text, parameters
from cdeeponet.data.ids import Ids, require_same_runs
from cdeeponet.data.labelled import Labelled, LabelledArray
from cdeeponet.data.matching import folded, listed
from cdeeponet.data.stored import as_values
from cdeeponet.data.xarrays import is_xarray, labelled_from_xarray
from cdeeponet.errors import DataError, warn

if TYPE_CHECKING:
    from cdeeponet.data.tables.runs import Runs

LabelledInputs = Labelled | dict[str, Labelled]


def is_frame(values: Any) -> bool:
    """Whether it is a data frame of pandas or polars, without importing either."""
    return _is_from_table_library(values) and hasattr(type(values), "columns")


def is_record(values: Any) -> bool:
    """Whether it is one row of a data frame: a pandas Series with names for its index."""
    return _is_series(values) and all(isinstance(own, str) for own in values.index[:100])


def as_frame(values: Any) -> Any:
    """One row of a data frame, a dict of single values or a list of those as a data frame, and
    anything else as it is."""
    is_row = isinstance(values, dict) and values and all(map(np.isscalar, values.values()))
    rows = [values] if is_row or is_record(values) else values
    if not (isinstance(rows, list) and rows and (isinstance(rows[0], dict) or is_record(rows[0]))):
        return values
    import pandas as pd  # slow to import

    return pd.DataFrame([dict(row) for row in rows])


def labelled_from(values: Any, name: str, grid_axes: Collection[str] = ()) -> Labelled:
    """One array of numbers, or a vector of text, with any labels that it carries."""
    if isinstance(values, Labelled):
        return values
    if isinstance(carried := getattr(values, "labelled", None), Labelled):
        plain = np.asarray(values) if isinstance(values, np.ndarray) else carried.values
        return replace(carried, values=plain)
    if isinstance(values, Mapping):
        raise DataError(f"{name} must be one array or data frame; got {type(values).__name__}.")
    if is_xarray(values):
        return labelled_from_xarray(values, name, grid_axes)
    if is_frame(values):
        return outputs_from(values, None)[0]
    if _is_from_table_library(values):
        return Labelled(_from_series(values, name))
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        values = np.array(values)
    may_hold_text = isinstance(values, np.ndarray) and values.dtype.kind in "OSUT" and values.size
    if may_hold_text and isinstance(values.ravel()[0], str | bytes | int | float):
        return Labelled(values)
    return Labelled(as_values(values, name))


def require_runs_of(ids: Ids | None, **others: Any) -> None:
    """Refuses groups, a mask or the like whose own labels list other runs, or in another order."""
    if ids is None:
        return
    for name, values in others.items():
        if is_xarray(values):
            if runs := [dim for dim in values.dims if folded(dim) == folded(ids.name)]:
                first = values.isel({dim: 0 for dim in values.dims if dim != runs[0]})
                require_same_runs(ids, labelled_from_xarray(first, name).ids, name)
        elif is_frame(values) or isinstance(values, LabelledArray):
            require_same_runs(ids, labelled_from(values, name).ids, name)
        elif _is_series(values) and values.index.name:
            require_same_runs(ids, Ids(values.index.array, str(values.index.name)), name)


def inputs_from(inputs: Any) -> LabelledInputs:
    """An array, a data frame, or a dict of those. Text becomes categories."""
    if not isinstance(inputs, Mapping):
        return _input(inputs, "inputs", "inputs")
    return {str(key): _input(own, str(key), f"inputs[{key!r}]") for key, own in inputs.items()}


def outputs_from(outputs: Any, as_function: bool | None) -> tuple[Labelled, Any]:
    """Also the `coords` that a data frame implies."""
    if not is_frame(outputs):
        found = labelled_from(outputs, "outputs")
        return replace(found, values=as_values(found.values, "outputs")), None
    from cdeeponet.data.tables import selection

    runs = _runs_of(outputs)
    return selection.as_outputs(runs, _usable(runs, selection.why_no_output), as_function)


def _input(values: Any, key: str, name: str) -> Labelled:
    if is_frame(values):
        from cdeeponet.data.tables import selection

        runs = _runs_of(values)
        return selection.as_input(runs, _usable(runs, selection.why_no_input))
    found = labelled_from(values, name)
    if found.values.dtype.kind not in "OSUT":
        return found
    if found.values.size != len(found.values):
        raise DataError(
            f"{name} must hold numbers. For text, pass a data frame or a dict of vectors."
        )
    text = Text.of(found.values.ravel())
    return replace(parameters({key: text}, {}), ids=found.ids)


def _runs_of(frame: Any) -> "Runs":
    """The user has chosen its columns, so only one that is named like an id is taken for one."""
    from cdeeponet.data.tables.id_column import data_columns
    from cdeeponet.data.tables.runs import Runs
    from cdeeponet.data.tables.table import Table

    table = Table.of_frame(frame)
    return Runs.of(table.with_empty_rows(), taken=data_columns(table))


def _usable(runs: "Runs", why_not: Any) -> list[str]:
    reasons = {name: why_not(runs, name) for name in runs.names}
    if unused := [f"{name}: {why}" for name, why in reasons.items() if why]:
        warn(f"Not used from the data frame: {listed(unused)}.")
    if len(unused) == len(reasons):
        raise DataError("The data frame has no column that can be used.")
    return [name for name, why in reasons.items() if not why]


def _from_series(series: Any, name: str) -> Any:
    from cdeeponet.data.tables.cells import Kind
    from cdeeponet.data.tables.table import Table

    if (plain := np.asarray(series)).dtype.kind in "biuf":
        return as_values(plain, name)
    table = Table.of_frame(series.to_frame(name=name), name).with_empty_rows()
    if table.kinds[name] not in (Kind.CATEGORIES, Kind.TEXT):
        return table.numbers(name)
    return table.labels(name).astype(str)


def _is_series(values: Any) -> bool:
    """Of pandas, and so with an index."""
    return (
        _is_from_table_library(values) and hasattr(type(values), "index") and not is_frame(values)
    )


def _is_from_table_library(values: Any) -> bool:
    libraries = {cls.__module__.partition(".")[0] for cls in type(values).__mro__}
    return bool(libraries & {"pandas", "polars"})
