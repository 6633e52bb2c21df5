"""From states to inputs and outputs."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from evolving import persistence, walks

import cdeeponet as cd

SERIES = pd.Series(np.arange(6.0), index=np.arange(6) / 2)


@pytest.mark.parametrize(
    ("shape", "channels"), [((), 1), ((3,), 3), ((16,), 1), ((16, 2), 2), ((9, 10), 1)]
)
def test_the_first_state_goes_in_and_the_later_ones_come_out(shape, channels):
    states = walks(5, 4, *shape)
    data = cd.trajectories(states)
    np.testing.assert_array_equal(data.inputs, states[:, 0])
    np.testing.assert_array_equal(data.outputs, states[:, 1:])
    assert data.channels == channels


def test_a_record_is_cut_and_split_in_time_order_with_a_gap():
    record = np.arange(103.0)
    data = cd.trajectories(record, driving=-record, past=2, window=10)
    np.testing.assert_array_equal(data.inputs["state"][1], [10, 11])
    np.testing.assert_array_equal(data.outputs[1], np.arange(12, 22))
    np.testing.assert_array_equal(data.inputs["driving"][1], -np.arange(10, 22))
    first, second = data[::-1].split(0.5, 0.5, seed=3)
    assert first.outputs.max() == 41
    assert second.inputs["state"].min() == 50


def test_windows_with_a_gap_are_left_out():
    record = np.arange(41.0)
    record[15] = np.nan
    with pytest.warns(cd.CdeeponetWarning, match="1 of 4 windows"):
        assert cd.trajectories(record, window=10).inputs.tolist() == [0, 20, 30]


def test_missing_rows_of_a_dated_record_are_gaps():
    record = pd.Series(
        np.arange(41.0), pd.date_range("2020-01-01", periods=41, freq="6h", tz="UTC")
    )
    with pytest.warns(cd.CdeeponetWarning, match="1 of 4 windows"):
        data = cd.trajectories(record.drop(record.index[15]), window=10)
    assert data.inputs.tolist() == [0, 20, 30]
    assert (data.evolution.step, data.names.label("time")) == (0.25, "time (days)")


def test_the_columns_of_a_list_of_frames_go_by_name():
    states = walks(2, 4, 2)
    first, second = (pd.DataFrame(own, columns=["p", "q"]).assign(t=range(2, 6)) for own in states)
    data = cd.trajectories([first, second[["q", "t", "p"]]])
    np.testing.assert_array_equal(data.outputs, states[:, 1:])
    assert data.coords[0].tolist() == [3, 4, 5]


def test_named_axes_go_by_name():
    states = walks(60, 5, 12)
    coords = {"time": 0.5 * np.arange(5), "x": np.arange(12.0)}
    named = xr.DataArray(states, coords, ("run", "time", "x"))
    calibrated = cd.calibrate(cd.wrap(persistence), cd.trajectories(named[:40]))
    turned = named[40:].transpose("run", "x", "time").isel(x=slice(None, None, -1))
    plain, other = (calibrated.evaluate(cd.trajectories(own)) for own in (named[40:], turned))
    assert plain.interval_score == other.interval_score
    assert plain.lead_times.times == [0.5, 1, 1.5, 2]


def with_a_gap():
    states = walks(3, 5, 9)
    states[1, 2, 4] = np.nan
    return states


@pytest.mark.parametrize(
    ("states", "options", "cause"),
    [
        (with_a_gap(), {}, "Run 1 has a missing or infinite value in state 2"),
        (np.arange(9.0), {}, "One record needs window="),
        (walks(3, 2), {"past": 2}, "none to forecast"),
        (walks(3, 3), {"times": [0, 2, 1]}, "must increase"),
        (walks(2, 3), {"times": [[0, 1, 2], [0, 2, 4]]}, "different times"),
        (walks(3, 4), {"driving": walks(3, 3)}, "a value for each state"),
        ([walks(4, 9), walks(4, 8)], {}, "Only the first axis"),
        (np.arange(5.0), {"window": 2, "times": [0, 1, 2, 3.5, 4.5]}, "3.5 follows 2"),
        ([SERIES, SERIES.set_axis(2 * SERIES.index)], {}, "different times"),
        (SERIES, {"window": 2, "driving": SERIES[::-1]}, "other times"),
        (SERIES[::-1], {"window": 2}, "must increase"),
        (walks(3, 4), {"parameters": {"state": [1, 2, 3]}}, "Rename it"),
    ],
)
def test_bad_trajectories_are_refused_with_the_cause(states, options, cause):
    with pytest.raises(cd.DataError, match=cause):
        cd.trajectories(states, **options)
