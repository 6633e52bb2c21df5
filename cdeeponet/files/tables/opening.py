"""The tables in a file, in a folder or in a data frame."""

from pathlib import Path
from typing import Any

import pandas as pd

from cdeeponet.data.intake import is_frame
from cdeeponet.data.tables.table import Table
from cdeeponet.files import limits
from cdeeponet.files.formats import PARQUET, TABLES, WORKBOOKS
from cdeeponet.files.tables.collection import Collection
from cdeeponet.files.tables.text import read_text
from cdeeponet.files.tables.workbooks import read_workbook
from cdeeponet.files.variable import FileOptions, library
from cdeeponet.paths import reading


def open_tables(
    source: Any, options: FileOptions, roles: tuple[str, ...]
) -> tuple[list[Table], dict[str, str]]:
    """One table for these roles, or one for each; and why any others there have no use."""
    if is_frame(source):
        return [Table.of_frame(source, f"the data frame of {' and '.join(roles)}")], {}
    suffix = Path(source).suffix.lower()
    chosen: tuple[str, ...]
    with reading(source, f"a {suffix} file") as path:
        if path.is_dir():
            collection, chosen = _folder(path, options), ()
        elif suffix in WORKBOOKS:
            collection, chosen = read_workbook(path, options), options.sheets
            if len(chosen) == 2 and len(roles) == 1:
                chosen = chosen[:1] if roles == ("inputs",) else chosen[1:]
        else:
            return [_parquet(path) if suffix in PARQUET else read_text(path, options)], {}
        return collection.tables(roles, chosen), collection.unused


def _folder(path: Path, options: FileOptions) -> Collection:
    files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in TABLES]
    names = [
        file.name for file in files if file.is_file() and not file.name.startswith((".", "~$"))
    ]
    limits.refuse(path, "tables", len(names), limits.TABLES)

    def read(name: str) -> Table:
        return open_tables(path / name, options, ("inputs",))[0][0]

    return Collection(path, "file", names, read)


def _parquet(path: Path) -> Table:
    with path.open("rb") as file:
        about = library("pyarrow.parquet", "tables").read_metadata(file)
        limits.check_unpacked(path, 8 * about.num_rows * about.num_columns)
        return Table.of_frame(pd.read_parquet(file, engine="pyarrow"), str(path))
