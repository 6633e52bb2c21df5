"""Excel and OpenDocument workbooks. Only their stored values are read: nothing is computed."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdeeponet.data.tables.cells import decimal_mark
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import FileError
from cdeeponet.files import limits
from cdeeponet.files.tables.collection import Collection
from cdeeponet.files.tables.heading import TOP, Heading
from cdeeponet.files.variable import FileOptions, library

_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def read_workbook(path: Path, options: FileOptions) -> Collection:
    """A table for each visible sheet."""
    calamine = library("python_calamine", "tables")
    _check_limits(path)
    with path.open("rb") as file:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
    visible = calamine.SheetVisibleEnum.Visible
    sheets = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]

    def read(name: str) -> Table:
        source = f"{path}, sheet {name}" if len(sheets) > 1 else str(path)
        # It warns of a default about merged cells, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
        return _table(source, rows, options)

    return Collection(path, "sheet", sheets, read)


def _table(source: str, rows: list[list[Any]], options: FileOptions) -> Table:
    margin = min((_leading_gaps(row) for row in rows[:TOP] if any(c != "" for c in row)), default=0)
    top = [list(map(_as_text, row[margin:])) for row in rows[:TOP]]
    # A number that is stored as one has no decimal mark, and says nothing about those in text.
    heading = Heading.of(source, top, options.header, options.decimal or _mark_in_text(rows))
    frame = pd.DataFrame([row[margin:] for row in rows[heading.start :]], dtype=object)
    frame = frame.mask(frame == "", np.nan).infer_objects()
    if not any(heading.numeric):
        raise FileError(f"{source} has no rows of numbers. Save a table with a row for each run.")
    return heading.table(source, frame, lambda row: f"row {heading.start + row + 1}")


def _leading_gaps(row: list[Any]) -> int:
    return next(place for place, cell in enumerate(row) if cell != "")


def _as_text(cell: Any) -> str:
    return "" if cell is None else str(cell).removesuffix(".0" if isinstance(cell, float) else "")


def _mark_in_text(rows: list[list[Any]]) -> str | None:
    return decimal_mark(cell for row in rows[:TOP] for cell in row if isinstance(cell, str))


def _check_limits(path: Path) -> None:
    """A sheet is held whole, up to its last cell, however few are filled."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and (extent := _EXTENT.search(archive.open(name).read(4096))):
                letters = [letter - ord("A") + 1 for letter in extent[1]]
                columns = sum(own * 26**place for place, own in enumerate(reversed(letters)))
                limits.refuse(path, "cells in a sheet", columns * int(extent[2]), limits.CELLS)
