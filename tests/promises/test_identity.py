"""The model, the score and the data that were calibrated are the ones that give the band."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import echo, noisy

import cdeeponet as cd

DATA = noisy(100)
ACCURATE = cd.OperatorData(DATA.inputs, None, DATA.inputs + (DATA.outputs - DATA.inputs) / 100)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.zarr.zip"


@pytest.mark.parametrize(
    "other",
    [
        lambda u: (u + 0.01, 0.001),
        lambda u: (u, 0.001**2),
        lambda u: u,
        lambda u: (u + (u[:, :1] > 1), 0.001),
        lambda u: (u[:, :3], 0.001),
    ],
    ids=["slightly moved", "a variance", "no spread", "moved for some inputs", "another shape"],
)
def test_a_model_is_judged_against_the_width_of_its_band(other, path):
    cd.calibrate(cd.wrap(lambda u: (u, 0.001)), ACCURATE).save(path)
    cd.load(path, lambda u: (u.astype("f4"), 0.001)).save(path)
    with pytest.raises(cd.GuaranteeError, match="not the model that was calibrated"):
        cd.load(path, other)


def test_a_model_that_answers_at_random_reopens_but_another_does_not(path):
    rng = np.random.default_rng(0)

    def model(bias, scatter):
        return lambda u: u + rng.normal(bias, scatter, u.shape)

    cd.calibrate(cd.wrap(model(0, 0.05)), DATA).save(path)
    for _ in range(10):
        cd.load(path, model(0, 0.05))
    for other in (model(0.1, 0.05), model(0, 0.12)):
        with pytest.raises(cd.GuaranteeError, match="not the model"):
            cd.load(path, other)


def test_a_model_that_has_changed_since_calibration_gives_no_band_and_is_not_saved(path):
    calibrated = cd.calibrate(cd.wrap(module := torch.nn.Linear(6, 6)), DATA)
    calibrated.predict(DATA.inputs)
    module.bias.data += 1
    with pytest.raises(cd.GuaranteeError, match="changed since"):
        calibrated.predict(DATA.inputs)
    with pytest.raises(cd.GuaranteeError, match="changed since"):
        calibrated.save(path)


def test_a_model_that_looks_at_its_batch_gives_no_band():
    calibrated = cd.calibrate(cd.wrap(lambda u: u - u.mean(axis=0)), DATA)
    with pytest.raises(cd.GuaranteeError, match="others in the batch"):
        calibrated.predict(DATA.inputs[:2])


def test_another_functional_and_folds_in_another_order_are_refused(path):
    cd.calibrate(cd.Given(), DATA, functional=lambda y: y[:, 0]).save(path)
    with pytest.raises(cd.GuaranteeError, match="functional"):
        cd.load(path, functional=lambda y: y[:, 1])
    models = [lambda u: u + 0.05, lambda u: u - 0.05]
    folds = iter(models)
    cd.cross_calibrate(DATA, lambda _: cd.wrap(next(folds)), folds=2).save(path)
    cd.load(path, models)
    with pytest.raises(cd.GuaranteeError, match="not the model"):
        cd.load(path, models[::-1])


def test_a_file_of_format_2_is_judged_against_its_band_too_and_stays_so(path):
    released = Path(__file__).parents[1] / "storage/format-2/wrapped-max.zarr.zip"
    cd.load(released, echo).save(path)
    for file in (released, path):
        with pytest.raises(cd.GuaranteeError, match="not the model"):
            cd.load(file, lambda u: u + 0.06)


def test_coordinates_are_not_passed_as_a_setting():
    from sklearn.gaussian_process import GaussianProcessRegressor

    def scaled(u, scale=1.0):
        return scale * u

    def named(u, scale=1.0, coords=None):
        return scale * u + 0 * coords

    data = cd.OperatorData(DATA.inputs, np.arange(6.0), DATA.outputs)
    process = GaussianProcessRegressor(optimizer=None).fit(DATA.inputs, DATA.inputs)
    for model in (scaled, named, process.predict, np.positive):
        band = cd.calibrate(cd.wrap(model), data).predict(data.inputs)
        np.testing.assert_allclose(band.center, data.inputs, atol=1e-6)


def test_a_model_that_normalises_in_place_leaves_the_data_as_it_was():
    def model(inputs, coords):
        inputs["u"] /= 2
        coords -= 1
        return 2 * inputs["u"]

    data = cd.OperatorData({"u": DATA.inputs.copy()}, np.arange(6.0), DATA.outputs)
    cd.calibrate(cd.wrap(model), data).predict(data.inputs)
    np.testing.assert_equal((data.inputs["u"], data.coords), (DATA.inputs, np.arange(6.0)))


class Faulty(cd.ScoreFunction):
    fault: str

    def score(self, prediction, y):
        error = np.abs(y - prediction.center)
        return {"squared": error**2, "pooled": error / prediction.center.std()}.get(
            self.fault, error
        )

    def interval(self, prediction, q):
        reach = {"wide": 2 * q, "pooled": q * prediction.center.std()}.get(self.fault, q)
        return prediction.center - reach, prediction.center + reach * (self.fault != "one-sided")


@pytest.mark.parametrize("fault", ["squared", "one-sided", "wide", "pooled"])
def test_a_score_that_its_interval_does_not_invert_is_refused(fault):
    cd.calibrate(cd.wrap(echo), DATA, Faulty(fault="none"))
    with pytest.raises(cd.PluginError, match=r"not the inverse|value by value"):
        cd.calibrate(cd.wrap(echo), DATA, Faulty(fault=fault))


def test_a_blend_has_seen_what_its_parts_have(fitted, pendulum, path):
    train, cal, _ = pendulum
    inner = cd.Blend([cd.wrap(echo), fitted], [0, 1])
    blend = cd.Blend([inner], np.ones((1, 1)))
    cd.calibrate(blend, cal).save(path)
    reopened = cd.load(path, echo).operator
    for operator in (blend, reopened, reopened.parts[0]):
        with pytest.raises(cd.GuaranteeError, match="used in training"):
            cd.calibrate(operator, train)


def parts_file(path, **sizes):
    arrays = {}
    for part, n in sizes.items():
        data = noisy(n, seed=n)
        arrays |= {f"p_{part}": data.inputs, f"u_{part}": data.outputs}
    np.savez(path, **arrays)
    return path


def test_wrap_does_not_calibrate_on_what_the_model_may_have_been_tuned_on(cli, tmp_path):
    def wrap(*more, **sizes):
        file = parts_file(tmp_path / "parts.npz", **sizes)
        return cli("wrap", file, "--predictions", "p", *more, "--out", tmp_path).output

    assert "--part validation" in wrap(train=300, val=100)
    assert "Calibration functions: 80" in wrap("--part", "val", train=300, val=100)
    assert "Calibration functions: 40" in wrap(train=300, val=100, test=50)
    assert "Calibration functions: 70" in wrap(cal=70, val=100, test=50)


def test_a_lone_validation_part_still_serves_a_model_that_is_trained_here(cli, tmp_path):
    file = parts_file(tmp_path / "parts.npz", train=60, val=30, test=20)
    result = cli("run", file, "--inputs", "p", "--steps", 2, "--out", tmp_path)
    assert "Calibration functions: 30" in result.stdout
    assert len(cd.read(file, inputs="p", part="calibration")) == 30
