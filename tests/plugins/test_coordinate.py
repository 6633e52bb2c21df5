import numpy as np
import pytest
import torch
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet_plugins.models.coordinate import Coordinate
from cdeeponet_plugins.models.coordinate_network import Architecture, jacobian
from cdeeponet_plugins.models.coordinate_operator import _median

SMALL = Coordinate(members=3, width=8, steps=50)


def fronts(n, seed=0, own_points=False):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.2, 0.8, (n, 2))
    t = rng.random((n, 60, 1)) if own_points else np.linspace(0, 1, 60)
    y = (1 + x[:, 1:]) * np.tanh(60 * (t.squeeze() - x[:, :1]))
    return cd.OperatorData(x, t, y)


def test_a_front_that_moves_goes_to_it_and_gets_a_far_narrower_band():
    data, test = fronts(50), fronts(200, seed=1)
    chosen, linear = (cd.fit_and_calibrate(data, name, steps=50) for name in ("auto", "gp"))
    assert chosen.operator.origin.notes["Chosen"].startswith("coordinate")
    assert chosen.evaluate(test).interval_score < linear.evaluate(test).interval_score / 3


@pytest.mark.parametrize("kind", ["own points", "masked"])
def test_it_learns_from_scattered_and_from_masked_values(kind):
    data = fronts(60, own_points=kind == "own points")
    if kind == "masked":
        mask = np.random.default_rng(0).random(data.shape) < 0.5
        data = cd.OperatorData(
            data.inputs, data.coords, np.where(mask, data.outputs, np.nan), mask=mask
        )
    test = fronts(50, seed=1)
    assert np.abs(cd.fit(data, SMALL).predict(test.query).center - test.values).mean() < 0.02


def test_its_held_out_errors_come_before_those_functions_train():
    data, model = fronts(30), Coordinate(members=2, width=4, steps=10)
    context = cd.Context(progress=False)
    rows, y = context.hold_out(data, 0.1)[1], data.outputs.copy()
    y[rows] = y[rows[::-1]]  # the same values, so that the scales stay
    first, second = (model.fit(own, context) for own in (data, data.with_values(y)))
    np.testing.assert_allclose(first.prediction.center, second.prediction.center, atol=1e-3)
    assert (first.operator.facts["weights"] - second.operator.facts["weights"]).abs().max() > 0.01


def test_it_saves_and_stays_finite_far_away(tmp_path):
    calibrated = cd.fit_and_calibrate(fronts(40), SMALL, steps=4)
    calibrated.save(tmp_path / "m.zip")
    far = np.array([[0.5, 0.5], [-1e9, 1e30], [0, 0]])
    with pytest.warns(cd.CdeeponetWarning):
        band = calibrated.predict(far)
        assert_same_band(cd.load(tmp_path / "m.zip").predict(far), band)
    assert np.isfinite(band.width).all()


def test_the_jacobian_is_that_of_each_value():
    generator, network = torch.Generator().manual_seed(0), Architecture(3, 2, 1, 4)
    weights = torch.randn(1, network.size, generator=generator).requires_grad_()
    z, coords, tape = *(torch.rand(1, 5, 1, size, generator=generator) for size in (3, 2)), []
    found = jacobian(network(weights, z, coords, tape).flatten(1), tape)
    expected = torch.autograd.functional.jacobian(
        lambda w: network(w, z, coords).flatten(), weights
    )
    np.testing.assert_allclose(found[0], expected[:, 0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("members", range(1, 8))
def test_the_median_is_numpys(members):
    values = np.random.default_rng(0).random((members, 50))
    np.testing.assert_allclose(_median(torch.from_numpy(values)), np.median(values, axis=0))
