"""The unfamiliar flag and the verdict keep their levels on awkward data."""

import numpy as np
import pytest
from helpers import echo, noisy

import cdeeponet as cd

pytestmark = pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")


def with_noise(inputs, rng, **options):
    outputs = inputs + 0.1 * rng.normal(size=inputs.shape)
    return cd.OperatorData(inputs, None, outputs, **options)


def clustered(n, rng):
    site = np.arange(n) // 20
    inputs = rng.normal(size=(n, 4))[site] + 0.01 * rng.normal(size=(n, 4))
    return with_noise(inputs, rng, clusters=site + rng.integers(10**9))


DRAWS = {
    "rounded": lambda n, rng: with_noise(rng.normal(size=(n, 1)).round(2), rng),
    "discrete": lambda n, rng: with_noise(rng.poisson(1, size=(n, 4)).astype(float), rng),
    "clustered": clustered,
}


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("kind", DRAWS)
def test_inputs_that_are_alike_are_not_flagged_and_larger_ones_are(kind, trained):
    flags = []
    for rng in map(np.random.default_rng, range(25)):
        train, cal, new = (DRAWS[kind](n, rng) for n in (300, 3000, 200))
        calibrated = cd.calibrate(cd.wrap(echo, train.inputs + 1e-3 if trained else None), cal)
        flags.append(calibrated.predict(new.inputs).unfamiliar)
    assert not any(flags)
    assert calibrated.predict(5 * new.inputs).unfamiliar


def test_predict_counts_each_cluster_once():
    rng = np.random.default_rng(0)
    calibrated = cd.calibrate(cd.wrap(echo), with_noise(rng.normal(size=(500, 4)), rng))
    batches = [clustered(200, rng) for _ in range(30)]
    assert any(calibrated.predict(new.inputs).unfamiliar for new in batches)
    assert not any(calibrated.predict(b.inputs, clusters=b.clusters).unfamiliar for b in batches)


@pytest.mark.parametrize("functions", [1, 50])
def test_gross_inputs_are_flagged_after_a_small_calibration(functions):
    calibrated, new = cd.calibrate(cd.wrap(echo), noisy(19)), noisy(functions, seed=1).inputs
    assert calibrated.predict(1e6 * new).unfamiliar and not calibrated.predict(new).unfamiliar


def test_a_few_gross_inputs_in_a_batch_are_flagged():
    inputs = noisy(100, seed=1).inputs
    inputs[:2] *= 1e6
    assert cd.calibrate(cd.wrap(echo), noisy(40)).predict(inputs).unfamiliar


def test_a_small_group_that_fails_is_named():
    def draw(rare, size, seed):
        data, groups = noisy(1000, seed=seed), np.arange(1000) < rare
        errors = (data.outputs - data.inputs) * np.where(groups[:, None], size, 1)
        return cd.OperatorData(data.inputs, None, data.inputs + errors, groups=groups)

    calibrated = cd.calibrate(cd.wrap(echo), draw(200, 1, 0))
    assert "consistent" in calibrated.evaluate(draw(15, 1, 1)).verdict
    assert (
        "below what chance explains in group 'True'" in calibrated.evaluate(draw(15, 30, 1)).verdict
    )


def test_one_channel_that_fails_is_named():
    def draw(size, seed):
        inputs, noise = np.random.default_rng(seed).normal(size=(2, 1000, 6, 4))
        return cd.OperatorData(inputs, np.arange(6), inputs + noise * size)

    calibrated = cd.calibrate(cd.wrap(echo), draw(1, 0))
    assert "consistent" in calibrated.evaluate(draw(1, 1)).verdict
    verdict = calibrated.evaluate(draw(np.array([0.5, 0.5, 0.5, 1.5]), 1)).verdict
    assert "below what chance explains in output, channel 3 (8" in verdict


def test_the_flag_stays_on_after_a_shift():
    def draw(n, mean, **options):
        return with_noise(rng.normal(mean, size=(n, 3)), rng, **options)

    def ratio(inputs):
        return np.exp(0.5 * inputs.sum(axis=1))

    rng = np.random.default_rng(0)
    cal, coming = draw(2000, 0), draw(500, 0.5).inputs
    estimated = cd.calibrate(cd.wrap(echo), cal, shift_to=draw(1000, 0.5).inputs)
    assert [estimated.predict(k * coming).unfamiliar for k in (1, 5)] == [False, True]
    weighted = cd.OperatorData(cal.inputs, None, cal.outputs, weights=ratio(cal.inputs))
    given = cd.calibrate(cd.wrap(echo), weighted)
    flags = [given.predict(k * coming, weights=ratio(coming)).unfamiliar for k in (1, 5)]
    assert flags == [False, True]
    assert cd.calibrate(cd.wrap(echo), cal).update(draw(5, 0)).predict(5 * coming).unfamiliar
    with pytest.raises(cd.GuaranteeError, match="far beyond"):
        cd.calibrate(cd.wrap(echo), cal, shift_to=1e4 * coming)


def test_points_that_were_never_observed_do_not_make_a_valid_band_look_bad():
    def draw(n, seed):
        data = noisy(n, 50, seed)
        mask = np.tile(np.arange(50) < 35, (n, 1))
        return cd.OperatorData(data.inputs, None, data.outputs, mask=mask)

    verdicts = [
        cd.calibrate(cd.wrap(echo), draw(200, seed), guarantee="per-location")
        .evaluate(draw(300, 100 + seed))
        .verdict
        for seed in range(30)
    ]
    assert sum("consistent" not in verdict for verdict in verdicts) <= 1


def test_evaluating_on_the_calibration_functions_warns(recwarn, tmp_path):
    cd.calibrate(cd.Given(), noisy(500)).save(tmp_path / "m.zarr.zip")
    calibrated = cd.load(tmp_path / "m.zarr.zip")
    calibrated.evaluate(noisy(500, seed=1))
    assert not recwarn
    with pytest.warns(cd.CdeeponetWarning, match="used in calibration"):
        calibrated.evaluate(noisy(500)[400:])
