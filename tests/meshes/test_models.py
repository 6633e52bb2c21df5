"""The models of changing geometry, their problems and their pictures."""

import numpy as np
import pytest
import shapes
from helpers import assert_covers, assert_same_band
from matplotlib import pyplot
from matplotlib.collections import TriMesh
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from shapes import rectangle

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.mesh_features import MeshFeatures
from cdeeponet_plugins.problems import blade, plate, triangulation


@pytest.fixture(scope="module")
def fitted_on_meshes():
    train, cal, test = shapes.data(160).split(60, 50, 50)
    return cd.calibrate(cd.fit(train, steps=300), cal), test


def test_the_default_learns_from_the_shape_and_survives_saving(fitted_on_meshes, tmp_path):
    calibrated, test = fitted_on_meshes
    assert calibrated.operator.origin.notes["Chosen"].startswith("mesh")
    assert_covers(metrics := calibrated.evaluate(test))
    assert metrics.relative_l2 < 0.01
    calibrated.save(tmp_path / "m.zip")
    bands = (
        own.predict(test.inputs, test.coords) for own in (calibrated, cd.load(tmp_path / "m.zip"))
    )
    assert_same_band(*bands)


def test_the_order_of_nodes_and_cells_changes_nothing(fitted_on_meshes):
    (nodes, cells), rng = rectangle(1.5, 7), np.random.default_rng(0)
    order = rng.permutation(len(nodes))
    shuffled = cd.Mesh(nodes[order], rng.permutation(np.argsort(order)[cells])[:, ::-1])
    band = fitted_on_meshes[0].predict({"load": [1.5, 1.5]}, [cd.Mesh(nodes, cells), shuffled])
    np.testing.assert_allclose(band.upper[0, order], band.upper[1], rtol=1e-5)


def test_a_far_finer_mesh_gets_about_the_same_prediction(fitted_on_meshes):
    nodes, cells = rectangle(1.5, 100)
    center = fitted_on_meshes[0].center({"load": [1.5]}, cd.Mesh(nodes, cells))[0]
    truth = shapes.stress(nodes, 1.5)
    assert np.linalg.norm(center - truth) < 0.03 * np.linalg.norm(truth)


@pytest.mark.parametrize("name", ["plate", "blade"])
def test_reflecting_a_shape_only_changes_the_signs_of_its_features(name):
    mesh = cd.problem(name).sample(1).coords[0]
    features, some = MeshFeatures.of([mesh]), np.arange(0, len(mesh), 9)
    mirrored = mesh.nodes.copy()
    mirrored[:, 1] = 2 * features.centre[1] - mirrored[:, 1]
    found = features(cd.Mesh(mirrored, mesh.cells, mesh.fields), some) * features.signs(mesh)[1]
    expected = features(mesh, some)
    assert (found - expected).norm() < (1e-5 if name == "plate" else 0.02) * expected.norm()


def test_only_a_reflection_that_holds_is_adopted_and_with_its_sign():
    loads, nodes, cells, _ = shapes.runs(80)
    outputs = [
        (own[:, 1] - 0.5) * load * np.exp(own[:, 0]) for own, load in zip(nodes, loads, strict=True)
    ]
    operator = cd.fit(
        cd.OperatorData(loads, nodes, outputs, cells=cells), "mesh", "point", steps=300
    )
    assert operator.weights["parities"].flatten().tolist() == [0, -1]


def test_a_case_that_is_one_cell_thick_is_seen_as_its_outline():
    nodes, cells = rectangle(2, 9)
    layers = np.concatenate([np.c_[nodes, np.full(len(nodes), z)] for z in (0, 0.1)])
    slab, flat = (
        cd.Mesh(layers, np.c_[cells, cells + len(nodes)], at="cells"),
        cd.Mesh(nodes, cells, at="cells"),
    )
    found, expected = (MeshFeatures.of([own])(own, np.arange(20)) for own in (slab, flat))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_times_vectors_fields_and_clouds_of_points_are_learned():
    loads, nodes, _, _ = shapes.runs(70)
    times, sources = (
        np.linspace(0, 1, 5),
        [load * own[:, 1] for load, own in zip(loads, nodes, strict=True)],
    )
    outputs = [np.multiply.outer(np.outer(1 + times, own), [1, -2, 0]) for own in sources]
    data = cd.OperatorData({"source": sources}, (times, nodes), outputs)
    calibrated = cd.calibrate(cd.fit(data[:40], steps=200), data[40:60])
    assert calibrated.evaluate(data[60:]).relative_l2 < 0.05
    assert not calibrated.center({"source": sources[60:]}, nodes[60:])[0, :, 0, 2].any()


def test_the_zero_component_of_a_vector_in_a_plane_costs_the_others_nothing():
    loads, nodes, cells, stresses = shapes.runs(100)
    widths = []
    for vector in ([1, -2], [1, -2, 0]):
        outputs = [np.outer(own, vector) for own in stresses]
        train, cal, test = cd.OperatorData(loads, nodes, outputs, cells=cells).split(50, 30, 20)
        calibrated = cd.calibrate(cd.fit(train, steps=150), cal, guarantee="simultaneous")
        widths.append(calibrated.evaluate(test).width_by_channel)
    assert widths[1][0] < 2 * widths[0][0]
    assert widths[1][2] < 0.05 * widths[1][0]


@pytest.mark.parametrize("model", ["auto", "kernel"])
def test_moving_nodes_are_an_input_on_a_reference_mesh(model, tmp_path):
    train, cal, test = shapes.data(100, moving=True).split(50, 25, 25)
    cd.calibrate(cd.fit(train, model, steps=60), cal).save(tmp_path / "m.zip")
    calibrated = cd.load(tmp_path / "m.zip")
    assert calibrated.evaluate(test).relative_l2 < 1e-3
    np.testing.assert_array_equal(
        *(calibrated.center(test.inputs, own) for own in (test.coords, np.asarray(test.coords)))
    )
    with pytest.raises(cd.DataError, match="only meshes with the cells"):
        calibrated.predict({"load": [1.5]}, cd.Mesh(*rectangle(1.5, 7)))


def test_holed_poisson_is_learned_to_a_thousandth(shared):
    train, cal, test = cd.read(shared / "holed-poisson").split(0.6, 0.2, 0.2)
    assert cd.calibrate(cd.fit(train, steps=100), cal).evaluate(test).relative_l2 < 1e-3


def test_a_small_round_hole_triples_the_stress_as_kirsch_found():
    hole = triangulation.Hole(np.array([0.5, 0.5]), np.array([0.04, 0.04]), 0.0)
    nodes, triangles = triangulation.triangulate([hole], 0.012, np.random.default_rng(0))
    stresses = plate.von_mises(nodes, triangles)
    assert stresses.max() == pytest.approx(3.02, rel=0.04)
    np.testing.assert_allclose(stresses[nodes[:, 0] == 0], 1, atol=0.03)


def test_a_straight_blade_without_cooling_has_a_parabola():
    box = blade.finite_elements().MeshTet.init_tensor(np.linspace(0, 1, 21), [0, 0.1], [0, 0.1])
    found = blade.temperature(box.p.T, box.t.T, np.full(box.p.shape[1], 2.0), 0.0)
    np.testing.assert_allclose(found, box.p[0] * (2 - box.p[0]), atol=3e-3)


@pytest.mark.parametrize(("name", "kind"), [("plate", TriMesh), ("blade", Poly3DCollection)])
def test_fields_are_drawn_on_the_cells_and_to_scale(name, kind):
    data = cd.problem(name).sample(4)
    calibrated = cd.calibrate(cd.wrap(lambda _, coords: [np.ones(len(m)) for m in coords]), data)
    figure = calibrated.predict(data.inputs, data.coords, 0.5).plot(data, function=1)
    panel, extents = figure.axes[0], np.ptp(data.coords[1].nodes, axis=0)
    assert isinstance(panel.collections[0], kind)
    if name == "plate":
        assert panel.get_aspect() == 1
    else:
        np.testing.assert_allclose(
            panel.get_box_aspect() / extents, panel.get_box_aspect()[0] / extents[0]
        )
    pyplot.close(figure)


def test_large_held_out_meshes_are_judged_at_a_sample_of_their_points(monkeypatch):
    monkeypatch.setattr("cdeeponet.training.point_sample._TO_JUDGE", 60)
    train, cal, test = shapes.data(160).split(60, 50, 50)
    fit = toolkit.fit_model("mesh", train, cd.Context(budget=toolkit.Budget(steps=20)))
    observed, whole = fit.held_out.observed, fit.operator.predict(fit.held_out.query)
    assert observed.any(axis=(1, 2)).all()
    assert observed.sum() < fit.held_out.domain.real.sum() / 2
    np.testing.assert_allclose(fit.prediction.center[observed], whole.center[observed], rtol=1e-4)
    metrics = cd.calibrate(cd.fit(train, steps=300), cal).evaluate(test)
    assert_covers(metrics)
    assert metrics.relative_l2 < 0.01
