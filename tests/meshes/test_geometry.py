"""Sizes and boundaries, against exact values and against VTK's."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from shapes import array_of, rectangle
from vtkmodules.vtkFiltersSources import vtkCellTypeSource
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter

import cdeeponet as cd
from cdeeponet.data.meshes.cell_types import CELL_TYPES
from cdeeponet.files.meshes.vtk_objects import grid_of, nodes_and_cells

SHEAR = np.array([[1.0, 0.3, 0.1], [0.0, 2.0, 0.2], [0.0, 0.0, 0.5]])


@pytest.mark.parametrize(
    "kind", [5, 9, 22, 23, 28, 69, 70, 10, 12, 13, 14, 16, 24, 25, 26, 27, 42, 71, 72]
)
def test_a_box_of_each_type_of_cell_has_its_size_and_its_boundary(kind):
    source = vtkCellTypeSource(cell_type=kind, blocks_dimensions=(2, 3, 4))
    source.Update()
    mesh = cd.Mesh(*nodes_and_cells(source.GetOutput()))
    size, boundary = {2: (6, 10), 3: (24, 52)}[CELL_TYPES[kind].dimension]
    assert mesh.measure.sum() == pytest.approx(size)
    assert mesh.boundary.sizes.sum() == pytest.approx(boundary)
    outwards = np.vecdot(mesh.boundary.centres, mesh.boundary.normals)
    assert mesh.boundary.sizes @ outwards == pytest.approx(mesh.dimension * size)  # by Gauss


@pytest.mark.parametrize("kind", [10, 12, 13, 14, 15, 16, 42])
def test_sheared_solids_have_the_volumes_that_vtk_finds(kind):
    source = vtkCellTypeSource(cell_type=kind, blocks_dimensions=(2, 2, 2))
    source.Update()
    nodes, cells = nodes_and_cells(source.GetOutput())
    mesh = cd.Mesh(nodes @ SHEAR, cells, at="cells")
    sizes = vtkCellSizeFilter()
    sizes.SetInputData(grid_of(mesh))
    sizes.Update()
    expected = np.abs(array_of(sizes.GetOutput().GetCellData(), "Volume"))
    np.testing.assert_allclose(mesh.measure, expected, rtol=1e-6)


def test_the_measure_integrates_a_linear_field_exactly_on_a_graded_mesh():
    mesh = cd.Mesh(*rectangle(3, 9, grading=3))
    assert mesh.measure @ (mesh.nodes @ [1, 2]) == pytest.approx(4.5 + 3)


def test_a_closed_surface_has_no_boundary_and_normals_that_point_outwards():
    points = np.random.default_rng(0).normal(size=(200, 3))
    hull = ConvexHull(points := points / np.linalg.norm(points, axis=1, keepdims=True))
    a, b, c = points[hull.simplices.T]
    is_outwards = np.vecdot(np.cross(b - a, c - a), a) > 0
    inwards = np.where(is_outwards[:, None], hull.simplices[:, ::-1], hull.simplices)
    mesh = cd.Mesh(points, inwards)
    assert mesh.measure.sum() == pytest.approx(hull.area)
    assert not len(mesh.boundary.sizes)
    assert (np.vecdot(*mesh.surface()[:2]) > 0).all()


def test_cells_that_each_have_their_own_nodes_still_have_one_boundary():
    nodes, cells = rectangle(2)
    apart = cd.Mesh(nodes[cells].reshape(-1, 2), np.arange(cells.size).reshape(-1, 3))
    assert apart.boundary.sizes.sum() == pytest.approx(6)


def test_tables_that_count_from_one_or_have_a_column_for_each_cell_are_the_same_cells():
    nodes, cells = rectangle()
    for saved in (cells + 1, cells.T, (cells + 1).T.astype(float)):
        assert cd.Mesh(nodes, saved).equals(cd.Mesh(nodes, cells))


@pytest.mark.parametrize(
    ("kind", "dimension"), [(9, 2), (10, 3), (22, 2), (13, 3), (23, 2), (12, 3)]
)
def test_polygons_in_space_are_told_from_solids_with_as_many_nodes(kind, dimension):
    source = vtkCellTypeSource(cell_type=kind, blocks_dimensions=(3, 3, 3))
    source.Update()
    nodes, cells = nodes_and_cells(source.GetOutput())
    nodes[:, 2] += 0.05 * nodes[:, 0] ** 2
    assert cd.Mesh(nodes, np.asarray(cells)).dimension == dimension


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([[0, 1, 7]], "nodes 0 to 7, but there are 4"),
        ([[0, 1, -1]], "nodes -1 to 1"),
        ([[0, 1.5, 2]], "table of node numbers"),
        ([[0, 1, 2, 3]], "do not go around"),
    ],
)
def test_cells_that_do_not_fit_are_refused(cells, cause):
    with pytest.raises(cd.DataError, match=cause):
        cd.Mesh([[0, 0], [1, 0], [0, 1], [1, 1]], cells)
