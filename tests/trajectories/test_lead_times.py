"""What a band on trajectories promises, and how far it reaches."""

import numpy as np
import pytest
from evolving import driven, persistence, walks, waves
from helpers import assert_covers, assert_same_band

import cdeeponet as cd

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the calibration")
STAYS = cd.wrap(persistence)


@pytest.mark.parametrize("shape", [(), (9,), (9, 2)])
def test_leaving_each_trajectory_out_covers_exactly_at_every_time(shape):
    data, inside = cd.trajectories(walks(20, 5, *shape)), []
    for row in range(20):
        band = cd.calibrate(STAYS, data[np.arange(20) != row]).predict(data[row].inputs, alpha=0.2)
        inside.append(band.contains(data[row].outputs).reshape(4, -1, data.channels).mean(axis=1))
    covered = np.sum(inside, axis=0)
    assert (covered >= 16 - 1e-9).all()
    assert (covered < (17.2 if shape else 16.1)).all()


def test_the_band_widens_with_time_and_the_report_says_how_far_it_is_useful(tmp_path):
    states = walks(600, 30, 9) + 6 * walks(600, 1, 9, seed=1)
    cal, test = cd.trajectories(states).split(0.5, 0.5)
    metrics = cd.calibrate(STAYS, cal).report(test, tmp_path / "r.html")
    assert_covers(metrics)
    np.testing.assert_allclose(metrics.lead_times.coverage, 0.95, atol=0.025)
    steps = np.arange(1, 30)
    expected = np.sqrt(steps / (37 + steps))
    np.testing.assert_allclose(metrics.lead_times.relative_width, expected, rtol=0.1)
    assert 10 <= metrics.as_dict()["lead_times"]["useful_until"] <= 14
    assert "How far ahead" in (tmp_path / "r.html").read_text()


def test_the_band_holds_at_some_times_but_not_beyond_or_on_part_of_a_state():
    data = cd.trajectories(walks(40, 6, 9))
    calibrated, (times, x), start = cd.calibrate(STAYS, data), data.coords, walks(2, 9, seed=1)
    whole, some = calibrated.predict(start), calibrated.predict(start, (times[[1, 3]], x))
    np.testing.assert_array_equal(some.upper, whole.upper[:, [1, 3]])
    with pytest.raises(cd.GuaranteeError, match="end at the time 5"):
        calibrated.predict(start, (np.arange(1, 7), x))
    with pytest.raises(cd.GuaranteeError, match="whole state"):
        calibrated.predict(start, (times, x[:3]))
    with pytest.raises(cd.GuaranteeError, match="whole state"):
        calibrated.predict(start, mask=np.broadcast_to(x > 0.5, (5, 9)))


def test_runs_of_unequal_length_get_a_band_as_far_as_enough_of_them_reach():
    lengths = np.random.default_rng(0).choice([3, 5, 7], 400, p=[0.5, 0.48, 0.02])
    data = cd.trajectories([own[:n] for own, n in zip(walks(400, 7, 9), lengths, strict=True)])
    with pytest.warns(cd.CdeeponetWarning, match="infinite"):
        band, metrics = cd.calibrate(STAYS, data[:200]).assess(data[200:])
    assert np.isfinite(band.upper[:, :4]).all()
    assert np.isinf(band.upper[:, 4:]).all()
    np.testing.assert_allclose(metrics.lead_times.coverage[:4], 0.95, atol=0.03)


@pytest.mark.parametrize("options", [{"guarantee": "simultaneous"}, {"functional": "max"}])
def test_a_promise_about_whole_runs_needs_one_length(options):
    data = cd.trajectories([own[: 3 + n % 4] for n, own in enumerate(walks(40, 7))])
    with pytest.raises(cd.GuaranteeError, match="one length"):
        cd.calibrate(STAYS, data, **options)


def test_shorter_runs_are_evaluated_at_their_own_times():
    calibrated, states = (
        cd.calibrate(STAYS, cd.trajectories(walks(40, 9, 2))),
        walks(30, 9, 2, seed=1),
    )
    whole, short = (calibrated.evaluate(cd.trajectories(own)) for own in (states, states[:, :4]))
    assert short.lead_times.coverage == whole.lead_times.coverage[:3]
    assert short.promised_coverage == pytest.approx(np.mean(short.lead_times.coverage))


def test_a_record_is_known_in_other_windows_and_a_coarse_one_is_not_mistaken():
    (record,), coarse = walks(1, 3000), np.random.default_rng(0).integers(5, size=6000)
    operator = cd.fit(cd.trajectories(record, window=30), "kernel", "point")
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(operator, cd.trajectories(record[7:], window=4)[:50])
    train, cal = cd.trajectories(coarse, past=12, window=30).split(0.5, 0.5)
    assert len(cd.fit(train, "kernel", "point").unseen(cal)) == len(cal)


def test_a_rollout_that_diverges_gets_no_finite_band():
    def unstable(inputs, coords):
        growth = np.where(inputs[:, None, :1] > 3, 3.0 ** coords[0][:, None], 1)
        return persistence(inputs, coords) * growth

    data, start = cd.trajectories(walks(40, 6, 9).clip(-2.9, 2.9)), np.full((2, 9), [[3.1], [1]])
    with pytest.warns(cd.CdeeponetWarning, match="diverges"):
        band = cd.calibrate(cd.wrap(unstable), data).predict(start)
    assert np.isinf(band.upper[:, :, 0]).tolist() == [[False, *[True] * 4], [False] * 5]
    with pytest.raises(cd.GuaranteeError, match="diverges"):
        cd.calibrate(cd.wrap(unstable), data, functional="max").predict(start)


@pytest.mark.parametrize("model", ["kernel", "stepper"])
@pytest.mark.parametrize("guarantee", ["pointwise", "simultaneous"])
def test_calibration_may_reach_beyond_training(model, guarantee, tmp_path):
    states = waves(240, 15)
    operator = cd.fit(cd.trajectories(states[:60, :5]), model, steps=30)
    cal, test = cd.trajectories(states[60:]).split(0.5, 0.5)
    calibrated = cd.calibrate(operator, cal, guarantee=guarantee)
    band, metrics = calibrated.assess(test)
    assert metrics.promised_coverage >= metrics.expected_range[0]
    assert metrics.relative_l2 < 1e-3
    calibrated.save(tmp_path / "m.zip")
    assert_same_band(band, cd.load(tmp_path / "m.zip").predict(test.inputs))


def test_a_driven_model_goes_on_with_a_longer_signal_and_knows_its_training_runs():
    x, force = driven(200, 50)

    def part(rows, times):
        return cd.trajectories(x[rows, times], driving=force[rows, times], past=2)

    operator = cd.fit(part(slice(100), slice(20)), "stepper", steps=30)
    calibrated = cd.calibrate(operator, part(slice(100, 150), slice(None)))
    assert calibrated.evaluate(part(slice(150, None), slice(None))).relative_l2 < 1e-3
    for times in (slice(None), slice(3, 40)):
        with pytest.raises(cd.GuaranteeError, match="100 of the 150"):
            cd.calibrate(operator, part(slice(150), times))


def test_other_steps_in_time_are_refused():
    states = waves(80, 5)
    operator = cd.fit(cd.trajectories(states[:40]), "kernel")
    with pytest.raises(cd.DataError, match="2 apart in time"):
        cd.calibrate(operator, cd.trajectories(states[40:], 2.0 * np.arange(5)))
    with pytest.raises(cd.DataError, match="start at the time 3"):
        cd.calibrate(operator, cd.trajectories(states[40:], 3 + np.arange(5)))


def test_uneven_times_go_to_a_direct_model_and_no_farther():
    times = np.array([0, 1, 3, 7, 8])
    states = waves(150, 9)[:, times]
    short = cd.trajectories(states[:, :4], times[:4])
    operator = cd.fit(short[:50], steps=20)
    assert cd.calibrate(operator, short[50:100]).evaluate(short[100:]).relative_l2 < 1e-3
    with pytest.raises(cd.DataError, match="no state at 8"):
        cd.calibrate(operator, cd.trajectories(states[50:], times))
    with pytest.raises(cd.SettingsError, match="evenly spaced"):
        cd.fit(short, "stepper")


def test_the_level_of_a_record_is_called_an_estimate():
    record = cd.trajectories(walks(1, 400)[0], window=5)
    assert "an estimate" in cd.calibrate(STAYS, record).predict([0.0]).promise


def test_cross_calibration_and_updates_keep_a_threshold_for_each_time():
    cal, test = cd.trajectories(walks(200, 10, 9)).split(0.5, 0.5)
    folded = cd.cross_calibrate(cal, lambda _: STAYS, 4)
    for calibrated in (folded, cd.calibrate(STAYS, cal).update(test[:10])):
        band = calibrated.predict(test.inputs[10:])
        widths = (band.upper - band.lower).mean(axis=(0, 2))
        np.testing.assert_allclose(widths, 3.92 * np.arange(1, 10) ** 0.5, rtol=0.2)
