"""Small meshes, fields on them, and mesh files that are written by VTK itself."""

import os
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid
from vtkmodules.vtkIOLegacy import vtkDataSetWriter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader, vtkXMLUnstructuredGridWriter

import cdeeponet as cd


def rectangle(width=1.0, side=6, rng=None, grading=1.0):
    """Nodes and triangles on [0, width] × [0, 1]; with `rng`, in a random order."""
    ticks = np.linspace(0, 1, side)
    nodes = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    nodes = nodes if rng is None else rng.permutation(nodes)
    triangles = Delaunay(nodes).simplices
    return np.column_stack([width * nodes[:, 0] ** grading, nodes[:, 1]]), triangles


def stress(nodes, load):
    """It depends on the whole shape, through its width."""
    width = nodes[:, 0].max()
    return load * width * (2 + np.sin(np.pi * nodes[:, 0] / width) * np.cos(2 * nodes[:, 1]))


def runs(count, seed=0, moving=False, grading=1.0):
    """Loads, nodes, triangles and stresses of rectangles of different widths."""
    rng = np.random.default_rng(seed)
    loads, widths = rng.uniform(1, 2, (2, count))
    shapes = [
        rectangle(width, 6) if moving else rectangle(width, rng.integers(6, 9), rng, grading)
        for width in widths
    ]
    nodes, cells = map(list, zip(*shapes, strict=True))
    return loads, nodes, cells, list(map(stress, nodes, loads))


def data(count, seed=0, **options):
    loads, nodes, cells, stresses = runs(count, seed, **options)
    return cd.OperatorData({"load": loads}, nodes, stresses, cells=cells)


def rough_model(inputs, coords):
    """Its error grows towards the right edge, and differs from run to run."""
    return [
        stress(mesh.points, load) + np.sin(40 * load + 3 * mesh.points[:, 1]) * mesh.points[:, 0]
        for mesh, load in zip(coords, inputs["load"], strict=True)
    ]


def grid_of(nodes, cells, kind=5, at_nodes=None, at_cells=None, whole=None):
    grid, points = vtkUnstructuredGrid(), vtkPoints()
    points.SetData(numpy_to_vtk(np.pad(nodes, ((0, 0), (0, 3 - nodes.shape[1]))), deep=True))
    grid.SetPoints(points)
    for cell in cells:
        grid.InsertNextCell(kind, len(cell), [int(node) for node in cell])
    parts = grid.GetPointData(), grid.GetCellData(), grid.GetFieldData()
    for part, fields in zip(parts, (at_nodes, at_cells, whole), strict=True):
        for name, values in (fields or {}).items():
            array = numpy_to_vtk(np.atleast_1d(values), deep=True)
            array.SetName(name)
            part.AddArray(array)
    return grid


def write(path, grid):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = vtkDataSetWriter() if path.suffix == ".vtk" else vtkXMLUnstructuredGridWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    assert writer.Write()
    return path


def write_runs(folder, count, seed=0, suffix=".vtu", **options):
    """With each run's load in its field data. Returns what `runs` does."""
    found = runs(count, seed, **options)
    for row, (load, nodes, cells, values) in enumerate(zip(*found, strict=True)):
        grid = grid_of(nodes, cells, at_nodes={"stress": values}, whole={"load": load})
        write(Path(folder) / f"run_{row}{suffix}", grid)
    return found


def crash(path):
    os._exit(1)


def reopened(path):
    reader = vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def array_of(part, name):
    return vtk_to_numpy(part.GetArray(name))


def connectivity(grid):
    return vtk_to_numpy(grid.GetCells().GetConnectivityArray())
