import numpy as np
import pytest
import torch
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet_plugins.models import ridge
from cdeeponet_plugins.models.kernel import Kernel


@pytest.mark.parametrize(("rank", "error"), [(2000, 1e-5), (120, 1e-4)], ids=["exact", "low-rank"])
def test_a_smooth_operator_is_learned_almost_exactly_and_saved(pendulum, rank, error, tmp_path):
    train, cal, test = pendulum
    calibrated = cd.calibrate(cd.fit(train, Kernel(rank=rank), steps=30), cal)
    metrics = calibrated.evaluate(test)
    assert metrics.relative_l2 < error
    assert metrics.expected_range[0] < metrics.coverage < metrics.expected_range[1]
    calibrated.save(tmp_path / "m.zarr.zip")
    assert_same_band(
        cd.load(tmp_path / "m.zarr.zip").predict(test.inputs), calibrated.predict(test.inputs)
    )


def test_leave_one_out_errors_are_those_of_refitting():
    generator, shape = torch.Generator().manual_seed(0), torch.tensor([0.3, 1.0, 2.0]).double()
    x, y = torch.randn(2, 12, 4, generator=generator).double()
    solution, matrix = ridge.solve_exactly(x, y, y, shape), ridge.gram(x, x, shape)
    weights = torch.linalg.solve(matrix[1:, 1:] + solution.ridge * torch.eye(11), matrix[1:, 0])
    torch.testing.assert_close(solution.errors[0], y[0] - weights @ y[1:])
    torch.testing.assert_close(
        solution.variances[0], matrix[0, 0] + solution.ridge - weights @ matrix[1:, 0]
    )


def test_it_finds_the_one_input_that_matters():
    u = np.random.default_rng(0).normal(size=(400, 4)) * [1, 1, 1, 0.5]
    train, test = cd.OperatorData(u, None, np.sin(4 * u[:, 3:])).split(0.5, 0.5)
    assert (
        np.median(np.abs(cd.fit(train, "kernel", "point").predict(test.query).center - test.values))
        < 0.05
    )


def test_it_interpolates_on_a_grid_in_any_order_and_refuses_to_leave_it():
    a, x, t = (
        np.random.default_rng(0).normal(size=(60, 1, 1)),
        np.linspace(3, 0, 9),
        np.linspace(0, 1, 5),
    )
    operator = cd.fit(cd.OperatorData(a, (x, t), a * x[:, None] ** 3 * t), "kernel", "point")
    between = cd.Query(a[:2], cd.Domain.of([[[0.1, 0.3]], [[2.9, 0.99]]]))
    expected = a[:2].ravel() * [0.1**3 * 0.3, 2.9**3 * 0.99]
    np.testing.assert_allclose(operator.predict(between).center.ravel(), expected, atol=1e-5)
    with pytest.raises(cd.DataError, match="within the domain"):
        operator.predict(cd.Query(a, cd.Domain.of([[5.0, 0.5]])))


def test_scattered_points_and_channels_are_learned_and_ragged_data_is_refused():
    rng = np.random.default_rng(0)
    a, points = rng.normal(size=(60, 1, 1)), rng.random((7, 2))
    data = cd.OperatorData(a, points, a * points * [1e-3, 1e5])
    found = cd.fit(data[:40], "kernel", "quantile", steps=10).predict(data[40:].query)
    np.testing.assert_allclose(found.center, data[40:].values, rtol=1e-3)
    with pytest.raises(cd.SettingsError, match="one whole grid"):
        cd.fit(data.scatter(2, rng), "kernel")


def test_with_clusters_its_errors_are_judged_on_whole_clusters(pendulum):
    data = pendulum[0]
    data = cd.OperatorData(data.inputs, data.coords, data.outputs, clusters=np.arange(200) // 10)
    operator = cd.fit(data, "kernel", "point", steps=10)
    assert len(operator.facts["centres"]) == 160


@pytest.mark.parametrize("seed", range(3))
def test_leave_one_out_finds_no_skill_in_noise_with_more_sensors_than_functions(seed):
    u, y = np.random.default_rng(seed).normal(size=(2, 40, 200))
    fit = Kernel().fit(cd.OperatorData(u, None, y), cd.Context(seed))
    assert (fit.prediction.center - fit.held_out.values).std() > 0.9
