import numpy as np
import pytest
from helpers import echo, noisy, python

import cdeeponet as cd


def test_a_trained_model_covers_at_its_level(calibrated, pendulum):
    metrics = calibrated.evaluate(pendulum[2], alpha=0.1)
    assert 0.86 < metrics.coverage < 0.94
    assert metrics.function_coverage < metrics.coverage


def test_metrics_follow_their_formulas():
    cal = cd.OperatorData(np.arange(9), None, np.ones((9, 2)))
    zero = cd.wrap(lambda inputs, coords: np.zeros((len(inputs), 2)))
    outputs, mask = [[0.5, 3.0], [0.5, np.nan]], [[1, 1], [1, 0]]
    metrics = cd.calibrate(zero, cal).evaluate(
        cd.OperatorData([2, 3], None, outputs, mask=mask), 0.1
    )
    assert (metrics.coverage, metrics.function_coverage, metrics.relative_l2) == (0.75, 0.5, 1)
    assert (metrics.width, metrics.interval_score) == pytest.approx((2, 2 + 20 * 0.5))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_calibrating_on_a_training_function_is_refused(fitted, pendulum, dtype):
    train, cal, _ = pendulum
    inputs = np.vstack([cal.inputs[:30], train.inputs[-1:]]).astype(dtype)
    leaky = cd.OperatorData(inputs, cal.coords, cal.outputs[:31])
    with pytest.raises(cd.GuaranteeError, match=r"1 of the 31 .* index 30"):
        cd.calibrate(fitted, leaky)


def test_too_few_functions_give_an_infinite_band_and_the_number_needed():
    calibrated = cd.calibrate(cd.wrap(echo), noisy(18))
    with pytest.warns(cd.CdeeponetWarning, match="at least 19 .* there are 18"):
        metrics = calibrated.evaluate(noisy(5, seed=1))
    assert (metrics.coverage, metrics.width, metrics.as_dict()["width"]) == (1, np.inf, None)


def test_repeated_runs_count_once():
    repeated = noisy(10)[np.repeat(np.arange(10), 5)]
    with pytest.warns(cd.CdeeponetWarning, match="there are 10"):
        cd.calibrate(cd.wrap(echo), repeated).predict(repeated.inputs)


def test_each_channel_gets_a_width_in_its_own_units():
    rng = np.random.default_rng(0)
    data = cd.OperatorData(np.arange(99), np.arange(5), rng.normal(size=(99, 5, 2)) * [1e-3, 1e5])
    zero = cd.wrap(lambda inputs, coords: np.zeros((len(inputs), 5, 2)))
    width = cd.calibrate(zero, data).predict([50]).width[0, 0]
    assert width == pytest.approx([4e-3, 4e5], rel=0.15)


def test_a_wrapped_spread_is_used_by_default():
    calibrated = cd.calibrate(cd.wrap(lambda u, x: (u, 1 + np.abs(u))), noisy(50))
    width = calibrated.predict([[0, 1, 0, 1, 0, 1.0]]).width[0]
    assert width[1] == pytest.approx(2 * width[0])


def test_a_band_on_other_points_says_how_it_got_there(calibrated, pendulum):
    inputs = pendulum[2].inputs
    finer = calibrated.predict(inputs, np.linspace(0, 1, 47))
    assert "interpolating" in finer.promise
    assert "interpolating" not in calibrated.predict(inputs).promise
    np.testing.assert_allclose(finer.center[:, ::2], calibrated.predict(inputs).center, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda u, x: u[:, :3], {}, r"shape \(30, 3\)"),
        (lambda u, x: np.stack([u, u], -1), {}, "2 channels"),
        (lambda u, x: u * np.nan, {}, r"NaN at index \(0, 0\)"),
        (lambda u, x: (u, -1.0), {}, "negative"),
        (echo, {"score": "normalized"}, "needs a spread"),
        (echo, {"score": "resdual"}, "Did you mean 'residual'"),
        (echo, {"guarantee": "total"}, "Choose from: .*pointwise"),
    ],
)
def test_bad_requests_name_their_cause(model, options, message):
    with pytest.raises(cd.CdeeponetError, match=message):
        cd.calibrate(cd.wrap(model), noisy(30), **options)


def test_a_score_that_gives_nan_is_refused():
    class Broken(cd.ScoreFunction):
        def score(self, prediction, y):
            return np.where(y > 0, y, np.nan)

        def interval(self, prediction, q):
            return -q, q

    with pytest.raises(cd.PluginError, match="gave NaN"):
        cd.calibrate(cd.wrap(echo), noisy(30), Broken())


def test_help_and_calibrating_a_numpy_function_load_no_torch(tmp_path):
    code = """
import sys, cdeeponet as cd
from cdeeponet.cli.main import main
main(["--help"], standalone_mode=False)
data = cd.problem("pendulum").sample(60)
model = lambda inputs, coords: 0 * inputs
cd.calibrate(cd.wrap(model), data[:30]).save(sys.argv[1])
cd.load(sys.argv[1], model).evaluate(data[30:])
print("torch" in sys.modules)
"""
    assert python(code, tmp_path / "m.zarr.zip").endswith("False")
