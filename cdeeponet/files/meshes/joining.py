"""Which column of a table names the mesh files, and how."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.matching import folded, listed
from cdeeponet.data.tables.id_column import can_hold_ids, id_columns
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import DataError, unknown
from cdeeponet.files.meshes.formats import SUFFIXES

_NUMBER = r"(?:(?<![^\W_])-)?\d+(?:[.,p]\d+)?"
"""A dash straight after a letter or a digit is no sign."""
_MOST_FILES = 0.8
"""A number in the files' names is that of the run only if the table has so many of them."""


def column_of_names(
    table: Table, paths: dict[str, Path], ids: str | None, is_subset: bool
) -> tuple[str, Array]:
    """The column that fits most files, and the files' keys in the form in which it has them.

    Unless the files may be a subset of the runs, a bare number in their names must find most rows.
    It may as well be the value of a parameter.
    """
    if ids and not table.finder.get(ids):
        raise DataError(f"{table.source}: {unknown('column', ids, table.columns)}")
    texts = [name for name, own in table.columns.items() if own.dtype.kind not in "biuf"]
    columns = [str(table.finder.get(ids))] if ids else [*texts, *id_columns(table)]
    best, most, hint = None, 0, ""
    for column in (name for name in columns if can_hold_ids(table, name)):
        cells = np.asarray(table.labels(column))
        numbers = _numbers_after(column, paths)
        if not len(numbers) and (is_subset or 2 * len(paths) > len(cells)):
            numbers = _varying_numbers(paths)
        for keys in filter(len, (*_texts_of(paths), numbers)):
            count = np.isin(keys, keys_in(cells, keys)).sum()
            is_number = keys.dtype.kind == "f"
            if is_number and count < _MOST_FILES * len(keys):
                continue
            if alike := _alike(paths, keys):
                hint = f" {listed(alike)} have the same number." if is_number else hint
            elif count > most:
                best, most = (column, keys), count
    if best is None:
        raise DataError(
            f"No column of {table.source} is sure to name the mesh files, such as "
            f"{next(iter(paths))}.{hint} Add one with those names, so that each row meets its own."
        )
    return best


def keys_in(cells: Any, of_files: Array) -> Array:
    """A table's cells in the form of these keys. A cell may hold more of a path than they do."""
    if of_files.dtype.kind == "f":
        texts = [str(own).strip() for own in cells]
        return np.array(
            [float(own) if re.fullmatch(r"-?\d+(\.0)?", own) else np.nan for own in texts]
        )
    known, found = set(of_files.tolist()), []
    for cell in cells:
        text = folded(cell).replace("\\", "/").strip("/")
        parts = (text.rpartition(".")[0] if text.endswith(SUFFIXES) else text).split("/")
        spans = ["/".join(parts[a:b]) for b in range(len(parts), 0, -1) for a in range(b)]
        found.append(next((span for span in spans if span in known), text))
    return np.array(found)


def _texts_of(paths: dict[str, Path]) -> list[Array]:
    """The runs' names, their last parts, and their first."""
    forms = [list(paths), [name.rpartition("/")[2] for name in paths]]
    forms.append([name.partition("/")[0] for name in paths])
    forms.append([path.parent.name for path in paths.values()])
    return [np.array(list(map(folded, form))) for form in forms]


def _numbers_after(header: str, paths: dict[str, Path]) -> Array:
    """Those that follow the header's word, as in case_7 for `case`. Empty unless all have one."""
    word = re.escape(re.split(r"[ _.-]", folded(header))[0])
    places = [folded(f"{path.parent.name}/{path.name}") for path in paths.values()]
    for texts in (map(folded, paths), places):
        found = [
            re.findall(rf"(?<![^\W_]){word}(?:[ _=]|-(?=\d))?({_NUMBER})", own) for own in texts
        ]
        if all(len(set(own)) == 1 for own in found):
            return _as_numbers([own[0] for own in found])
    return np.empty(0)


def _varying_numbers(paths: dict[str, Path]) -> Array:
    """The only number in the files' names that differs between them. Empty if there is none."""
    found = [re.findall(_NUMBER, name) for name in paths]
    if len(paths) == 1:  # where nothing shows which number varies, there must be no other
        (path,) = paths.values()
        found = [sorted({*found[0], *re.findall(_NUMBER, path.parent.name)})]
    if len(set(map(len, found))) > 1:
        return np.empty(0)
    varying = [own for own in zip(*found, strict=True) if len(set(own)) > 1 or len(paths) == 1]
    return _as_numbers(varying[0]) if len(varying) == 1 else np.empty(0)


def _as_numbers(texts: Any) -> Array:
    return np.array([float(re.sub("[,p]", ".", own)) for own in texts])


def _alike(paths: dict[str, Path], keys: Array) -> list[str]:
    """The runs that these keys do not tell apart."""
    counts = Counter(keys.tolist())
    return [name for name, key in zip(paths, keys.tolist(), strict=True) if counts[key] > 1]
