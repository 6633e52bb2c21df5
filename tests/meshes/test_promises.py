"""Leave each of n + 1 meshes out in turn, and count with sizes that are worked out here."""

import math

import numpy as np
import pytest
import shapes
from shapes import rectangle, rough_model

import cdeeponet as cd

RUNS, ALPHA = 14, 0.3
LEVEL = math.ceil(RUNS * (1 - ALPHA)) / RUNS
"""Of a promise that each function keeps or breaks."""


def areas(mesh):
    """A third of each triangle, for each of its nodes."""
    triangles = np.asarray(mesh.cells)
    a, b, c = mesh.nodes[triangles.T]
    each = np.abs(np.linalg.det(np.stack([b - a, c - a], axis=1))) / 2
    return np.bincount(triangles.ravel(), np.repeat(each / 3, 3))


def left_out(seed, **options):
    """For each run: its mesh, its outputs, and its band from the others."""
    data = shapes.data(RUNS, seed, grading=4)
    for row in range(RUNS):
        one = data[row]
        calibrated = cd.calibrate(cd.wrap(rough_model), data[np.arange(RUNS) != row], **options)
        _, lower, upper = calibrated.predict(one.inputs, [one.coords[0]], ALPHA).of_run(0)
        yield one.coords[0], one.outputs[0, : len(one.coords[0])], lower, upper


def shares(seed, **options):
    """`(runs, 2)`: of the nodes that are inside, and of the area."""
    inside = [(mesh, (low <= y) & (y <= high)) for mesh, y, low, high in left_out(seed, **options)]
    return np.array([(own.mean(), np.average(own, weights=areas(mesh))) for mesh, own in inside])


@pytest.mark.parametrize("seed", range(4))
def test_each_average_meets_both_bounds_by_its_own_measure(seed):
    by_nodes, by_area = (shares(seed, guarantee=own).mean(axis=0) for own in ("pointwise", "area"))
    assert 1 - ALPHA <= by_nodes[0] <= 1 - ALPHA + 2 / RUNS
    assert 1 - ALPHA <= by_area[1] <= 1 - ALPHA + 2 / RUNS
    assert by_nodes[1] < 1 - ALPHA  # nodes crowd where this model is good


@pytest.mark.parametrize("seed", range(3))
def test_whole_fields_and_fractions_hold_for_exactly_their_rank(seed):
    assert (shares(seed, guarantee="simultaneous")[:, 0] == 1).mean() == LEVEL
    assert (shares(seed, guarantee=cd.FractionOfPoints(0.8))[:, 0] >= 0.8).mean() == LEVEL
    assert (shares(seed, guarantee=cd.FractionOfPoints(0.8, "area"))[:, 1] >= 0.8).mean() == LEVEL


@pytest.mark.parametrize(
    ("name", "functional"),
    [
        ("max", lambda mesh, y: y.max()),
        ("integral", lambda mesh, y: areas(mesh) @ y),
        ("mean", lambda mesh, y: np.average(y, weights=areas(mesh))),
    ],
)
def test_peaks_integrals_and_means_hold_for_exactly_their_rank(name, functional):
    found = left_out(0, functional=name)
    assert np.mean([low <= functional(mesh, y) <= high for mesh, y, low, high in found]) == LEVEL


def test_an_integral_over_times_and_one_mesh_uses_both():
    mesh, times = cd.Mesh(*rectangle(2, grading=3)), np.array([0.0, 1.0, 4.0])
    loads = np.arange(1.0, 30)
    outputs = loads[:, None, None] * times[:, None] * mesh.nodes[:, 0]
    operator = cd.wrap(lambda given: outputs[given.astype(int) - 1])
    calibrated = cd.calibrate(
        operator, cd.OperatorData(loads, (times, mesh), outputs), functional="integral"
    )
    np.testing.assert_allclose(calibrated.predict(loads).center, loads * 8 * 2)


@pytest.fixture(scope="module")
def cal():
    return shapes.data(60, 1, grading=4)


@pytest.mark.parametrize(
    ("guarantee", "words"),
    [
        ("pointwise", "counted by nodes and not by area"),
        ("area", "at least 95% of its area"),
        (cd.FractionOfPoints(0.9, "area"), "90% or more of its area"),
    ],
)
def test_a_band_says_which_share_it_is_about_and_both_are_measured(cal, guarantee, words, tmp_path):
    cd.calibrate(cd.wrap(rough_model), cal, guarantee=guarantee).save(tmp_path / "m.zip")
    test = shapes.data(20, 2, grading=4)
    band, metrics = cd.load(tmp_path / "m.zip", rough_model).assess(test)
    assert words in metrics.promise and "observed" not in metrics.promise
    inside = [own.compressed() for own in band.contains(test.outputs)]
    by_area = [
        np.average(own, weights=areas(m)) for own, m in zip(inside, test.coords, strict=True)
    ]
    assert metrics.coverage == pytest.approx(np.mean([own.mean() for own in inside]))
    assert metrics.coverage_by_measure == pytest.approx(np.mean(by_area))
    assert not metrics.unfamiliar


def test_a_band_does_not_depend_on_the_other_meshes_in_its_batch(cal):
    def two_channels(inputs, coords):
        center = [np.column_stack([own, 9 * own]) for own in rough_model(inputs, coords)]
        return center, [own**2 for own in center]

    data = cd.OperatorData(cal.inputs, cal.coords, np.stack([cal.outputs, 9 * cal.outputs], -1))
    calibrated = cd.calibrate(cd.wrap(two_channels), data, "residual", "simultaneous")
    row = int(np.argmin([len(mesh) for mesh in cal.coords]))
    alone = calibrated.predict(cal[row].inputs, [cal.coords[row]])
    np.testing.assert_allclose(
        alone.of_run(0), calibrated.predict(cal.inputs, cal.coords).of_run(row)
    )


@pytest.mark.parametrize("options", [{"guarantee": "simultaneous"}, {"functional": "max"}])
def test_a_whole_field_on_a_far_finer_mesh_is_refused_and_an_average_is_flagged(cal, options):
    load, fine = {"load": [1.5]}, cd.Mesh(*rectangle(1.5, 30))
    with pytest.raises(cd.GuaranteeError, match="meshed as the calibration shapes were"):
        cd.calibrate(cd.wrap(rough_model), cal, **options).predict(load, fine)
    with pytest.warns(cd.CdeeponetWarning) as warnings:
        assert cd.calibrate(cd.wrap(rough_model), cal).predict(load, fine).unfamiliar
    assert "number of nodes" in str(warnings[-1].message)


def test_one_unfamiliar_shape_among_familiar_ones_is_named(cal):
    test = shapes.data(20, 3, grading=4)
    meshes = list(test.coords)
    meshes[7] = cd.Mesh(*rectangle(4, 7, grading=4))
    with pytest.warns(cd.CdeeponetWarning, match=r"1 run \(7;.*area"):
        band = cd.calibrate(cd.wrap(rough_model), cal).predict(test.inputs, meshes)
    assert band.unfamiliar and band.p_values[7] == band.p_values.min()


def test_a_shape_that_trained_cannot_calibrate_in_another_order_of_its_nodes():
    train = shapes.data(12)
    operator, mesh = cd.fit(train, "mesh", "point", steps=2), train.coords[0]
    order = np.arange(len(mesh))[::-1]
    turned = cd.Mesh(mesh.nodes[order], order[np.asarray(mesh.cells)])
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(operator, cd.OperatorData(train[0].inputs, [turned], [np.ones(len(mesh))]))


def test_a_wrapped_models_training_parameters_cannot_calibrate(cal):
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(cd.wrap(rough_model, trained_on=cal[:5].inputs), cal)
    calibrated = cd.calibrate(cd.wrap(rough_model, trained_on=cal[:5].inputs), cal[5:])
    with pytest.warns(cd.CdeeponetWarning, match="5 of the test functions were used in training"):
        calibrated.evaluate(cal[:5])


def test_a_model_of_one_mesh_refuses_another():
    nodes, cells = rectangle()
    loads = np.linspace(1, 2, 30)
    data = cd.OperatorData(loads, nodes, np.outer(loads, nodes[:, 0]), cells=cells)
    calibrated = cd.calibrate(
        cd.wrap(lambda load: np.outer(load, nodes[:, 0])), data, guarantee="area"
    )
    assert calibrated.predict(loads, nodes).domain.mesh is not None
    with pytest.raises(cd.DataError, match="has its nodes elsewhere"):
        calibrated.predict(loads, cd.Mesh(0.9 * nodes, cells))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"guarantee": "volume"}, "share of the area"),
        ({"guarantee": "area", "functional": "max"}, "one number"),
        ({"guarantee": "per-location"}, "grid that all functions share"),
    ],
)
def test_promises_that_these_meshes_cannot_keep_are_refused(cal, options, cause):
    with pytest.raises(cd.GuaranteeError, match=cause):
        cd.calibrate(cd.wrap(rough_model), cal, **options)
