"""Kinds of trouble that users of similar tools have reported. The docs' examples and MATLAB 7.3
files have tests of their own."""

import tracemalloc

import numpy as np
import pytest
import torch
from helpers import assert_same_band, echo, noisy, python

import cdeeponet as cd
from cdeeponet.training.learner import Learner


def smooth(n, points=10):
    x = np.linspace(0, 1, points)
    a, b = np.random.default_rng(0).normal(size=(2, n, 1))
    return a * x + b * x**2, x, np.sin(a * x) + b * x


def assess(data, model="kernel", **options):
    train, cal, test = data.split(0.4, 0.3, 0.3)
    return cd.calibrate(cd.fit(train, model, steps=30), cal, **options).assess(test, alpha=0.1)


def test_as_many_functions_as_points():
    u, x, y = smooth(101, 100)
    square, other = (
        cd.calibrate(cd.Given(), cd.OperatorData(u[:n], x, y[:n])[:100]).predict(u[:100])
        for n in (100, 101)
    )
    assert_same_band(square, other)
    assert cd.fit(cd.OperatorData(u[:100], x, y[:100]), steps=3).normaliser.channels == 1


def test_several_inputs_and_channels_of_very_different_sizes():
    u, x, y = smooth(300)
    k = np.random.default_rng(1).uniform(1, 2, 300)
    outputs = np.stack([1e-3 * y, 1e5 * k[:, None] * u[:, ::-1]], axis=-1)
    band, metrics = assess(cd.OperatorData({"u": u, "v": u**2, "k": k}, x, outputs))
    assert min(metrics.coverage_by_channel) > 0.8
    assert (band.width.mean(axis=(0, 1)) < [1e-4, 1e4]).all()


def test_single_precision_outputs_far_from_zero():
    u, x, y = smooth(300)
    far = (1e4 + 0.1 * y).astype("f4")
    widths = [assess(cd.OperatorData(u, x, v), "deeponet")[1].width for v in (far, 0.1 * y)]
    assert widths[0] < 1.5 * widths[1]


def test_outputs_times_1000_give_bands_times_1000():
    u, x, y = smooth(200)
    one, thousand = (assess(cd.OperatorData(u, x, k * y), "deeponet")[0] for k in (1, 1000))
    np.testing.assert_allclose(thousand.upper, 1000 * one.upper, atol=1.0)


def test_an_ensemble_opens_in_a_new_process(tmp_path):
    train, cal = noisy(80).split(0.5, 0.5)
    calibrated = cd.calibrate(cd.fit(train, "deeponet", "ensemble", steps=3), cal)
    calibrated.save(tmp_path / "m.zarr.zip")
    code = "import sys, cdeeponet as cd; m = cd.load(sys.argv[1])\n"
    code += "print(m.predict([[0.5] * 6]).upper.tolist())"
    assert python(code, tmp_path / "m.zarr.zip") == str(
        calibrated.predict([[0.5] * 6]).upper.tolist()
    )


def test_the_batch_size_is_obeyed(monkeypatch):
    sizes, step = set(), Learner.step
    monkeypatch.setattr(Learner, "step", lambda s, b, *a: (sizes.add(len(b)), step(s, b, *a))[1])
    cd.fit(noisy(200), steps=20, batch_size=7)
    assert sizes == {7}


def test_another_grid_works_or_says_why_not(fitted, pendulum):
    _, cal, test = pendulum
    finer = np.linspace(0, 1, 50)
    assert np.isfinite(cd.calibrate(fitted, cal).predict(test.inputs, finer).width).all()
    with pytest.raises(cd.GuaranteeError, match="only on the grid"):
        cd.calibrate(fitted, cal, guarantee="simultaneous").predict(test.inputs, finer)


def test_importing_and_fitting_leave_torch_as_it_was():
    code = """
import torch
def state():
    return (torch.get_default_device(), torch.get_default_dtype(), torch.get_num_threads(),
            torch.get_rng_state().tolist())
before = state()
import cdeeponet as cd
cd.fit(cd.problem("burgers", sensors=16).sample(30), steps=2)
print(state() == before)"""
    assert python(code) == "True"


def test_a_band_for_the_whole_output():
    calibrated = cd.calibrate(cd.wrap(echo), noisy(2000), guarantee="simultaneous")
    assert calibrated.evaluate(noisy(2000, seed=1)).function_coverage == pytest.approx(
        0.95, abs=0.02
    )


def test_a_function_or_bare_predictions_need_no_torch():
    code = """
import sys, numpy as np, cdeeponet as cd
u = np.random.default_rng(0).normal(size=(50, 3))
for operator in cd.Given(), cd.wrap(lambda inputs: inputs):
    print(cd.calibrate(operator, cd.OperatorData(u, None, u + 1)).predict(u).width.max().round(9))
print("torch" in sys.modules)"""
    assert python(code).split() == ["2.0", "2.0", "False"]


def test_too_few_functions_give_an_infinite_band_and_the_number_needed():
    with pytest.warns(cd.CdeeponetWarning, match="at least 19"):
        band = cd.calibrate(cd.wrap(echo), noisy(18)).predict(noisy(2).inputs)
    assert np.isinf(band.width).all()


def test_quantiles_that_cross():
    data = noisy(100)
    crossing = cd.wrap(lambda u: (u + 5 * u[:, :1], u - 5 * u[:, :1]), quantiles=True)
    band = cd.calibrate(crossing, data).predict(data.inputs, alpha=0.5)
    assert (band.lower <= band.upper).all()


def test_cross_validation_repeats_and_its_memory_is_bounded():
    def fit(train):
        return cd.wrap(lambda u: u + train.outputs.mean())

    first, again = (cd.cross_calibrate(noisy(400), fit, seed=3) for _ in range(2))
    test = noisy(10_000, seed=1).inputs
    tracemalloc.start()
    band = first.predict(test)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * test.nbytes  # which is one end for each calibration function
    np.testing.assert_equal(band.upper[:50], again.predict(test[:50]).upper)


def test_more_than_2_to_the_24_scores():
    n, points = 1100, 2**14
    errors = np.random.default_rng(0).random((n, points), dtype="f4")
    zero = cd.wrap(lambda u: np.zeros((len(u), points), "f4"))
    band = cd.calibrate(zero, cd.OperatorData(np.arange(n), None, errors)).predict([n // 2])
    place = -(-(n + 1) * 19 * points // 20) - 1
    assert band.upper[0, 0] == pytest.approx(np.partition(errors.ravel(), place)[place], rel=1e-12)


def test_unlike_inputs_are_flagged_and_weights_restore_coverage():
    def draw(n, mean, seed):
        u, noise = np.random.default_rng(seed).normal(size=(2, n, 1))
        return u + mean, None, u + mean + noise * np.exp(u + mean)

    def weighted(u, *rest):
        return cd.OperatorData(u, *rest, weights=np.exp(u - 0.5))

    cal, test = draw(4000, 0, 0), draw(2000, 1, 1)
    with pytest.warns(cd.CdeeponetWarning, match="unlike"):
        plain = cd.calibrate(cd.Given(), cd.OperatorData(*cal)).evaluate(cd.OperatorData(*test))
    assert plain.coverage < 0.85
    assert cd.calibrate(cd.Given(), weighted(*cal)).evaluate(weighted(*test)).coverage > 0.93


@pytest.mark.parametrize("ragged", [False, True])
def test_unaligned_rows_are_regrouped_before_any_split(tmp_path, ragged):
    u, x, y = smooth(20, 4)
    owner, point = np.divmod(np.random.default_rng(0).permutation(80)[: 70 if ragged else 80], 4)
    rows = {"X_train0": u[owner], "X_train1": x[point, None], "y_train": y[owner, point, None]}
    np.savez(tmp_path / "train.npz", **rows)
    data = cd.read(tmp_path / "train.npz")
    assert (len(data), data.observed.sum(), data.domain.shared) == (20, len(owner), not ragged)
    first, seen = owner[0], data.observed[0, :, 0]
    np.testing.assert_equal(data.outputs[0][seen], y[first, np.sort(point[owner == first])])


def test_the_aligned_files_of_deepxde_open(shared):
    data = cd.read(shared / "antiderivative/antiderivative_aligned_test.npz")
    assert (data.inputs.shape, data.coords.shape) == ((1000, 100), (100,))


def test_channels_before_the_grid(tmp_path):
    x, y = torch.rand(9, 1, 6, 6), torch.rand(9, 2, 6, 6)
    torch.save({"x": x, "y": y}, tmp_path / "a.pt")
    with pytest.raises(cd.DataError, match="Axis 1"):
        cd.read(tmp_path / "a.pt")
    data = cd.read(tmp_path / "a.pt", channel_axis=1)
    assert (data.domain.shape, data.channel_axis) == ((6, 6), (2,))
    np.testing.assert_equal(data.outputs, y.movedim(1, -1).numpy())
