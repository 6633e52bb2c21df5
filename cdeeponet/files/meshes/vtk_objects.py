"""Between VTK's data sets and our meshes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.cell_types import POLYHEDRON, VERTEX
from cdeeponet.data.meshes.cells import Cells, Lists
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.files.variable import library

_EMPTY, _STRIP = 0, 6
_GHOST = 1 | 8 | 32
"""The flags of a cell that is a duplicate, is refined by others, or is hidden."""


def vtk(module: str) -> Any:
    """One of VTK's modules. Importing them one by one is far quicker than importing all."""
    return library(f"vtkmodules.{module}", "meshes")


@contextmanager
def raising_errors(expected: str | None = None) -> Iterator[None]:
    """VTK prints its errors and goes on with what it has. In this block they are raised, but
    for those that have the `expected` words."""
    core = vtk("vtkCommonCore")
    window, messages = core.vtkOutputWindow.GetInstance(), core.vtkStringOutputWindow()
    verbosity = core.vtkLogger.GetCurrentVerbosityCutoff()
    core.vtkOutputWindow.SetInstance(messages)
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        core.vtkOutputWindow.SetInstance(window)
        core.vtkLogger.SetStderrVerbosity(verbosity)
    for message in messages.GetOutput().split("\n\n"):
        # A file that is cut short may get a mere warning, with "error" in its text.
        if "error" in message.lower() and not (expected and expected in message):
            raise OSError(message.strip().partition("\n")[2].rpartition("): ")[2] or message)


def leaves_of(data: Any) -> list[Any]:
    """The data sets in a tree of blocks that have any points."""
    if data is None:
        return []
    if not data.IsA("vtkCompositeDataSet"):
        return [data] if data.IsA("vtkDataSet") and data.GetNumberOfPoints() else []
    found, cursor = [], data.NewIterator()
    cursor.InitTraversal()
    while not cursor.IsDoneWithTraversal():
        found += leaves_of(cursor.GetCurrentDataObject())
        cursor.GoToNextItem()
    return found


def as_one_grid(blocks: list[Any]) -> Any:
    """An unstructured grid, with the arrays that all blocks have and without the cells that are
    hidden or belong to another piece."""
    grid = blocks[0]
    if len(blocks) > 1 or not grid.IsA("vtkUnstructuredGrid"):
        append = vtk("vtkFiltersCore").vtkAppendFilter()
        for block in blocks:
            append.AddInputData(block)
        append.Update()
        grid = append.GetOutput()
    return _without_strips(_without_ghosts(grid))


def _without_ghosts(grid: Any) -> Any:
    if not grid.GetNumberOfCells():
        return grid
    is_real = _types_of(grid) != _EMPTY
    if (ghosts := grid.GetCellGhostArray()) is not None:
        is_real &= _numpy(ghosts) & _GHOST == 0
    if is_real.all():
        return grid
    extract = vtk("vtkFiltersCore").vtkExtractCells()
    extract.SetCellIds(np.flatnonzero(is_real).tolist(), int(is_real.sum()))
    return _filtered(extract, grid)


def _without_strips(grid: Any) -> Any:
    """A surface with strips of triangles becomes triangles."""
    is_surface = grid.GetNumberOfCells() and grid.GetMaxSpatialDimension() == 2
    if not (is_surface and _STRIP in _types_of(grid)):
        return grid
    return _filtered(vtk("vtkFiltersGeneral").vtkDataSetTriangleFilter(), grid)


def _filtered(algorithm: Any, grid: Any) -> Any:
    algorithm.SetInputData(grid)
    algorithm.Update()
    return algorithm.GetOutput()


def _types_of(grid: Any) -> Array:
    return _numpy(grid.GetCellTypes()).astype(np.uint8)


def arrays_in(attributes: Any) -> dict[str, Array]:
    """The named arrays of numbers among point, cell or field data, each with a row for a tuple."""
    arrays = map(attributes.GetArray, range(attributes.GetNumberOfArrays()))
    return {
        array.GetName(): _numpy(array).reshape(array.GetNumberOfTuples(), -1)
        for array in arrays
        if array is not None and array.GetName() and array.GetNumberOfTuples()
        if not array.IsA("vtkBitArray") and not array.GetName().startswith("vtk")
    }


def nodes_and_cells(grid: Any) -> tuple[Array, Cells | None]:
    """Of an unstructured grid."""
    nodes = _numpy(grid.GetPoints().GetData())
    if not grid.GetNumberOfCells():
        return nodes, None
    cells = Cells(_types_of(grid), _lists(grid.GetCells()))
    if POLYHEDRON not in cells.kinds:
        return nodes, cells
    faces, of_cells = _lists(grid.GetPolyhedronFaces()), _lists(grid.GetPolyhedronFaceLocations())
    sizes = faces.sizes[of_cells.nodes]
    offsets = np.r_[0, sizes.cumsum()]
    places = np.arange(offsets[-1]) + np.repeat(faces.offsets[of_cells.nodes] - offsets[:-1], sizes)
    owners = np.repeat(np.arange(len(of_cells.sizes)), of_cells.sizes)
    return nodes, Cells(cells.types, cells.lists, Lists(faces.nodes[places], offsets), owners)


def grid_of(mesh: Mesh) -> Any:
    """An unstructured grid. A cloud of points gets a vertex for each."""
    grid, points = vtk("vtkCommonDataModel").vtkUnstructuredGrid(), vtk("vtkCommonCore").vtkPoints()
    points.SetData(as_vtk(np.pad(mesh.nodes, ((0, 0), (0, 3 - mesh.nodes.shape[1])))))
    grid.SetPoints(points)
    cells = mesh.cells or Cells.of_table(np.arange(len(mesh.nodes))[:, None], VERTEX)
    types, lists = as_vtk(cells.types), _cell_array(cells.lists)
    if cells.faces is None or cells.face_owners is None:
        grid.SetCells(types, lists)
        return grid
    starts = cells.face_owners.searchsorted(np.arange(len(cells) + 1))
    of_cells = _cell_array(Lists(np.arange(len(cells.face_owners)), starts))
    grid.SetPolyhedralCells(types, lists, of_cells, _cell_array(cells.faces))
    return grid


def as_vtk(values: Array, name: str | None = None) -> Any:
    array = vtk("util.numpy_support").numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    return array


def _numpy(array: Any) -> Array:
    """A copy, which outlives the reader."""
    return np.array(vtk("util.numpy_support").vtk_to_numpy(array))


def _lists(cell_array: Any) -> Lists:
    parts = cell_array.GetConnectivityArray(), cell_array.GetOffsetsArray()
    return Lists(*(_numpy(part).astype(np.int64) for part in parts))


def _cell_array(lists: Lists) -> Any:
    convert = vtk("util.numpy_support").numpy_to_vtkIdTypeArray
    nodes, offsets = (convert(np.array(own, np.int64), deep=True) for own in lists)
    found = vtk("vtkCommonDataModel").vtkCellArray()
    found.SetData(offsets, nodes)
    return found
