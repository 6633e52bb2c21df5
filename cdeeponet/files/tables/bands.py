"""A band as a table: in a data frame, or in a CSV, Parquet or Excel file."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdeeponet.conformal.band import Band
from cdeeponet.data.blocks import SMALL, row_blocks
from cdeeponet.errors import FileError
from cdeeponet.files.band_fields import ENDS, Field, band_attributes, band_fields
from cdeeponet.files.formats import PARQUET, WORKBOOKS
from cdeeponet.files.variable import library

_SHEET = (2**20 - 1, 2**14)
"""The most rows below a header, and the most columns, that Excel opens."""
_SHEETS = ["bands", "promise"]
_ANSWERS = "exceeds|falls_below"
_LONG = re.compile(rf"(.*,)?function,.*center.*,lower.*,upper.*,p_values(,({_ANSWERS}))*")
_WIDE = re.compile(rf"p_values|(.*_)?({_ANSWERS})|.*_({'|'.join(ENDS)})( \(.*\))?", re.DOTALL)


def as_pandas(band: Band) -> pd.DataFrame:
    frame = pd.concat(_frames(band, {}), ignore_index=True)
    frame.attrs = band_attributes(band)
    return frame


def as_polars(band: Band) -> Any:
    import polars

    columns = {name: column.to_numpy() for name, column in as_pandas(band).items()}
    return polars.DataFrame({k: a.tolist() if a.dtype == object else a for k, a in columns.items()})


def write_csv(path: Path, band: Band, more: dict[str, Any]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        for number, frame in enumerate(_frames(band, more)):
            texts = [name for name, column in frame.items() if column.dtype.kind not in "biuf"]
            frame[texts] = frame[texts].map(as_text)
            frame.to_csv(file, header=not number and list(map(as_text, frame)), index=False)


def write_parquet(path: Path, band: Band, more: dict[str, Any]) -> None:
    arrow, parquet = library("pyarrow", "tables"), library("pyarrow.parquet", "tables")
    tables = (arrow.Table.from_pandas(own, preserve_index=False) for own in _frames(band, more))
    first = next(tables)
    about = {key: str(value) for key, value in band_attributes(band).items()}
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, first.schema.with_metadata(about)) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_workbook(path: Path, band: Band, more: dict[str, Any]) -> None:
    """Text stays text, and an infinite end is written as the text inf."""
    library("xlsxwriter", "tables")
    first = next(_frames(band, more))
    rows = len(band.center) if _is_wide(band) else band.center.size
    if rows > _SHEET[0] or first.shape[1] > _SHEET[1]:
        raise FileError(
            f"These bands take {rows:,} rows and {first.shape[1]:,} columns, but a sheet has "
            f"{_SHEET[0]:,} and {_SHEET[1]:,}. Write .csv or .parquet."
        )
    plain = {"options": {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}}
    with pd.ExcelWriter(content := io.BytesIO(), "xlsxwriter", engine_kwargs=plain) as workbook:
        workbook.book.add_worksheet(_SHEETS[0]).add_write_handler(str, _write_string)
        pd.concat(_frames(band, more)).to_excel(workbook, sheet_name=_SHEETS[0], index=False)
        pd.Series(band_attributes(band)).to_excel(workbook, sheet_name=_SHEETS[1], header=False)
    path.write_bytes(content.getvalue())


def holds_bands(path: Path) -> bool:
    """Whether its header is one of ours, with nothing added."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        with path.open("rb") as file:
            header = library("pyarrow.parquet", "tables").read_schema(file).names
    elif suffix in WORKBOOKS:
        workbook = library("python_calamine", "tables").CalamineWorkbook.from_path(str(path))
        if workbook.sheet_names != _SHEETS:
            return False
        header = list(map(str, workbook.get_sheet_by_index(0).to_python(nrows=1)[0]))
    else:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            header = next(csv.reader(file), [])
    is_wide = "p_values" in header[4:] and all(map(_WIDE.fullmatch, header[1:]))
    return is_wide or bool(_LONG.fullmatch(",".join(header)))


def _is_wide(band: Band) -> bool:
    """Outputs that were columns of a table stay columns."""
    return bool(band.labels.columns) and band.labels.binding


def _frames(band: Band, more: dict[str, Any]) -> Iterator[pd.DataFrame]:
    count, fields = len(band.center), band_fields(band, more)
    for rows in row_blocks(count, band.center.size // count, SMALL):
        if _is_wide(band):
            yield _wide(band, more, rows)
        else:
            is_padding = np.isnan(band.center[rows]).ravel()
            yield _long(band, fields, list(more), rows)[~is_padding]


def _wide(band: Band, more: dict[str, Any], rows: slice) -> pd.DataFrame:
    """A row for each run."""
    numbers, runs = np.arange(len(band.center))[rows], band.runs
    columns = {(runs and runs.name) or "function": runs.values[rows] if runs else numbers}
    ends = {end: getattr(band, end)[rows].reshape(len(numbers), -1) for end in ENDS}
    for place, name in enumerate(band.labels.columns):
        units = f" ({band.labels.units[name]})" if name in band.labels.units else ""
        columns |= {f"{name}_{end}{units}": values[:, place] for end, values in ends.items()}
    columns["p_values"] = band.p_values[rows]
    for key, values in more.items():
        values = values.reshape(len(values), -1)
        names = band.names.channels if len(band.names.channels) == values.shape[1] else ()
        for place, own in enumerate(values.T):
            if own.dtype.kind != "U" or own[0]:  # an output without a limit has no answers
                columns[f"{names[place]}_{key}" if names else key] = own[rows]
    return pd.DataFrame(columns)


def _long(band: Band, all_fields: dict[str, Field], more: list[str], rows: slice) -> pd.DataFrame:
    """A row for each value."""
    fields = dict(all_fields)
    axes, shape = fields["center"][0], band.center.shape
    counted: dict[str, Field] = {
        axis: ((axis,), np.arange(size), {})
        for axis, size in zip(axes, shape, strict=True)
        if axis in ("function", "channel")
    }
    results = {name: fields.pop(name) for name in (*ENDS, "p_values", *more)}
    first = {name: fields.pop(name) for name in list(fields) if fields[name][0] == ("function",)}
    first["function"] = counted.pop("function")
    size, columns = len(range(shape[0])[rows]), []
    for name, (dims, values, about) in (first | counted | fields | results).items():
        values = np.asarray(values[rows] if dims[0] == "function" else values)
        values = values[tuple(slice(None) if axis in dims else None for axis in axes)]
        name = name if name in results else about.get("long_name", name)
        name = f"{name} ({about['units']})" if "units" in about else name
        columns.append(pd.Series(np.broadcast_to(values, (size, *shape[1:])).ravel(), name=name))
    return pd.concat(columns, axis=1)


def _write_string(sheet: Any, row: int, column: int, *text_and_format: Any) -> Any:
    """XlsxWriter would take {=…} for a formula whatever its options say."""
    return sheet.write_string(row, column, *text_and_format)


def as_text(cell: Any) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if str(cell).lstrip().startswith(("=", "+", "-", "@")) else str(cell)
