import numpy as np
import pytest
from helpers import assert_same_band, noisy

import cdeeponet as cd
from cdeeponet.conformal import fold_ends


def offset_model(train):
    offset = 5 * (train.outputs - train.inputs).mean()
    return cd.wrap(lambda u, _: u + offset, trained_on=train.inputs)


@pytest.mark.parametrize("guarantee", ["pointwise", "per-location", "simultaneous"])
def test_the_band_is_the_cv_plus_formula(guarantee):
    data, u, centers, errors = noisy(40, points=4), noisy(3, 4, seed=1).inputs, [], []

    def fit(train):
        operator, held = offset_model(train), data[~np.isin(data.inputs[:, 0], train.inputs[:, 0])]
        errors.extend(np.abs(held.outputs - operator.model(held.inputs, None)))
        centers.extend([operator.model(u, None)] * len(held))
        return operator

    band = cd.cross_calibrate(data, fit, 5, guarantee=guarantee).predict(u, alpha=0.2)
    centers, errors, k = np.array(centers), np.array(errors)[:, None], 33
    if guarantee == "pointwise":
        centers, errors, k = np.repeat(centers, 4, axis=0), errors.reshape(-1, 1, 1), 4 * k
    elif guarantee == "simultaneous":
        errors = errors.max(axis=2, keepdims=True)
    np.testing.assert_allclose(band.upper, np.sort(centers + errors, axis=0)[k - 1])
    np.testing.assert_allclose(band.lower, np.sort(centers - errors, axis=0)[-k])
    assert "at least 45.4%" in band.promise


def test_ragged_functions_are_covered():
    data, test = noisy(63), noisy(500, seed=1)
    mask = np.arange(6) <= np.arange(63)[:, None] % 6
    calibrated = cd.cross_calibrate(
        cd.OperatorData(data.inputs, None, data.outputs, mask=mask), offset_model, 5
    )
    assert 0.87 < calibrated.evaluate(test, 0.1).coverage < 0.97


def test_trained_folds_repeat_and_survive_saving(pendulum, tmp_path):
    train, _, test = pendulum
    first, again = (
        cd.cross_calibrate(train[:40], lambda d: cd.fit(d, "deeponet", steps=5), 2)
        for _ in range(2)
    )
    again.save(tmp_path / "m.zarr.zip")
    assert_same_band(
        first.predict(test.inputs), cd.load(tmp_path / "m.zarr.zip").predict(test.inputs)
    )


def test_requests_without_a_theorem_are_refused():
    with pytest.raises(cd.GuaranteeError, match="fraction"):
        cd.cross_calibrate(noisy(40), None, guarantee=cd.FractionOfPoints(0.9))
    calibrated = cd.cross_calibrate(noisy(10), offset_model, 5)
    with pytest.raises(cd.GuaranteeError, match="delta"):
        calibrated.predict(np.zeros((1, 6)), delta=0.1)
    with pytest.warns(cd.CdeeponetWarning, match="at least 19"):
        assert np.isinf(calibrated.predict(np.zeros((1, 6))).width).all()


@pytest.mark.parametrize("guarantee", ["pointwise", "per-location", "simultaneous"])
@pytest.mark.parametrize("alpha", [0.05, 0.3, 0.9])
def test_the_quick_ends_are_those_of_computing_every_end(guarantee, alpha, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(70, 5, 2))
    data = cd.OperatorData(x, np.arange(5), x + rng.standard_t(2, x.shape).round(1))

    def fit(functions):
        slope = 1 + 5 * functions.outputs.mean()
        return cd.wrap(lambda inputs: (slope * inputs, 1 + np.abs(inputs + slope)))

    folds = cd.cross_calibrate(data[:60], fit, folds=6, guarantee=guarantee)
    along_lines, used = fold_ends._along_lines, []
    monkeypatch.setattr(
        fold_ends, "_along_lines", lambda *a: used.append(along_lines(*a)) or used[-1]
    )
    quick = folds.predict(x[60:], alpha=alpha)
    assert all(used)
    monkeypatch.setattr(fold_ends, "_along_lines", lambda *a: None)
    every = folds.predict(x[60:], alpha=alpha)
    np.testing.assert_allclose([quick.lower, quick.upper], [every.lower, every.upper], atol=1e-8)


def test_the_band_is_padded_for_the_rounding_of_its_folds(monkeypatch):
    data = noisy(40)
    calibrated = cd.cross_calibrate(data, offset_model, 4)
    plain = calibrated.predict(data.inputs)
    monkeypatch.setattr(type(calibrated.operator.parts[0]), "rounding", np.array([0.01]))
    np.testing.assert_allclose(calibrated.predict(data.inputs).width, plain.width + 0.02, rtol=1e-3)
