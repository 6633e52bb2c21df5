import numpy as np
import pytest
import torch

import cdeeponet as cd


def test_the_pendulum_satisfies_its_own_residual():
    pendulum = cd.problem("pendulum")
    data, physics = pendulum.sample(5), pendulum.physics(np.random.default_rng(0))
    residual = physics.residual(*map(torch.tensor, (data.inputs, data.coords, data.outputs)))
    assert residual.abs().max() < 1e-9


def test_an_equation_narrows_the_band_of_a_few_labelled_functions():
    pendulum = cd.problem("pendulum", sensors=24, amplitude=5)
    train, cal, test = pendulum.sample(220).split(20, 100, 100)
    informed, plain = (
        cd.calibrate(cd.fit(train, "deeponet", "point", steps=400, physics=physics), cal)
        for physics in (pendulum, None)
    )
    assert informed.evaluate(test).width < plain.evaluate(test).width / 3


def test_unlabelled_inputs_count_as_trained_on(pendulum):
    train, cal, _ = pendulum
    physics = cd.Physics(lambda u, t, s: s[:, 0], cal.inputs, cal.coords)
    with pytest.raises(cd.GuaranteeError):
        cd.calibrate(cd.fit(train, physics=physics, steps=3), cal)


def test_an_equation_that_cannot_act_is_refused(pendulum, fitted):
    train, cal, _ = pendulum
    with pytest.raises(cd.SettingsError, match="computed from the outputs"):
        cd.fit(train, physics=cd.Physics(lambda u, t, s: u, train.inputs, train.coords))
    with pytest.raises(cd.SettingsError, match="supplies no equation"):
        cd.fit(train, physics=cd.problem("jump"))
    with pytest.raises(cd.SettingsError, match="not trained by gradient"):
        cd.fit(cal, fitted, physics=cd.problem("pendulum"))
