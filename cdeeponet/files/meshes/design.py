"""The table of parameters that goes with mesh files, joined on the files' names."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.ids import Ids, join
from cdeeponet.data.matching import folded, listed
from cdeeponet.errors import CdeeponetError, DataError
from cdeeponet.files.formats import tables_in
from cdeeponet.files.meshes.joining import column_of_names, keys_in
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
        column, of_files = column_of_names(table, paths, options.ids, options.schema is not None)
        bare = Options(source, schema=options.schema)
        holds = TableSide(table, bare, ("inputs",)).has
        keys = [key for key in joined_keys(options.inputs, holds) if holds(key)]
        labels: Any = {role: key for role, key in options.labels.items() if key and holds(key)}
        side = TableSide(table, replace(bare, inputs=keys, ids=column, **labels), ("inputs",))
        if side.is_long or side.ids is None:
            raise DataError(f"{table.source} needs one row for each run, but {column} repeats.")
        in_table = keys_in(side.ids.values, of_files)
        if len(np.unique(in_table, equal_nan=False)) < len(in_table):
            raise DataError(f"Several rows of {table.source} name the same file in {column}.")
        rows = np.flatnonzero(in_table == in_table)  # a cell that is no number names no file
        pairs = join(Ids(in_table[rows], column), Ids(of_files, "the names of the files"))
        assert pairs is not None
        names = list(paths)
        return cls(side, {names[file]: rows[row] for row, file in zip(*pairs, strict=True)}, keys)

    def require_agreement(self, field_data: dict[str, dict[str, float]]) -> None:
        """Where the runs' files hold a number that the table has too, in whatever units, both must
        rise together. If they do not, rows and files are mixed up."""
        table, names = self.side.table, list(field_data)
        for key in set.intersection(*map(set, field_data.values())):
            column = table.finder.get(key)
            if column is None or table.columns[column].dtype.kind not in "iuf" or len(names) < 3:
                continue
            ours = np.asarray(self.side.runs.parameter(column, False))[
                [self.rows[n] for n in names]
            ]
            theirs = np.array([field_data[name][key] for name in names])
            if np.ptp(ours) > 0 and np.ptp(theirs) > 0 and np.corrcoef(ours, theirs)[0, 1] < 0.99:
                place = np.abs(ours - theirs).argmax()
                raise DataError(
                    f"{table.source} and the mesh files disagree about {key}: for {names[place]} "
                    f"it has {ours[place]:g}, but the file has {theirs[place]:g}. Check that its "
                    "rows name the right files."
                )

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
