"""Trajectories through files and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from evolving import driven, waves
from scipy.io import savemat

import cdeeponet as cd

STATES, TIMES = waves(80, 6), 0.5 * np.arange(6)
QUICK = "--model", "stepper", "--steps", 20


def assert_read_as(data, expected):
    np.testing.assert_allclose(data.query.flat(), expected.query.flat())
    np.testing.assert_allclose(data.values, expected.values)
    np.testing.assert_allclose(data.domain.points[..., 0], expected.domain.points[..., 0])


def test_each_layout_of_arrays_gives_the_same_trajectories(in_tmp):
    np.savez("plain.npz", u=STATES, t=TIMES)
    savemat("last.mat", {"u": STATES.transpose(0, 2, 1), "T": TIMES})
    xr.Dataset({"u": (("run", "x", "time"), STATES.swapaxes(1, 2))}, {"time": TIMES}).to_netcdf(
        "a.nc"
    )
    for name in ("plain.npz", "last.mat", "a.nc"):
        assert_read_as(cd.read(name, trajectories=True), cd.trajectories(STATES, TIMES))


def test_a_last_axis_that_may_be_time_is_asked_about(in_tmp):
    np.save("u.npy", states := np.random.default_rng(0).normal(size=(3, 12, 12, 10)))
    with pytest.raises(cd.DataError, match="time-axis"):
        cd.read("u.npy", trajectories=True)
    np.savez("square.npz", u=states[..., 0], t=np.arange(12))
    with pytest.raises(cd.DataError, match="time-axis"):
        cd.read("square.npz", trajectories=True)
    assert_read_as(cd.read("u.npy", time_axis=-1), cd.trajectories(np.moveaxis(states, -1, 1)))


def test_a_shuffled_table_of_runs_of_unequal_length(in_tmp):
    runs = [own[: 4 + n % 3, :2] for n, own in enumerate(STATES[:9])]
    rows = [
        {"run": n, "time": t, "mass": n / 2, "a": a, "b": b}
        for n, run in enumerate(runs)
        for t, (a, b) in zip(TIMES, run, strict=False)
    ]
    pd.DataFrame(rows).sort_values("time", ascending=False, kind="stable").to_csv(
        "a.csv", index=False
    )
    data = cd.read("a.csv", trajectories=True, outputs=["a", "b"], inputs="mass")
    expected = cd.trajectories(runs, TIMES, parameters={"mass": np.arange(9) / 2})
    assert_read_as(data[np.argsort(data.ids)], expected)
    with pytest.raises(cd.DataError, match="changes during a run"):
        cd.read("a.csv", trajectories=True, outputs="a", inputs="b")


def test_run_predict_and_calibrate_on_longer_runs(cli, in_tmp):
    np.savez("a.npz", u=STATES, t=TIMES)
    np.savez("long.npz", u=(longer := waves(30, 10, seed=1)))
    np.save("new.npy", longer[:3, 0])
    metrics = json.loads(
        cli("run", "a.npz", "--trajectories", *QUICK, "--out", "r", "--json").stdout
    )
    assert metrics["lead_times"]["useful_until"] == 2.5
    assert cli("calibrate", "r/model.zarr.zip", "long.npz", "--out", "far.zip").exit_code == 0
    cli("predict", "far.zip", "new.npy", "--out", "b.npz")
    np.testing.assert_allclose(np.load("b.npz")["center"], longer[:3, 1:], atol=1e-3)
    np.savez("late.npz", u=STATES, t=TIMES + 3)
    assert "not the model's" in cli("predict", "far.zip", "late.npz", "--out", "c.npz").stderr


def test_a_record_is_forecast_from_its_last_states(cli, in_tmp):
    (x,), (force,) = driven(1, 1500)
    table = pd.DataFrame({"force": force, "x": x})
    table[:1490].to_csv("a.csv", index=False)
    table.assign(x=table["x"][:1490]).to_csv("ahead.csv", index=False)
    options = "--driving", "force", "--past", 2, "--window", 10
    assert "an estimate" in cli("run", "a.csv", *options, *QUICK, "--out", "r").stdout
    cli("predict", "r/model.zarr.zip", "ahead.csv", "--out", "b.npz")
    np.testing.assert_allclose(np.load("b.npz")["center"], [x[1490:]], atol=1e-3)
    assert "has 0 values" in cli("predict", "r/model.zarr.zip", "a.csv", "--out", "c.npz").stderr


def test_the_silverbox_runs_freely_to_within_a_millivolt(shared):
    path = shared / "silverbox" / "SNLS80mV.csv"
    data = cd.read(path, outputs="V2", driving="V1", past=4, window=500)[82:250]
    train, cal, test = data.split(0.5, 0.25, 0.25)
    metrics = cd.calibrate(cd.fit(train, "stepper", steps=50), cal).evaluate(test)
    assert metrics.error_by_channel[0] < 1e-3


def test_later_states_on_another_grid_are_refused(cli, in_tmp):
    x = 2.0 * np.arange(STATES.shape[2])
    train, cal = cd.trajectories(STATES, TIMES, x).split(0.5, 0.5)
    cd.calibrate(cd.fit(train, "kernel", "point", steps=3), cal).save("m.zarr.zip")
    for coords, is_refused in ((x, False), (x[::-1], True), (3 * x, True)):
        np.savez("new.npz", u=STATES, t=TIMES, x=coords)
        result = cli("predict", "m.zarr.zip", "new.npz", "--out", "band.npz")
        assert ("are not the model's" in result.stderr) == is_refused == bool(result.exit_code)


def test_a_frame_of_first_states_and_a_driving_series_go_by_their_labels():
    frames = [pd.DataFrame(run[:, :2], columns=["p", "q"]) for run in STATES]
    train, cal = cd.trajectories(frames).split(0.5, 0.5)
    calibrated, first = cd.calibrate(cd.fit(train, "kernel", "point", steps=3), cal), frames[0][:1]
    np.testing.assert_array_equal(calibrated.center(first[["q", "p"]]), calibrated.center(first))
    record = pd.Series(np.sin(np.arange(100.0)))
    with pytest.raises(cd.DataError, match="other row labels"):
        cd.trajectories(record[:90], driving=record[10:], window=5)
