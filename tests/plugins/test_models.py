import numpy as np
import pytest
from helpers import assert_covers

import cdeeponet as cd
from cdeeponet_plugins.models.multifidelity import MultiFidelity


@pytest.mark.parametrize("model", ["exdeeponet", "mlp"])
def test_level_models_learn_their_grid_and_refuse_others(pendulum, model):
    train, cal, test = pendulum
    calibrated = cd.calibrate(cd.fit(train, model, "point", steps=400), cal)
    assert calibrated.evaluate(test).relative_l2 < 0.1
    part = calibrated.predict(test.inputs, test.coords[::-3])
    np.testing.assert_allclose(part.center, calibrated.predict(test.inputs).center[:, ::-3])
    with pytest.raises(cd.DataError, match="cannot predict at others"):
        calibrated.predict(test.inputs, [0.123])
    scattered = np.random.default_rng(0).uniform(size=(200, 24, 1))
    with pytest.raises(cd.SettingsError, match="hardly any point recurs"):
        cd.fit(cd.OperatorData(train.inputs, scattered, train.outputs), model)


def runs(n, points, high, seed):
    x = np.linspace(0, 1, points)
    a, b = np.random.default_rng(seed).uniform(-2, 2, size=(2, n, 1))
    cheap = np.sin(2 * a * x + b**2)
    return a * x + b * x**2, x, 3 * cheap + x if high else cheap


def test_cheap_runs_on_another_grid_make_a_few_accurate_ones_go_further():
    low = cd.OperatorData(*runs(600, 15, False, 0))
    train = cd.OperatorData(*runs(20, 21, True, 1), low_fidelity=low)
    cal, test = cd.OperatorData(*runs(300, 21, True, 2)).split(0.5, 0.5)
    both, alone = (
        cd.calibrate(cd.fit(train, model, "point", steps=400), cal).evaluate(test).width
        for model in (MultiFidelity(low="deeponet", difference="deeponet"), "deeponet")
    )
    assert both < alone / 3


def test_cheap_runs_of_calibration_inputs_never_train():
    low = cd.OperatorData(*runs(100, 9, False, 0))
    data = cd.OperatorData(low.inputs[:60], low.coords, 2 * low.outputs[:60], low_fidelity=low)
    train, cal = data.split(30, 30)
    assert len(train.low_fidelity) == 70
    cd.calibrate(cd.fit(train, "multifidelity", steps=3), cal)
    train.low_fidelity = low
    with pytest.raises(cd.GuaranteeError):
        cd.calibrate(cd.fit(train, "multifidelity", steps=3), cal)


@pytest.mark.parametrize("sensors", [25, 97])
def test_cheap_runs_of_calibration_inputs_are_known_at_other_sensors(sensors):
    fine = cd.problem("pendulum", sensors=1153).sample(100)
    low, high = (
        (fine.inputs[:, ::step], fine.coords[::step], fine.outputs[:, ::step])
        for step in (1152 // (sensors - 1), 18)
    )
    data = cd.OperatorData(high[0][:60], high[1], high[2][:60], low_fidelity=cd.OperatorData(*low))
    train, _ = data.split(30, 30, shuffle=False)
    np.testing.assert_equal(train.low_fidelity.inputs, low[0][np.r_[:30, 60:100]])


def test_multifidelity_without_cheap_runs_says_so(pendulum):
    with pytest.raises(cd.DataError, match="needs low-fidelity runs"):
        cd.fit(pendulum[0], "multifidelity")


def test_a_difference_in_closed_form_corrects_the_cheap_model():
    low = cd.OperatorData(*runs(200, 15, False, 0))
    inputs, x, outputs = runs(160, 15, True, 1)
    data = cd.OperatorData(inputs, x, outputs + inputs**2, low_fidelity=low)
    train, cal, test = data.split(60, 50, 50)
    operator = cd.fit(train, MultiFidelity(low="kernel", difference="kernel"), steps=20)
    metrics = cd.calibrate(operator, cal).evaluate(test)
    assert metrics.relative_l2 < 0.02
    assert_covers(metrics)


def test_every_name_of_a_model_can_be_chosen():
    chosen = {
        "auto",
        "coordinate",
        "deeponet",
        "exdeeponet",
        "gp",
        "kernel",
        "local",
        "mesh",
        "mlp",
        "multifidelity",
        "reference",
        "spectral",
        "stepper",
        "unet",
    }
    assert set(cd.names(cd.OperatorModel)) == chosen
