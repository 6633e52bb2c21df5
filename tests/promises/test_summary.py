"""The summary says whether the surrogate is any good, and whether its band is needlessly wide."""

import numpy as np
import pytest
from helpers import echo, noisy

import cdeeponet as cd


def summary(model, **options):
    return cd.calibrate(cd.wrap(model), noisy(200), **options).evaluate(noisy(2000, seed=1))


def test_a_useless_model_and_a_good_one_get_different_sentences():
    good, useless, harmful = (summary(model) for model in (echo, lambda u: 0 * u, lambda u: -u))
    assert "error is 9.9% of that of predicting the mean" in good.verdict
    assert "than the mean" not in good.verdict
    assert "no better than the mean" in useless.verdict
    assert "worse than the mean" in harmful.verdict


@pytest.mark.parametrize("own_points", [False, True])
def test_each_output_is_set_beside_its_own_mean_field_and_range(own_points):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 40)
    inputs = rng.normal(size=(4000, 1, 2))
    field = (inputs + 50 * x[:, None]) * [1e-3, 1e200]

    def model(u, coords):
        return (u * [1, 0] + 0.5 * np.sign(u) * [1, 0] + 50 * coords.reshape(-1, size, 1)) * [
            1e-3,
            1e200,
        ]

    data, size = cd.OperatorData(inputs, x, field), 20 if own_points else 40
    data = data.scatter(20, rng) if own_points else data
    metrics = cd.calibrate(cd.wrap(model), data[:500]).evaluate(data[500:])
    assert metrics.error_by_channel == pytest.approx([0.5e-3, 1e200], rel=0.05)
    assert metrics.error_of_mean_by_channel == pytest.approx([1e-3, 1e200], rel=0.05)
    assert metrics.width_by_channel == pytest.approx([1e-3, 3.9e200], rel=0.1)
    assert metrics.range_by_channel == pytest.approx(np.ptp(data[500:].outputs, axis=(0, 1)))
    assert metrics.verdict.endswith("no better than the mean for output, channel 1.")


def test_a_band_that_is_wider_than_it_need_be_is_called_so():
    easy = noisy(300, seed=1)
    easy = cd.OperatorData(easy.inputs, None, (easy.inputs + easy.outputs) / 2)
    assert "wider than it need be" in cd.calibrate(cd.wrap(echo), noisy(200)).evaluate(easy).verdict
    few = cd.calibrate(cd.wrap(echo), noisy(20, 500)).evaluate(noisy(20, 500, seed=1))
    assert "With only 20 calibration functions" in few.verdict


def test_coverage_that_ties_raise_is_not_called_needless():
    def rounded(n, seed):
        inputs, noise = np.random.default_rng(seed).normal(size=(2, n, 6))
        return cd.OperatorData(inputs, None, inputs + (0.9 * noise).round())

    metrics = cd.calibrate(cd.wrap(echo), rounded(500, 0)).evaluate(rounded(500, 1))
    assert metrics.coverage > metrics.expected_range[1] and "consistent" in metrics.verdict
