"""Trajectories in a table: one record with a row for each time, or a row for each run and time."""

from typing import Any

import numpy as np
import pandas as pd

from cdeeponet.data.arrays import Array
from cdeeponet.data.evolution import is_named_like_time
from cdeeponet.data.histories import of_columns
from cdeeponet.data.ids import Ids
from cdeeponet.data.labelled import Axis, Labelled
from cdeeponet.data.meshes.collection import padded
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.table import Table
from cdeeponet.data.xarrays import is_named_like_runs
from cdeeponet.errors import DataError, unknown
from cdeeponet.files.evolving.found import Found
from cdeeponet.files.options import Keys, Options, as_list, joined_keys
from cdeeponet.files.tables.opening import open_tables

_REMEMBERED = ("outputs", "driving", "inputs")
"""The options whose columns a model looks for in later tables."""


def in_table(options: Options, is_record: bool) -> Found:
    table = open_tables(options.path, options.for_files, ("outputs",))[0][0]
    table.refuse_summary_rows()
    roles = (*_REMEMBERED, "coords", "ids", *options.labels)
    keys = {role: _columns(table, getattr(options, role)) for role in roles}
    keys["coords"] = keys["coords"] or _first(table, _is_time, keys)
    keys["ids"] = keys["ids"] or _first(table, lambda _, name: is_named_like_runs(name), keys)
    keys["outputs"] = keys["outputs"] or _only_one_left(table, keys)
    if len(keys["coords"]) > 1:
        raise DataError(f"{table.source}: for trajectories, coords is the one column of times.")
    runs, ids = _rows_of_runs(table, keys, is_record)

    def by_run(name: str) -> Array:
        numbers = table.numbers(name)
        return padded((numbers[rows] for rows in runs), max(map(len, runs)))

    def histories(role: str) -> Labelled:
        found = of_columns({name: by_run(name).ravel() for name in keys[role]})
        values = found.values.reshape(len(runs), -1, *found.values.shape[2:])
        return Labelled(values, found.labels, ids)

    times = None
    if keys["coords"]:
        times = Axis("time", ticks := by_run(keys["coords"][0]))
        if table.kinds[keys["coords"][0]] is Kind.DATES:
            times = Axis("time", ticks - ticks[:, :1], "days")
    labels = {
        role: _of_each_run(table, keys[role][0], runs) for role in options.labels if keys[role]
    }
    used = {name for own in keys.values() for name in own}
    return Found(
        table.source,
        histories("outputs"),
        histories("driving") if keys["driving"] else None,
        times,
        (),
        {name: _of_each_run(table, name, runs) for name in keys["inputs"]},
        labels,
        {role: keys[role] for role in _REMEMBERED},
        [name for name in table.columns if name not in used],
    )


def _columns(table: Table, given: Keys) -> tuple[str, ...]:
    names = joined_keys(as_list(given), lambda key: table.finder.get(key) is not None)
    for name in names:
        if table.finder.get(name) is None:
            raise DataError(f"{table.source}: {unknown('column', name, table.columns)}")
    return tuple(str(table.finder.get(name)) for name in names)


def _is_time(table: Table, name: str) -> bool:
    return is_named_like_time(name) or table.kinds[name] is Kind.DATES


def _first(table: Table, fits: Any, keys: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(name for name in _left(table, keys) if fits(table, name))[:1]


def _left(table: Table, keys: dict[str, tuple[str, ...]]) -> list[str]:
    return [name for name in table.columns if not any(name in own for own in keys.values())]


def _only_one_left(table: Table, keys: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    if len(left := _left(table, keys)) != 1:
        raise DataError(
            f"Cannot tell which columns of {table.source} are the state: {', '.join(left[:20])}. "
            "Name them with outputs= or --outputs, and any signal with driving= or --driving."
        )
    return (left[0],)


def _rows_of_runs(
    table: Table, keys: dict[str, tuple[str, ...]], is_record: bool
) -> tuple[list[Array], Ids | None]:
    """Each in the order of its times, if there are any."""
    times = table.numbers(keys["coords"][0]) if keys["coords"] else np.arange(len(table))
    if np.isnan(times).any():
        raise DataError(
            f"{table.where(int(np.isnan(times).argmax()), keys['coords'][0])} is empty."
        )
    if not keys["ids"]:
        if not is_record:
            raise DataError(
                f"{table.source} has no column that says which run a row belongs to. Name it with "
                "ids= or --ids, or for one long record give window= or --window."
            )
        return [np.argsort(times, kind="stable")], None
    codes, names = pd.factorize(table.labels(keys["ids"][0]))
    if is_record and 1 < len(names) < len(table):
        raise DataError(f"{table.source} holds {len(names)} runs, but window= is for one record.")
    if is_record:
        return [np.argsort(times, kind="stable")], None
    runs = np.split(np.lexsort([times, codes]), np.bincount(codes).cumsum()[:-1])
    return runs, Ids(np.asarray(names), keys["ids"][0])


def _of_each_run(table: Table, name: str, runs: list[Array]) -> Array:
    is_text = table.kinds[name] in (Kind.CATEGORIES, Kind.TEXT)
    values = np.asarray(table.labels(name), dtype=str) if is_text else table.parameter(name)
    assert isinstance(values, np.ndarray)
    for rows in runs:
        if (changes := values[rows] != values[rows[0]]).any():
            raise DataError(
                f"{table.where(rows[changes.argmax()], name)} changes during a run. A signal that "
                "is known in advance is given with driving= or --driving."
            )
    return np.asarray(values[[rows[0] for rows in runs]])
