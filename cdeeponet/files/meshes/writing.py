"""Bands as fields on the user's own meshes, in files that ParaView opens."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.mesh import CELLS
from cdeeponet.files.meshes.vtk_objects import as_vtk, grid_of, raising_errors, vtk

_MARK = b"<!-- Bands by cdeeponet -->\n"
_FIELDS = ("center", "lower", "upper", "width")


def is_one_file(band: Band) -> bool:
    """If not, it takes a folder."""
    return len(band.center) == 1 and band.domain.times is None


def write_meshes(path: Path, band: Band, more: dict[str, Any]) -> None:
    """One `.vtu` file, or a folder with one for each run. With times, a run is a `.pvd` series."""
    if is_one_file(band):
        _write_run(path.with_suffix(""), band, 0, more)
        return
    path.mkdir()
    for row, name in enumerate(_file_names(band)):
        _write_run(path / name, band, row, more)


def holds_bands(path: Path) -> bool:
    """Whether it is a file that `write_meshes` wrote, or a folder with nothing else."""
    if path.is_dir():
        return all(map(holds_bands, path.iterdir()))
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_MARK)))
        return file.read() == _MARK


def _write_run(stem: Path, band: Band, row: int, more: dict[str, Any]) -> None:
    domain = band.domain
    mesh = domain.meshes[row] if domain.meshes else domain.mesh
    assert mesh is not None
    grid, (center, lower, upper) = grid_of(mesh), band.of_run(row)
    about = {"alpha": band.alpha, "promise": band.promise, "p_value": band.p_values[row]}
    _describe(grid, about | {name: own[row] for name, own in more.items()})
    shape = (-1, len(mesh), band.channels)
    ends = [own.reshape(shape) for own in (center, lower, upper, upper - lower)]
    attributes = grid.GetCellData() if mesh.at == CELLS else grid.GetPointData()
    if domain.times is None:
        paths = [stem.with_name(f"{stem.name}.vtu")]
    else:
        stem.mkdir()
        paths = [stem / f"{stem.name}_{step:04d}.vtu" for step in range(len(domain.times))]
        _write_series(stem.with_name(f"{stem.name}.pvd"), domain.times, paths)
    components = dict(band.names.reading.get("components", ()))
    for step, path in enumerate(paths):
        for name, channels in _fields_of(band):
            for end, values in zip(_FIELDS, ends, strict=True):
                array = as_vtk(values[step, :, channels], f"{name.rpartition('/')[2]}_{end}")
                for place, component in enumerate(components.get(name, ())):
                    array.SetComponentName(place, component)
                attributes.AddArray(array)
        _write_grid(path, grid)


def _fields_of(band: Band) -> Iterator[tuple[str, slice]]:
    """A vector stays one field, as it was in the user's files."""
    names, start = band.names, 0
    fields = names.reading.get("fields") or [(name, 1) for name in names.channels]
    if sum(width for _, width in fields) != band.channels:
        fields = [(names.outputs, band.channels)]
    for name, width in fields:
        yield name, slice(start, start + width)
        start += width


def _describe(grid: Any, about: dict[str, Any]) -> None:
    for name, value in about.items():
        values = np.atleast_1d(value)
        if values.dtype.kind != "U":
            grid.GetFieldData().AddArray(as_vtk(values, name))
            continue
        texts = vtk("vtkCommonCore").vtkStringArray()
        texts.SetName(name)
        for text in values.tolist():
            texts.InsertNextValue(text)
        grid.GetFieldData().AddArray(texts)


def _write_grid(path: Path, grid: Any) -> None:
    writer = vtk("vtkIOXML").vtkXMLUnstructuredGridWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    writer.SetDataModeToBinary()
    writer.SetCompressionLevel(1)
    with raising_errors():
        writer.Write()
    with path.open("ab") as file:
        file.write(_MARK)


def _write_series(path: Path, times: Array, files: list[Path]) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for time, file in zip(times.tolist(), files, strict=True):
        relative = file.relative_to(path.parent).as_posix()
        ElementTree.SubElement(collection, "DataSet", timestep=repr(time), file=relative)
    ElementTree.indent(root)
    path.write_bytes(ElementTree.tostring(root, xml_declaration=True) + b"\n" + _MARK)


def _file_names(band: Band) -> list[str]:
    """After the runs' ids, unless that would give two of them one file."""
    count = len(band.center)
    ids = [] if band.ids is None else band.ids.tolist()
    names = [re.sub(r"[^\w.-]+", "_", str(own)).strip(".")[:100] for own in ids]
    if len({name.casefold() for name in names if name}) == count:
        return names
    return [f"run_{row:0{len(str(count - 1))}d}" for row in range(count)]
