import numpy as np
import pytest
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet_plugins.models.local import Local
from cdeeponet_plugins.models.symmetries import SymmetryAugmentation

SMALL = Local(width=8, depth=2, boundary="open")


def fields(*shape):
    return np.random.default_rng(0).normal(size=(120, *shape))


def error(data, steps=150):
    train, test = data.split(0.7, 0.3)
    center = cd.fit(train, SMALL, "point", steps=steps).predict(test.query).center
    return (center - test.values).std() / test.values.std()


@pytest.mark.parametrize("grid", [(24,), (7, 6), (5, 5, 5)])
def test_a_shift_of_white_noise_is_learned_in_each_dimension(grid):
    u = fields(*grid)
    shifted = np.concatenate([np.zeros_like(u[:, :1]), u[:, :-1]], axis=1)
    assert error(cd.OperatorData(u, None, shifted)) < 0.1


def test_space_to_time_and_space_with_channels_and_a_parameter():
    u, k, t = fields(2, 12), np.linspace(1, 2, 120), np.linspace(0, 1, 6)
    y = t[:, None] * u[:, None, 0] + u[:, None, 1] + k[:, None, None]
    assert error(cd.OperatorData({"u": u, "k": k}, (t, np.arange(12)), np.stack([y, -y], -1))) < 0.1


def test_one_point_for_each_function():
    u = np.random.default_rng(0).normal(size=(900, 12))
    assert error(cd.OperatorData(u, None, 2 * u).scatter(1, np.random.default_rng(0))) < 0.1


@pytest.mark.parametrize(("name", "periodic"), [("burgers", True), ("pendulum", False)])
def test_the_boundary_rule_follows_the_data_and_is_saved(name, periodic, tmp_path):
    train, cal = cd.problem(name, sensors=32).sample(100).split(0.6, 0.4)
    operator = cd.fit(train, "local", steps=3)
    assert operator.base.facts["periodic"].tolist() == [periodic]
    cd.calibrate(operator, cal).save(tmp_path / "m.zarr.zip")
    loaded = cd.load(tmp_path / "m.zarr.zip")
    assert_same_band(loaded.predict(cal.inputs), cd.calibrate(operator, cal).predict(cal.inputs))


def test_inputs_that_are_no_field_are_refused():
    with pytest.raises(cd.SettingsError, match="input on a grid"):
        cd.fit(cd.OperatorData(fields(3), None, fields(20)), "local")


@pytest.mark.parametrize(("weights", "adopted"), [((1, 1), True), ((1, 0), False)])
def test_a_reflection_is_adopted_only_where_the_operator_has_it(weights, adopted, monkeypatch):
    found, adopt = [], SymmetryAugmentation.adopt
    monkeypatch.setattr(
        SymmetryAugmentation, "adopt", lambda m, *a: (adopt(m, *a), found.append(m.adopted[0]))
    )
    u = fields(12)[:30]
    y = weights[0] * np.roll(u, 1, 1) + weights[1] * np.roll(u, -1, 1)
    y += 0.2 * np.random.default_rng(1).normal(size=y.shape)
    cd.fit(cd.OperatorData(u, None, y), Local(width=8, depth=2), "point", steps=250)
    assert bool(found[-1]) == adopted


@pytest.mark.parametrize(
    ("operator", "periodic"),
    [(lambda u: np.roll(u, 3, 1), True), (lambda u: (u**2).cumsum(1), False)],
)
def test_periodic_inputs_make_an_axis_periodic_only_if_the_outputs_are_too(operator, periodic):
    angles = 2 * np.pi * np.arange(32) / 32
    u = fields(2) @ [np.sin(angles), np.cos(angles)]
    train = cd.OperatorData(u, angles[::-1], operator(u))
    assert cd.fit(train, "local", "point", steps=1).facts["periodic"].tolist() == [periodic]
