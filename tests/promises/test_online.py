"""Updates record and correct the bands that were really issued."""

import re
from itertools import cycle

import numpy as np
import pytest
from helpers import echo, noisy

import cdeeponet as cd

pytestmark = pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")


def batch(sizes, seed):
    """Functions whose errors have these deviations."""
    inputs, noise = np.random.default_rng(seed).normal(size=(2, len(sizes), 6))
    return cd.OperatorData(inputs, None, inputs + noise * np.array(sizes)[:, None])


def followed(batches):
    """The share of values inside the bands issued for each function, and the record of it."""
    online, shares = cd.calibrate(cd.wrap(echo), noisy(200)), []
    for data in batches:
        shares.extend(online.predict(data.inputs).contains(data.outputs).mean(axis=1))
        online = online.update(data)
    assert abs(np.mean(shares) - 0.95) <= online.rule.bound[0]
    record = re.search(r"so far ([\d.]+)%", online.predict(data.inputs).promise)
    return np.array(shares), float(record[1]) / 100


def test_daily_batches_whose_errors_shrink_within_the_day():
    shares, record = followed(batch(np.geomspace(0.5, 0.01, 200), day) for day in range(150))
    assert record == pytest.approx(shares.mean(), abs=0.0005)
    assert shares.mean() > 0.935 and shares[-10_000:].mean() == pytest.approx(0.95, abs=0.005)


def test_every_function_counts_alike_whatever_the_size_of_its_batch():
    days = zip(range(600), cycle([[0.2] * 100, [0.001], [0.001], [0.001]]), strict=False)
    shares, record = followed(batch(sizes, day) for day, sizes in days)
    assert record == pytest.approx(shares.mean(), abs=0.0005)
    assert shares[len(shares) // 2 :].mean() == pytest.approx(0.95, abs=0.005)


def test_a_large_batch_does_not_overshoot_or_freeze_the_threshold():
    online = cd.calibrate(cd.wrap(echo), noisy(200)).update(batch([0.2] * 5000, 0))
    assert 0.22 < online.predict(np.zeros((1, 6))).upper[0, 0] < 0.2 * 1.96
    for day in range(300):
        online = online.update(batch([0.4], day))
    assert online.evaluate(batch([0.4] * 1000, 999)).coverage > 0.9


def test_late_outputs_are_judged_by_the_model_that_issued_their_bands():
    monday, late = cd.calibrate(cd.wrap(echo), noisy(200)), batch([0.2] * 100, 1)
    tuesday = monday.update(batch([1.0] * 100, 0))
    misses = tuesday.update(late, issued_by=monday).rule.misses - tuesday.rule.misses
    assert misses[0] == pytest.approx(100 * (1 - monday.evaluate(late).coverage))
    with pytest.raises(cd.GuaranteeError, match="earlier state"):
        tuesday.update(late, issued_by=cd.calibrate(cd.wrap(echo), noisy(200, seed=5)))


def test_after_masked_updates_the_promise_is_about_observed_values():
    data, mask = noisy(50, seed=1), np.tile(np.arange(6) < 2, (50, 1))
    online = cd.calibrate(cd.wrap(echo), noisy(200), guarantee="simultaneous")
    band = online.update(cd.OperatorData(data.inputs, None, data.outputs, mask=mask)).predict(
        data.inputs
    )
    assert "observed values" in band.promise
    with pytest.raises(cd.GuaranteeError, match="mask="):
        band.exceeds(0)


def test_a_batch_that_is_passed_twice_is_noticed():
    online = cd.calibrate(cd.wrap(echo), noisy(200)).update(noisy(30, seed=1))
    with pytest.warns(cd.CdeeponetWarning, match="counts twice"):
        online.update(noisy(30, seed=1))


def test_training_functions_are_refused(calibrated, pendulum):
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        calibrated.update(pendulum[0])


def test_an_online_band_stays_on_its_grid(calibrated, pendulum):
    with pytest.raises(cd.GuaranteeError, match="only on the grid"):
        calibrated.update(pendulum[2]).predict(pendulum[2].inputs, np.linspace(0, 1, 7))
