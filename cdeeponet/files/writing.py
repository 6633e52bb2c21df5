"""Bands to a file, in the format that its extension names, a block at a time."""

import csv
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from cdeeponet import team
from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import chunks
from cdeeponet.data.stored import blocks_of
from cdeeponet.errors import FileError, unknown
from cdeeponet.files.formats import read_variables
from cdeeponet.files.paths import PathLike, refuse_foreign, replacing
from cdeeponet.files.variable import library

_ENDS = ("center", "lower", "upper")
Field = tuple[tuple[str, ...], Any, dict[str, str]]
"""The names of its axes, its values and its attributes."""


def _fields(band: Band, more: dict[str, Any]) -> dict[str, Field]:
    names, domain, taken = (
        band.names,
        band.domain,
        [*_ENDS, *more, "p_values", "function", "point", "channel"],
    )

    def described(name: str) -> dict[str, str]:
        return {"long_name": name} | ({"units": names.units[name]} if name in names.units else {})

    coords: dict[str, Field] = {}
    for index in range(domain.dimension if domain.shape else 0):
        name = names.axis(index, domain.dimension)
        key = re.sub(r"\W", "_", name)
        taken.append(key := f"{key}_{index + 1}" if key in taken else key)
        if domain.axes is not None:
            coords[key] = ((key,), domain.axes[index], described(name))
        else:
            values, own = domain.points[..., index], ("function", "point")
            coords[key] = (
                own[domain.shared :],
                values[0] if domain.shared else values,
                described(name),
            )
    dims: tuple[str, ...] = ("function", *(coords if domain.axes is not None else ["point"]))
    channel = ("channel",) * (band.center.ndim > len(dims))
    about = described(names.outputs)
    if domain.axes is None:
        about["coordinates"] = " ".join(coords)
    if channel and len(names.channels) == band.center.shape[-1]:
        labels = [names.label(label) for label in names.channels]
        coords["channel"] = (channel, np.array(labels), {})
    each = {"p_values": band.p_values} | more
    return (
        {end: (dims + channel, getattr(band, end), about) for end in _ENDS}
        | {key: (("function", *channel)[: a.ndim], a, {}) for key, a in each.items()}
        | coords
    )


def _attributes(band: Band) -> dict[str, Any]:
    return {"alpha": band.alpha, "promise": band.promise}


def _plain(band: Band, more: dict[str, Any]) -> dict[str, Any]:
    """For formats without named axes."""
    names, points, count = band.names, band.domain.points, band.domain.dimension
    found = {name: getattr(band, name) for name in (*_ENDS, "p_values")} | more | _attributes(band)
    channels = band.center.shape[-1] if band.center.ndim > 1 + len(band.domain.shape) else 1
    return found | {
        "coords": points[0] if band.domain.shared else points,
        "coords_names": [names.label(names.axis(index, count)) for index in range(count)],
        "output_names": [names.channel(index, channels) for index in range(channels)],
    }


def _npz(path: Path, band: Band, more: dict[str, Any]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in _plain(band, more).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if name not in _ENDS:
                    npy.write_array(member, np.asarray(values), allow_pickle=False)
                    continue
                header = {"descr": "<f8", "fortran_order": False, "shape": values.shape}
                npy.write_array_header_1_0(member, header)
                for rows in blocks_of(values):
                    member.write(np.ascontiguousarray(values[rows], "<f8").data.cast("B"))


def _matlab(path: Path, band: Band, more: dict[str, Any]) -> None:
    from scipy.io import savemat

    if band.center.size * 8 >= 2**31:
        raise FileError("A .mat file holds under 2 GB in an array. Write .nc, .zarr or .npz.")
    savemat(path, {key: np.asarray(a) for key, a in _plain(band, more).items()}, appendmat=False)


def _netcdf(path: Path, band: Band, more: dict[str, Any]) -> None:
    h5py = library("h5py", "netcdf")
    with library("h5netcdf", "netcdf").File(path, "w") as file:
        file.attrs.update(_attributes(band))
        for name, (dims, values, attributes) in _fields(band, more).items():
            sizes = zip(dims, values.shape, strict=True)
            file.dimensions.update({d: n for d, n in sizes if d not in file.dimensions})
            text = values.dtype.kind == "U"
            kind = h5py.string_dtype() if text else values.dtype.newbyteorder("=")
            variable = file.create_variable(name, dims, kind)
            variable.attrs.update(attributes)
            _copy(values.astype(object) if text else values, variable)


def _zarr(path: Path, band: Band, more: dict[str, Any]) -> None:
    import zarr

    root = zarr.create_group(path, attributes=_attributes(band))
    for name, (dims, values, attributes) in _fields(band, more).items():
        shape = (min(len(values), blocks_of(values)[0].stop), *values.shape[1:])
        kind = str if values.dtype.kind == "U" else values.dtype
        options: Any = {"dimension_names": dims, "attributes": attributes, "chunks": shape}
        _copy(values, root.create_array(name, shape=values.shape, dtype=kind, **options))


def _copy(values: Any, target: Any) -> None:
    for rows in blocks_of(values):
        target[rows.start : min(rows.stop, len(values))] = values[rows]


def _csv(path: Path, band: Band, more: dict[str, Any]) -> None:
    """A line for each value."""
    fields = _fields(band, more)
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
        for rows in chunks(shape[0], band.center.size // shape[0], 2**16):
            size = len(range(shape[0])[rows])
            writer.writerows(zip(*(column(f, rows, size) for f in columns.values()), strict=True))


def _as_text(name: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


WRITERS: dict[str, Callable[[Path, Band, dict[str, Any]], None]] = {
    ".npz": _npz,
    ".mat": _matlab,
    ".csv": _csv,
    ".nc": _netcdf,
    ".zarr": _zarr,
}


def prepare(path: PathLike) -> Path:
    """Refuse what cannot be written before any work is done. Returns the folder."""
    path = Path(path)
    if path.suffix.lower() not in WRITERS:
        raise FileError(f"Cannot write {path}. {unknown('file type', path.suffix, WRITERS)}")
    if path.suffix.lower() == ".nc":
        library("h5netcdf", "netcdf")
    if path.is_dir():
        refuse_foreign(path, ours=holds_bands)
    return next(folder for folder in path.absolute().parents if folder.is_dir())


def holds_bands(path: Path) -> bool:
    if path.suffix.lower() == ".csv":
        with path.open("rb") as file:
            return bool(
                re.match(rb"function,.*center.*,lower.*,upper.*,p_values", file.read(2**14))
            )
    if path.is_dir() and not all(
        (p / "zarr.json").exists() for p in path.iterdir() if p.name != "zarr.json"
    ):
        return False
    return {*_ENDS, "p_values"} <= read_variables(path).keys()


def write_band(band: Band, path: PathLike, **more: Any) -> None:
    prepare(path)
    if team.current().leads:
        with replacing(path) as scratch:
            WRITERS[scratch.suffix.lower()](scratch, band, more)


def as_dataset(band: Band) -> Any:
    xarray = library("xarray", "netcdf")
    fields = {key: (d, np.asarray(a), about) for key, (d, a, about) in _fields(band, {}).items()}
    return xarray.decode_cf(xarray.Dataset(fields, attrs=_attributes(band)), decode_times=False)
