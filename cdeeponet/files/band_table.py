"""A band as CSV."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.data.blocks import SMALL, row_blocks
from cdeeponet.files.band_fields import Field, band_fields


def write_csv(path: Path, band: Band, more: dict[str, Any]) -> None:
    """A line for each value."""
    fields = band_fields(band, more)
    axes, shape = fields["center"][0], band.center.shape
    counted: dict[str, Field] = {
        axis: ((axis,), np.arange(size), {})
        for axis, size in zip(axes, shape, strict=True)
        if axis in ("function", "channel")
    }
    placed = {name: fields.pop(name) for name in list(fields)[4 + len(more) :]}
    columns = {"function": counted.pop("function")} | counted | placed | fields

    def heading(name: str, about: dict[str, str]) -> str:
        name = about.get("long_name", name) if name in placed else name
        return _as_text(f"{name} ({about['units']})" if "units" in about else name)

    def column(field: Field, rows: slice, size: int) -> list[Any]:
        dims, values, _ = field
        values = np.asarray(values[rows] if dims[0] == "function" else values)
        values = np.vectorize(_as_text, [object])(values) if values.dtype.kind == "U" else values
        values = values[tuple(slice(None) if axis in dims else None for axis in axes)]
        return list(np.broadcast_to(values, (size, *shape[1:])).ravel().tolist())

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(heading(name, field[2]) for name, field in columns.items())
        for rows in row_blocks(shape[0], band.center.size // shape[0], SMALL):
            size = len(range(shape[0])[rows])
            writer.writerows(zip(*(column(f, rows, size) for f in columns.values()), strict=True))


def _as_text(name: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
