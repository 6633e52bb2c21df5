"""Meshes and their fields as arrays, in memory and in files."""

import numpy as np
import pytest
import shapes
from shapes import rectangle

import cdeeponet as cd


def two_fields(nodes, loads):
    return loads[:, None, None] * np.stack([nodes[:, 0], 5 - nodes[:, 1] ** 2], axis=1)


def test_lists_need_no_padding_and_come_back_as_data_that_can_be_passed_again():
    loads, nodes, cells, stresses = shapes.runs(9)
    data = cd.OperatorData(loads, nodes, stresses, cells=cells)
    for row, values in enumerate(stresses):
        np.testing.assert_array_equal(data.outputs[row, : len(values)], values)
        np.testing.assert_array_equal(data.coords[row].nodes, nodes[row])
        assert data.observed[row].sum() == len(values)
    part = data[[1, 3]]
    again = cd.OperatorData(part.inputs, part.coords, part.outputs)
    np.testing.assert_array_equal(again.values, part.values)
    np.testing.assert_array_equal(again.query.fingerprints, part.query.fingerprints)


def test_a_run_is_known_by_its_shape_and_fields_in_any_order_of_the_nodes():
    nodes, cells = rectangle()
    order = np.random.default_rng(0).permutation(len(nodes))
    meshes = [
        cd.Mesh(nodes, cells, {"f": nodes[:, 0]}),
        cd.Mesh(nodes[order], np.argsort(order)[cells], {"f": nodes[order, 0]}),
        cd.Mesh(nodes, cells, {"f": nodes[:, 1]}),
        cd.Mesh(2 * nodes, cells, {"f": nodes[:, 0]}),
    ]
    data = cd.OperatorData(None, meshes, np.zeros((4, len(nodes))))
    assert data.units.tolist() == [0, 0, 1, 2]
    assert data.inputs is None


def test_inputs_at_the_nodes_go_onto_the_meshes_and_outputs_may_be_at_the_cells():
    loads, nodes, cells, _ = shapes.runs(5)
    at_cells = [own[table].mean(axis=1)[:, 0] for own, table in zip(nodes, cells, strict=True)]
    inputs = {"load": loads, "source": [own[:, 0] for own in nodes]}
    data = cd.OperatorData(inputs, nodes, at_cells, cells=cells)
    assert list(data.inputs) == ["load"]
    assert data.coords[2].at == "cells"
    np.testing.assert_allclose(data.coords[2].fields["source"][:, 0], at_cells[2])


@pytest.mark.parametrize("in_blocks", [True, False])
def test_stacked_fields_become_channels_in_either_order(in_blocks):
    (nodes, cells), loads = rectangle(side=12), np.linspace(1, 2, 7)
    fields = two_fields(nodes, loads)
    stacked = (fields.swapaxes(1, 2) if in_blocks else fields).reshape(7, -1)
    np.testing.assert_array_equal(
        cd.OperatorData(loads, nodes, stacked, cells=cells).outputs, fields
    )


def test_stacked_fields_whose_order_is_in_doubt_are_refused():
    nodes, cells = rectangle()
    noise = np.random.default_rng(0).normal(size=(7, 2 * len(nodes)))
    with pytest.raises(cd.DataError, match="one after another or point by point"):
        cd.OperatorData(np.arange(7), nodes, noise, cells=cells)


def test_times_by_nodes_work_on_one_mesh_and_on_each_runs_own():
    loads, nodes, cells, stresses = shapes.runs(6)
    times = np.array([0.0, 1.0, 3.0])
    own = cd.OperatorData(
        loads, (times, nodes), [np.outer(times, u) for u in stresses], cells=cells
    )
    assert own.observed.sum() == 3 * sum(map(len, nodes))
    np.testing.assert_array_equal(own.domain.points[4, own.shape[2] + 2], [1, *nodes[4][2]])
    shared = cd.OperatorData(loads, nodes[0], np.ones((6, 5, len(nodes[0]))), cells=cells[0])
    assert shared.domain.times.tolist() == [0, 0.25, 0.5, 0.75, 1]


def test_a_run_whose_outputs_do_not_fit_its_mesh_is_named():
    loads, nodes, cells, stresses = shapes.runs(5)
    stresses[3] = stresses[3][:-1]
    with pytest.raises(cd.DataError, match="outputs of run 3"):
        cd.OperatorData(loads, nodes, stresses, cells=cells)


def test_curves_of_different_lengths_are_samples_of_a_function_and_no_shapes():
    data = cd.OperatorData([1, 1], [np.arange(3), np.arange(5)], [np.ones(3), np.ones(5)])
    assert data.domain.meshes is None
    assert data.observed.sum(axis=(1, 2)).tolist() == [3, 5]
    assert data.has_replicates


def test_a_file_of_arrays_with_runs_last_is_read_by_its_mesh(in_tmp, cli):
    loads, nodes, cells, stresses = shapes.runs(40, moving=True)
    x, y = np.transpose(nodes)
    np.savez("a.npz", mu=loads[:, None], u=np.transpose(stresses), x=x, y=y, tri=cells[0] + 1)
    data = cd.read("a.npz")
    np.testing.assert_array_equal(data.outputs, stresses)
    np.testing.assert_array_equal(data.coords, nodes)
    assert cli("run", "a.npz", "--model", "kernel", "--steps", 3, "--out", "o").exit_code == 0
    np.savez("new.npz", mu=loads[:5, None], x=x[:, :5], y=y[:, :5])
    assert cli("predict", "o/model.zarr.zip", "new.npz", "--out", "b.npz").exit_code == 0
    np.testing.assert_allclose(np.load("b.npz")["center"], stresses[:5], rtol=0.05)


def test_an_array_that_is_only_named_like_cells_is_passed_over(in_tmp):
    np.savez("a.npz", f=np.eye(4, 9), u=np.ones((4, 9)), elements=np.array([[1, 6, 8], [26, 7, 1]]))
    assert cd.read("a.npz").domain.mesh is None


@pytest.mark.parametrize(
    ("name", "shape", "triangles"),
    [
        ("elastic-block", (500, 1346, 2), 2560),
        ("unsteady-heat", (100, 100, 441), 800),
        ("holed-poisson", (121, 1352), 2533),
    ],
)
def test_public_data_opens_as_it_was_saved(shared, name, shape, triangles):
    data = cd.read(shared / name)
    assert data.shape == shape
    assert len(data.domain.first_mesh.cells) == triangles


def test_the_two_displacements_of_the_elastic_block_lie_one_after_the_other(shared):
    files = [shared / "elastic-block" / f"{name}.npy" for name in ("params", "snapshots", "coords")]
    data = cd.read(*files[:2], coords=str(files[2]))
    np.testing.assert_array_equal(data.outputs[..., 1], np.load(files[1])[:, 1346:])
