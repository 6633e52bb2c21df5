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
    """An unstructured grid, with the arrays that all blocks have and without ghost cells."""
    grid = blocks[0]
    if len(blocks) > 1 or not grid.IsA("vtkUnstructuredGrid"):
        append = vtk("vtkFiltersCore").vtkAppendFilter()
        for block in blocks:
            append.AddInputData(block)
        append.Update()
        grid = append.GetOutput()
    if grid.HasAnyGhostCells():
        grid.RemoveGhostCells()
    return grid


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
    types = vtk("vtkCommonDataModel").vtkUnstructuredGrid.GetCellTypes(grid)
    cells = Cells(_numpy(types).astype(np.uint8), _lists(grid.GetCells()))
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
