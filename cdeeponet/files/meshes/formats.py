"""A mesh file of any format as its states in time, each a list of VTK's data sets."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from cdeeponet.errors import FileError
from cdeeponet.files.meshes.vtk_objects import leaves_of, raising_errors, vtk

SERIES, FOAM = ".pvd", ".foam"
_EXODUS, _XDMF = (".e", ".exo", ".ex2", ".exii"), (".xdmf", ".xmf")
_READERS = {
    ".vtk": ("vtkIOLegacy", "vtkDataSetReader"),
    ".vtu": ("vtkIOXML", "vtkXMLUnstructuredGridReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
    ".vts": ("vtkIOXML", "vtkXMLStructuredGridReader"),
    ".vtr": ("vtkIOXML", "vtkXMLRectilinearGridReader"),
    ".vti": ("vtkIOXML", "vtkXMLImageDataReader"),
    ".pvtu": ("vtkIOXML", "vtkXMLPUnstructuredGridReader"),
    ".vtm": ("vtkIOXML", "vtkXMLMultiBlockDataReader"),
    ".cgns": ("vtkIOCGNSReader", "vtkCGNSReader"),
    FOAM: ("vtkIOGeometry", "vtkOpenFOAMReader"),
    **dict.fromkeys(_EXODUS, ("vtkIOExodus", "vtkExodusIIReader")),
    **dict.fromkeys(_XDMF, ("vtkIOXdmf2", "vtkXdmfReader")),
}
SUFFIXES = (*_READERS, SERIES)
COLLECTIONS = (".vtm", ".pvtu", SERIES)
"""Files that only list others."""
_END = "end_of_the_file"


class MeshFile:
    """Raises whatever VTK reports as an error. No reader runs code from its file."""

    def __init__(self, path: Path) -> None:
        self.path, self._series = path, path.suffix.lower() == SERIES
        if self._series:
            # After a restart a time is listed again, and the later entry counts.
            self._files = {}
            for own in ElementTree.parse(path).iter("DataSet"):
                piece = float(own.get("timestep", 0)), own.get("group"), own.get("part")
                self._files[piece] = own.attrib["file"]
            self.times = sorted({key[0] for key in self._files})
            return
        with raising_errors(expected=_END):
            self._reader = _reader_of(path)
        key = vtk("vtkCommonExecutionModel").vtkStreamingDemandDrivenPipeline.TIME_STEPS()
        self.times = list(self._reader.GetOutputInformation(0).Get(key) or ())

    def blocks(self, time: float | None) -> list[Any]:
        """Valid until they are asked for at another time."""
        if self._series:
            names = [name for key, name in self._files.items() if key[0] == time]
            return [block for name in names for block in _listed(self.path.parent / name)]
        with raising_errors(expected=_END):
            self._reader.Update() if time is None else self._reader.UpdateTimeStep(time)
        return leaves_of(self._reader.GetOutputDataObject(0))


def is_foam_case(path: Path) -> bool:
    return (path / "system" / "controlDict").is_file()


def pieces_of(collection: Path) -> list[Path]:
    """The files that it lists. None if it is damaged, which reading it will report."""
    try:
        entries = list(ElementTree.parse(collection).iter())
    except (ElementTree.ParseError, OSError):
        return []
    names = [entry.get("file") or entry.get("Source") for entry in entries]
    return [collection.parent / name for name in names if name]


def _listed(path: Path) -> list[Any]:
    if path.suffix.lower() not in _READERS or not path.exists():
        raise OSError(f"it lists {path.name}, which is missing or is no mesh file")
    return MeshFile(path).blocks(None)


def _mark_the_end(reader: Any, path: Path) -> None:
    """If a text file ends within its last array, VTK leaves the rest of that as it was in memory.
    It does report a word that stands where a number should."""
    with path.open("rb") as file:
        is_text = b"\nASCII" in file.read(512).upper()
    if is_text:
        text = np.frombuffer(path.read_bytes() + f"\n{_END}\n".encode(), np.int8)
        characters = vtk("vtkCommonCore").VTK_CHAR
        reader.SetInputArray(vtk("util.numpy_support").numpy_to_vtk(text, True, characters))
        reader.ReadFromInputStringOn()


def _require_whole(path: Path) -> None:
    """A classic netCDF file that is cut short would read as zeros. SciPy notices."""
    from scipy.io import netcdf_file  # slow to import

    with path.open("rb") as file:
        if file.read(4) not in (b"CDF\x01", b"CDF\x02"):
            return
    try:
        netcdf_file(path).close()
    except ValueError:
        raise OSError("it is cut short") from None


def _reader_of(path: Path) -> Any:
    """With all of the file's fields switched on."""
    suffix = FOAM if path.is_dir() else path.suffix.lower()
    if suffix in COLLECTIONS and (lost := [own for own in pieces_of(path) if not own.exists()]):
        raise OSError(f"it lists {lost[0].name}, which is missing")
    module, name = _READERS[suffix]
    reader = getattr(vtk(module), name)()
    reader.SetFileName(str(path / "system" / "controlDict" if path.is_dir() else path))
    if suffix == ".vtk":
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "Fields", "ColorScalars"):
            getattr(reader, f"ReadAll{kind}On")()
        _mark_the_end(reader, path)
    elif suffix in _EXODUS:
        _require_whole(path)
    elif suffix in _XDMF and b"FiniteElementFunction" in path.read_bytes():
        raise FileError(
            f"{path} holds the coefficients of finite elements, as a checkpoint of FEniCS does, "
            "and not the values at the nodes. Save those."
        )
    elif suffix == FOAM:
        reader.CreateCellToPointOff()  # the solver's own values are those of the cells
    reader.UpdateInformation()
    if suffix in _EXODUS:
        reader.ApplyDisplacementsOff()  # or the shape would give away a result
        reader.GenerateObjectIdCellArrayOff()
        for kind in (reader.NODAL, reader.ELEM_BLOCK, reader.GLOBAL):
            reader.SetAllArrayStatus(kind, 1)
    elif suffix == ".cgns":
        reader.EnableAllBases()
        reader.EnableAllPointArrays()
        reader.EnableAllCellArrays()
    return reader
