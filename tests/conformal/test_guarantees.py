import numpy as np
import pytest
from helpers import assert_same_band, echo, noisy
from scipy.stats import betabinom

import cdeeponet as cd
from cdeeponet.conformal.rank import rank

MODEL = cd.wrap(echo)


def with_labels(data, **labels):
    return cd.OperatorData(data.inputs, data.coords, data.outputs, **labels)


@pytest.mark.parametrize(
    ("n", "alpha", "delta", "k"),
    [(29, 0.1, 0.05, 29), (100, 0.1, 0.1, 95), (500, 0.05, 0.05, 484), (3, 0.5, 0.5, 2)],
)
def test_delta_takes_the_binomial_rank(n, alpha, delta, k):
    data = cd.OperatorData(np.arange(n), None, np.arange(n) + 1.0)
    band = cd.calibrate(cd.wrap(lambda u, _: 0.0 * u), data).predict([1], alpha=alpha, delta=delta)
    assert band.upper[0] == pytest.approx(k)
    assert "confidence" in band.promise


def test_delta_is_divided_by_e_where_coverage_is_an_average():
    data = cd.OperatorData(
        np.arange(100), None, np.repeat(np.arange(100)[:, None] + 1.0, 2, axis=1)
    )
    zero = cd.wrap(lambda u, _: np.zeros((len(u), 2)))
    band = cd.calibrate(zero, data).predict([1], alpha=0.1, delta=0.1)
    assert band.upper[0, 0] == pytest.approx(rank(100, 0.1, 0.1 / np.e)) == 96


@pytest.mark.parametrize("guarantee", ["pointwise", "simultaneous"])
@pytest.mark.parametrize("delta", [None, 0.05])
@pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")
def test_the_planned_size_is_the_least_with_a_finite_band(guarantee, delta):
    n = cd.plan(0.1, delta, guarantee)
    widths = [
        cd.calibrate(MODEL, noisy(size), None, guarantee)
        .predict(np.zeros((1, 6)), None, 0.1, delta)
        .width.max()
        for size in (n, n - 1)
    ]
    assert np.isfinite(widths).tolist() == [True, False]


@pytest.mark.parametrize(
    "options",
    [
        {"guarantee": "per-location"},
        {"guarantee": "simultaneous"},
        {"guarantee": cd.FractionOfPoints(0.5)},
        {"functional": "max"},
    ],
)
def test_only_the_pointwise_band_leaves_its_grid(fitted, pendulum, options):
    _, cal, test = pendulum
    with pytest.raises(cd.GuaranteeError, match="only on the grid"):
        cd.calibrate(fitted, cal, **options).predict(test.inputs, np.linspace(0, 1, 47))
    with pytest.raises(cd.GuaranteeError, match=r"share|up to 3"):
        sparse = cal.scatter(3, np.random.default_rng(0))
        cd.calibrate(fitted, sparse, **options).predict(test.inputs, test.coords)


def test_a_simultaneous_band_keeps_each_channel_in_its_own_units():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 6, 2)) * [1e-3, 1e5]
    data = cd.OperatorData(
        inputs, np.arange(6), inputs + rng.normal(size=inputs.shape) * [1e-5, 1e3]
    )
    band, metrics = cd.calibrate(MODEL, data[:200], guarantee="simultaneous").assess(
        data[200:], 0.1
    )
    assert band.width.mean(axis=(0, 1)) == pytest.approx([7e-5, 7e3], rel=0.5)
    assert 0.83 < metrics.function_coverage == metrics.promised_coverage < 0.97


def test_each_group_gets_its_own_width_and_an_unseen_one_an_infinite_band():
    data = noisy(400)
    rough = np.arange(400) % 2
    outputs = data.inputs + (data.outputs - data.inputs) * (1 + 9 * rough[:, None])
    calibrated = cd.calibrate(MODEL, cd.OperatorData(data.inputs, None, outputs, groups=rough))
    with pytest.warns(cd.CdeeponetWarning, match="infinite in group '7'"):
        width = calibrated.predict(data.inputs[:3], groups=[0.0, 1.0, 7.0]).width[:, 0]
    assert width == pytest.approx([0.4, 4, np.inf], rel=0.1)
    with pytest.raises(cd.GuaranteeError, match="pass groups="):
        calibrated.predict(data.inputs)


def test_clusters_stay_on_one_side_and_one_that_trained_cannot_calibrate():
    data = with_labels(noisy(120), clusters=np.arange(120) % 30)
    train, cal = data.split(0.5, 0.5)
    assert not set(train.clusters) & set(cal.clusters)
    with pytest.raises(cd.GuaranteeError, match="clusters"):
        cd.calibrate(cd.fit(data[:60], "deeponet", steps=2), data[60:])


@pytest.mark.parametrize(
    ("functional", "expected"),
    [
        ("max", 4),
        ("min", 0),
        ("mean", 2),
        ("integral", 7),
        ([1, -1, 2], 6),
        (lambda y: y[:, 1] ** 3, 8),
    ],
)
def test_functionals_follow_their_formulas(functional, expected):
    data = noisy(50, points=3)
    calibrated = cd.calibrate(
        MODEL, cd.OperatorData(data.inputs, [0, 1, 3], data.outputs), functional=functional
    )
    band = calibrated.predict([[0, 2, 4], [0, 1, 0]])
    assert band.center.shape == (2,)
    assert band.center[0] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")
def test_an_integral_over_a_tensor_grid():
    inputs = np.random.default_rng(0).normal(size=(30, 3, 2))
    data = cd.OperatorData(inputs, ([3, 0, 1], [0, 2]), inputs)
    assert cd.calibrate(MODEL, data, functional="integral").predict(
        np.ones((1, 3, 2))
    ).center == pytest.approx([6])


def test_a_limit_is_answered_only_by_a_band_for_the_whole_function():
    inputs = np.array([[0.0] * 6, [0, 0, 1, 0, 0, 0], [0, 0, 2, 0, 0, 0]])
    for options in ({"guarantee": "simultaneous"}, {"functional": "max"}):
        band = cd.calibrate(MODEL, noisy(100), **options).predict(inputs)
        assert band.exceeds(1).tolist() == ["no", "unsure", "yes"]
    band = cd.calibrate(MODEL, noisy(100), guarantee="simultaneous").predict(-inputs)
    assert band.falls_below(-1).tolist() == ["no", "unsure", "yes"]
    with pytest.raises(cd.GuaranteeError, match="simultaneous"):
        cd.calibrate(MODEL, noisy(100)).predict(inputs).exceeds(1)


def test_bounds_clip_the_band_and_must_hold_for_the_truth():
    data = noisy(100)
    positive = cd.OperatorData(data.inputs, None, data.outputs.clip(0))
    assert cd.calibrate(MODEL, positive, bounds=(0, None)).predict(data.inputs).lower.min() == 0
    with pytest.raises(cd.GuaranteeError, match="outside bounds"):
        cd.calibrate(MODEL, data, bounds=(0, None))


def shifted(n, mean, seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(mean, size=(n, 1))
    return u, None, u + np.exp(u) * rng.normal(size=(n, 1))


def test_given_and_estimated_weights_restore_coverage_under_a_shift():
    before, after = shifted(3000, 0, 0), shifted(2000, 1, 1)
    with pytest.warns(cd.CdeeponetWarning, match="unlike"):
        plain = cd.calibrate(MODEL, cd.OperatorData(*before)).evaluate(cd.OperatorData(*after), 0.2)
    assert plain.coverage < 0.65 and "below what chance explains" in plain.verdict
    cal, test = (cd.OperatorData(*part, weights=np.exp(part[0])) for part in (before, after))
    given = cd.calibrate(MODEL, cal).evaluate(test, 0.2)
    estimated = cd.calibrate(MODEL, cd.OperatorData(*before), shift_to=shifted(2000, 1, 2)[0])
    found = estimated.evaluate(cd.OperatorData(*after), 0.2)
    assert (given.coverage, found.coverage) == pytest.approx((0.8, 0.8), abs=0.05)
    assert "exactly" in given.promise and "approximately" in found.promise
    with pytest.raises(cd.GuaranteeError, match="delta"):
        estimated.predict(after[0], delta=0.1)
    with pytest.raises(cd.GuaranteeError, match="pass weights="):
        cd.calibrate(MODEL, cal).predict(after[0])


def test_an_online_band_has_one_level():
    online = cd.calibrate(MODEL, noisy(50), guarantee="per-location").update(noisy(5, seed=1))
    with pytest.raises(cd.GuaranteeError, match=r"alpha=0\.05 alone"):
        online.predict(np.zeros((1, 6)), alpha=0.1)


@pytest.mark.parametrize(
    ("labels", "options", "request_"),
    [
        ({}, {"guarantee": "per-location"}, {"delta": 0.2}),
        ({}, {"guarantee": cd.FractionOfPoints(0.5), "bounds": (-9, 9)}, {}),
        ({}, {"functional": np.arange(6)}, {}),
        ({}, {"functional": "integral"}, {}),
        ({}, {"shift_to": noisy(80, seed=2).inputs}, {}),
        (
            {"groups": list("ab") * 100, "clusters": np.arange(200) // 2},
            {},
            {"groups": list("aba")},
        ),
        (
            {"weights": np.linspace(1, 2, 200)},
            {"guarantee": "simultaneous"},
            {"weights": [1, 2, 3]},
        ),
    ],
)
def test_every_guarantee_survives_saving(labels, options, request_, tmp_path):
    calibrated, inputs = (
        cd.calibrate(MODEL, with_labels(noisy(200), **labels), **options),
        noisy(3, seed=1).inputs,
    )
    calibrated.save(tmp_path / "m.zarr.zip")
    loaded = cd.load(tmp_path / "m.zarr.zip", echo).predict(inputs, **request_)
    assert_same_band(loaded, calibrated.predict(inputs, **request_))


def test_online_state_and_an_own_functional_survive_saving(tmp_path):
    def last(y):
        return y[:, -1]

    online, new = (
        cd.calibrate(MODEL, noisy(50), functional=last).update(noisy(9, seed=1)),
        noisy(4, seed=2),
    )
    online.save(tmp_path / "m.zarr.zip")
    loaded = cd.load(tmp_path / "m.zarr.zip", echo, functional=last)
    assert_same_band(loaded.update(new).predict(new.inputs), online.update(new).predict(new.inputs))
    with pytest.raises(cd.FileError, match="functional=your_function"):
        cd.load(tmp_path / "m.zarr.zip", echo)


def test_the_expected_range_is_the_exact_law():
    metrics = cd.calibrate(MODEL, noisy(500), guarantee="simultaneous").evaluate(
        noisy(1000, seed=1)
    )
    assert metrics.expected_range == (0.915, 0.976)
    assert betabinom(1000, 476, 25).ppf([0.005, 0.995]).tolist() == [915, 976]
    assert "consistent" in metrics.verdict


def test_the_expected_range_of_an_average_holds_and_is_not_slack():
    found = [
        cd.calibrate(MODEL, noisy(60, 20, s)).evaluate(noisy(100, 20, 999 + s), 0.1)
        for s in range(100)
    ]
    assert sum(not m.expected_range[0] <= m.coverage <= m.expected_range[1] for m in found) <= 3
    # 20 independent values in each function, and a mean between 0.9 and one function more.
    theory = 2 * 2.576 * np.sqrt(54.9 / 60 * 5.1 / 60 / 20 * (1 / 60 + 1 / 100)) + 1 / 61
    assert np.mean([np.ptp(m.expected_range) for m in found]) == pytest.approx(theory, rel=0.1)


def test_coverage_is_broken_down_by_location_channel_and_width():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 4, 2))
    noise = rng.normal(size=inputs.shape) * np.array([0.1, 0.1, 0.1, 1])[:, None]
    data = cd.OperatorData(inputs, np.arange(4), inputs + noise)
    backwards = cd.wrap(lambda u, _: (u, np.array([4, 3, 2, 1])[:, None]))
    metrics = cd.calibrate(backwards, data[:200]).evaluate(data[200:], 0.1)
    assert np.mean(metrics.coverage_by_location, axis=1) == pytest.approx([1, 1, 1, 0.6], abs=0.08)
    assert metrics.coverage_by_width == pytest.approx([0.6, 1, 1, 1], abs=0.08)
    assert metrics.coverage_by_channel == pytest.approx([0.9, 0.9], abs=0.04)
