"""The table of parameters that goes with mesh files, joined on the files' names."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.ids import Ids, join
from cdeeponet.data.matching import folded, listed
from cdeeponet.data.tables.id_column import can_hold_ids, id_columns
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import CdeeponetError, DataError, unknown
from cdeeponet.files.formats import tables_in
from cdeeponet.files.meshes.formats import SUFFIXES
from cdeeponet.files.options import Options, joined_keys
from cdeeponet.files.tables.opening import open_tables
from cdeeponet.files.tables.side import TableSide

_RESULTS = re.compile(r"result|output|summary|metric|band|log\b")


@dataclass(frozen=True)
class Design:
    side: TableSide
    rows: dict[str, int]
    """Of each run that has one, by its name."""
    keys: list[str]
    """Those of the user's inputs that it holds."""

    @classmethod
    def of(cls, source: Any, paths: dict[str, Path], options: Options) -> "Design":
        """Raises `DataError` unless one of its columns names the files."""
        (table,), _ = open_tables(source, options.for_files, ("inputs",))
        column, of_files = _column_of_names(table, paths, options.ids)
        bare = Options(source, schema=options.schema)
        holds = TableSide(table, bare, ("inputs",)).has
        keys = [key for key in joined_keys(options.inputs, holds) if holds(key)]
        labels: Any = {role: key for role, key in options.labels.items() if key and holds(key)}
        side = TableSide(table, replace(bare, inputs=keys, ids=column, **labels), ("inputs",))
        if side.is_long or side.ids is None:
            raise DataError(f"{table.source} needs one row for each run, but {column} repeats.")
        spellings = _keys_in(side.ids.values, of_files)
        pairs = join(Ids(spellings, column), Ids(of_files, "the names of the files"))
        assert pairs is not None
        names = list(paths)
        return cls(side, {names[file]: row for row, file in zip(*pairs, strict=True)}, keys)

    def without_a_file(self) -> list[str]:
        """The runs that it lists, and for which there is no mesh file."""
        assert self.side.ids is not None
        return np.delete(self.side.ids.values, list(self.rows.values())).astype(str).tolist()


def design_in(
    folder: Path, paths: dict[str, Path], options: Options
) -> tuple[Design | None, dict[str, str]]:
    """The one table in a folder that names these files, and why any others have no use."""
    found, unused = {}, {}
    for path in tables_in(folder):
        try:
            design = Design.of(path, paths, options)
        except CdeeponetError as error:
            unused[path.name] = str(error).replace(str(path), "it").rstrip(".")
            continue
        is_named = design.keys or any(design.side.options.labels.values())
        if is_named or not (options.inputs or _RESULTS.search(folded(path.stem))):
            found[path.name] = design
        else:
            unused[path.name] = "" if options.inputs else "it is named like results"
    if len(found) > 1:
        raise DataError(
            f"Cannot tell which table in {folder} holds the parameters, among "
            f"{listed(list(found))}. Give that one first, and the mesh files second."
        )
    return next(iter(found.values()), None), unused


def _column_of_names(table: Table, paths: dict[str, Path], ids: str | None) -> tuple[str, Any]:
    """The column that fits most files, and the files' keys in the form in which it has them."""
    if ids and not table.finder.get(ids):
        raise DataError(f"{table.source}: {unknown('column', ids, table.columns)}")
    texts = [name for name, own in table.columns.items() if own.dtype.kind not in "biuf"]
    columns = [str(table.finder.get(ids))] if ids else [*texts, *id_columns(table)]
    best, most = None, 0
    for column in (name for name in columns if can_hold_ids(table, name)):
        for keys in _forms_of(paths):
            count = np.isin(keys, _keys_in(np.asarray(table.labels(column)), keys)).sum()
            if count > most:
                best, most = (column, keys), count
    if best is None:
        raise DataError(
            f"No column of {table.source} has the names of the mesh files, such as "
            f"{next(iter(paths))}. Add one, so that each row is sure to meet its own file."
        )
    return best


def _forms_of(paths: dict[str, Path]) -> list[Any]:
    """Ways to tell the files apart: by their names, their stems, or the number that varies."""
    forms: list[list[Any]] = [list(map(folded, paths))]
    forms.append([folded(name.rpartition("/")[2]) for name in paths])
    forms.append([folded(path.parent.name) for path in paths.values()])
    numbers = [re.findall(r"\d+", name) for name in paths]
    if len(set(map(len, numbers))) == 1:
        varying = [own for own in zip(*numbers, strict=True) if len(set(own)) > 1 or len(own) == 1]
        forms += [list(map(int, own)) for own in varying if len(varying) == 1]
    return [np.array(form) for form in forms if len(set(form)) == len(form)]


def _keys_in(cells: Any, of_files: Any) -> Any:
    """A table's cells in the form of these keys. A cell may hold more of a path than they do."""
    if of_files.dtype.kind == "i":
        texts = [str(own).strip().removesuffix(".0") for own in cells]
        return np.array([int(own) if own.isdigit() else -1 - row for row, own in enumerate(texts)])
    known, found = set(of_files.tolist()), []
    for cell in cells:
        text = folded(cell).replace("\\", "/").strip("/")
        parts = (text.rpartition(".")[0] if text.endswith(SUFFIXES) else text).split("/")
        spans = [(a, b) for b in range(len(parts), 0, -1) for a in range(b)]
        found.append(next((k for a, b in spans if (k := "/".join(parts[a:b])) in known), text))
    return np.array(found)
