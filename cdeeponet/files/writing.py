"""Bands to a file, in the format that its extension names, a block at a time."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from cdeeponet.conformal.band import Band
from cdeeponet.data.stored import blocks_of
from cdeeponet.errors import FileError, unknown
from cdeeponet.files.band_fields import ENDS, band_attributes, band_fields, plain_fields
from cdeeponet.files.formats import TABLES, read_variables
from cdeeponet.files.kinds import Kind
from cdeeponet.files.meshes import writing as meshes
from cdeeponet.files.sparing_file import sparing_file
from cdeeponet.files.variable import FileOptions, Variable, library
from cdeeponet.parallel import main_process_only
from cdeeponet.paths import PathLike, reading, replacing

_WRITTEN = (
    *ENDS,
    *("p_values", "exceeds", "falls_below", "alpha", "promise"),
    *("coords", "coords_names", "output_names", "ids"),
)
_LIBRARIES = {
    ".nc": ("h5netcdf", "netcdf"),
    ".vtu": ("vtkmodules", "meshes"),
    ".parquet": ("pyarrow", "tables"),
    ".xlsx": ("xlsxwriter", "tables"),
}


def _npz(path: Path, band: Band, more: dict[str, Any]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in plain_fields(band, more).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if name not in ENDS:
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
    savemat(
        path, {key: np.asarray(a) for key, a in plain_fields(band, more).items()}, appendmat=False
    )


def _netcdf(path: Path, band: Band, more: dict[str, Any]) -> None:
    h5py = library("h5py", "netcdf")
    with sparing_file(path) as target, library("h5netcdf", "netcdf").File(target, "w") as file:
        file.attrs.update(band_attributes(band))
        for name, (dims, values, attributes) in band_fields(band, more).items():
            sizes = zip(dims, values.shape, strict=True)
            file.dimensions.update({d: n for d, n in sizes if d not in file.dimensions})
            text = values.dtype.kind == "U"
            kind = h5py.string_dtype() if text else values.dtype.newbyteorder("=")
            variable = file.create_variable(name, dims, kind)
            variable.attrs.update(attributes)
            _copy(values.astype(object) if text else values, variable)


def _zarr(path: Path, band: Band, more: dict[str, Any]) -> None:
    import zarr

    root = zarr.create_group(path, attributes=band_attributes(band))
    for name, (dims, values, attributes) in band_fields(band, more).items():
        shape = (min(len(values), blocks_of(values)[0].stop), *values.shape[1:])
        kind = str if values.dtype.kind == "U" else values.dtype
        options: Any = {"dimension_names": dims, "attributes": attributes, "chunks": shape}
        _copy(values, root.create_array(name, shape=values.shape, dtype=kind, **options))


def _table(path: Path, band: Band, more: dict[str, Any]) -> None:
    from cdeeponet.files.tables import bands  # pandas is slow to import

    writers = {
        ".csv": bands.write_csv,
        ".parquet": bands.write_parquet,
        ".xlsx": bands.write_workbook,
    }
    writers[path.suffix.lower()](path, band, more)


def _copy(values: Any, target: Any) -> None:
    for rows in blocks_of(values):
        target[rows.start : min(rows.stop, len(values))] = values[rows]


WRITERS: dict[str, Callable[[Path, Band, dict[str, Any]], None]] = {
    ".npz": _npz,
    ".mat": _matlab,
    ".csv": _table,
    ".parquet": _table,
    ".xlsx": _table,
    ".nc": _netcdf,
    ".zarr": _zarr,
    ".vtu": meshes.write_meshes,
}


def prepare(path: PathLike) -> Path:
    """Refuse what cannot be written before any work is done. Returns the folder."""
    path = Path(path)
    if path.suffix.lower() not in WRITERS:
        raise FileError(f"Cannot write {path}. {unknown('file type', path.suffix, WRITERS)}")
    if needed := _LIBRARIES.get(path.suffix.lower()):
        library(*needed)
    if path.is_dir():
        BANDS.require_replaceable(path)
    return next(folder for folder in path.absolute().parents if folder.is_dir())


def holds_bands(path: Path) -> bool:
    """Whether it holds bands, and nothing that the user has added to them."""
    if path.suffix.lower() == ".vtu" or (path.is_dir() and path.suffix.lower() != ".zarr"):
        return meshes.holds_bands(path)
    if path.suffix.lower() in TABLES:
        from cdeeponet.files.tables import bands  # pandas is slow to import

        with reading(path, "a table"):
            return bands.holds_bands(path)
    if path.is_dir() and not all(
        (p / "zarr.json").exists() for p in path.iterdir() if p.name != "zarr.json"
    ):
        return False
    variables = read_variables(path, FileOptions())
    added = [
        name
        for name, variable in variables.items()
        if name not in _WRITTEN and not _is_coordinate(name, variable)
    ]
    return {*ENDS, "p_values"} <= variables.keys() and not added


def _is_coordinate(name: str, variable: Any) -> bool:
    """These have names of their own: each is an axis, or has a value for each point."""
    dims = variable.dims if isinstance(variable, Variable) else ()
    return dims == (name,) or dims in (("point",), ("function", "point"), ("point_1", "point_2"))


BANDS = Kind("bands", holds_bands)


@main_process_only
def write_band(band: Band, path: PathLike, **more: Any) -> None:
    prepare(path)
    writer, place = WRITERS[Path(path).suffix.lower()], place_of(band, path)
    if place != Path(path):
        BANDS.require_replaceable(place)
    with replacing(place) as scratch:
        writer(scratch, band, more)


def place_of(band: Band, path: PathLike) -> Path:
    """Where it goes. On meshes, several runs or times take a folder of the file's name."""
    path = Path(path)
    if path.suffix.lower() != ".vtu":
        return path
    if band.domain.first_mesh is None:
        raise FileError(
            f"Cannot write {path}: these bands lie on no mesh. They are for points without cells, "
            "or for single numbers. Write .csv or .npz."
        )
    return path.with_suffix(".vtu" if meshes.is_one_file(band) else "")
