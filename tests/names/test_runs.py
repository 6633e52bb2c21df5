"""Runs are joined on their ids, and those that failed or diverged are named."""

import numpy as np
import pandas as pd
import pytest
from studies import QUICK, calibrated_on, curves, design, saved

import cdeeponet as cd
from cdeeponet.data.divergence import Plausible

pytestmark = pytest.mark.usefixtures("in_tmp")
F, U = design(), curves(design())
ORDER = np.random.default_rng(0).permutation(120)


def assert_paired(data, count):
    assert len(data) == count
    np.testing.assert_allclose(
        data.outputs, curves(pd.DataFrame(data.query.flat(), columns=F.columns))
    )


@pytest.mark.parametrize(
    ("left", "right"),
    [("run", "run"), ("sim_id", "sim_id"), ("trial", "Trial"), ("job", "run id"), ("dp", "dp")],
)
@pytest.mark.parametrize(
    "ids", [np.arange(120) + 500, [f"c{n:03d}" for n in range(120)]], ids=["numbers", "text"]
)
def test_two_tables_are_joined_and_runs_without_a_partner_are_named(left, right, ids):
    inputs, outputs = F.assign(**{left: ids}).drop(index=3), U.assign(**{right: ids}).iloc[ORDER]
    paths = saved(inputs, "f.csv"), saved(outputs.drop(index=100), "u.csv")
    with pytest.warns(cd.CdeeponetWarning, match="no partner"):
        data = cd.read(*paths)
    assert_paired(data, 118)
    assert (
        f"{ids[100]}) of f.csv" in data.notes["Left out"]
        and f"{ids[3]}) of u.csv" in data.notes["Left out"]
    )


def test_the_indexes_of_two_frames_are_ids():
    assert_paired(cd.read(F.rename_axis("case"), U.rename_axis("case").iloc[ORDER]), 120)
    F.to_csv("f.csv"), U.iloc[ORDER].to_csv("u.csv")
    assert_paired(cd.read("f.csv", "u.csv"), 120)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        (F, U.assign(run=range(120)).iloc[ORDER], "Only one side has the id 'run'"),
        (F.assign(run=range(120)), U.assign(run=range(1, 121)), "ids do not agree"),
        (
            F.assign(run=[*range(119), 7]),
            U.assign(run=range(120)),
            "line 121.*7 has an earlier row",
        ),
        (F, U.assign(amp=F["amp"]).iloc[ORDER], "both have amp, but in different orders"),
        (F.mask(F.index.to_series() == 4), U.mask(U.index.to_series() == 9), "different places"),
        (F, U[1:], "120 and 119 functions"),
    ],
    ids=["one side", "from 0 and from 1", "twice", "repeated input", "gaps", "count"],
)
def test_a_pairing_that_is_in_doubt_is_refused(inputs, outputs, message):
    with pytest.raises(cd.DataError, match=message):
        cd.read(saved(inputs, "f.csv"), saved(outputs, "u.csv"))


def failing(row, value=np.nan):
    return U.astype(object).mask(U.index.to_series() == row, value)


@pytest.mark.parametrize("row", [0, 4, 119])
@pytest.mark.parametrize("value", [np.nan, "NaN", "failed", np.inf])
def test_a_run_that_failed_is_left_out_and_named(row, value):
    with pytest.warns(cd.CdeeponetWarning, match=rf"1 run \({row}; counting from 0\) that failed"):
        data = cd.read(saved(F, "f.csv"), saved(failing(row, value), "u.csv"))
    assert_paired(data, 119)
    assert not data.masked and row not in data.ids


def test_failures_are_found_in_arrays_in_one_column_and_by_their_status():
    np.savez("a.npz", f=F, u=failing(4).astype(float))
    status = np.where(np.arange(120) == 4, "Crashed", "ok")
    saved(failing(4)["u1"], "one.csv")
    for sources in (["a.npz"], [F, "one.csv"], [F, U.assign(status=status)]):
        with pytest.warns(cd.CdeeponetWarning) as said:
            assert len(cd.read(*sources)) == 119
        assert "(4; counting from 0) that failed" in str(said[0].message)


def test_the_promise_is_then_about_runs_that_finish(cli):
    result = cli("run", saved(F, "f.csv"), saved(failing(4), "u.csv"), *QUICK, "--out", "o")
    assert "Left out: 1 run (4;" in result.stdout
    assert "runs that finish" in cd.load("o/model.zarr.zip").predict(F).promise


@pytest.mark.parametrize(("offset", "value"), [(0, 1e30), (0, -9999), (300, -9999), (0, 1e5)])
def test_runs_that_diverged_are_named_and_do_not_spoil_the_model(offset, value):
    inputs = design(600)
    outputs = offset + (1 + offset) * curves(inputs)
    outputs.iloc[[3, 50, 90, 300, 500], 3:] = value
    data = cd.OperatorData(inputs, None, outputs)
    with pytest.warns(cd.CdeeponetWarning, match=r"training.*3 runs \(3, 50, 90;"):
        operator = cd.fit(data[:100], "gp", "point", steps=8)
    with pytest.warns(cd.CdeeponetWarning, match=r"1 run \(300;.*count as misses"):
        calibrated = cd.calibrate(operator, data[100:400])
    calibrated.save("m.zarr.zip")
    metrics = cd.load("m.zarr.zip").evaluate(data[400:])
    assert metrics.error_by_channel[0] < 0.05 * metrics.error_of_mean_by_channel[0] < 1 + offset
    assert (
        metrics.width < 0.1 * (1 + offset) and "(500; counting from 0) diverged" in metrics.verdict
    )


def test_runs_that_diverged_keep_their_rank_in_calibration():
    calibrated, _ = calibrated_on(cd.OperatorData(F, None, U))
    inputs = design(40, seed=1)
    outputs = curves(inputs)
    outputs.iloc[:4] = 1e30
    with pytest.warns(cd.CdeeponetWarning, match="4 runs"):
        band = cd.calibrate(calibrated.operator, cd.OperatorData(inputs, None, outputs)).predict(F)
    assert band.width.min() > 1e29


TAILS = {
    "lognormal": lambda rng: np.exp(3 * rng.normal(size=300)),
    "Cauchy": lambda rng: rng.standard_cauchy(300),
    "resonance": lambda rng: 1 / (rng.uniform(-1, 1, 300) ** 2 + 1e-5),
    "threshold": lambda rng: rng.normal(size=300) * np.where(rng.random(300) < 0.12, 1, 1e-4),
    "mostly zero": lambda rng: np.maximum(rng.normal(size=300) - 1.5, 0),
    "rounding": lambda rng: rng.normal(size=300) * np.where(rng.random(300) < 0.1, 1, 1e-16),
}


@pytest.mark.parametrize("tail", TAILS)
def test_honest_heavy_tails_are_not_taken_for_divergence(tail):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(50):
        data = cd.OperatorData(np.arange(300.0), None, TAILS[tail](rng))
        alarms += Plausible.of(data).diverged(data).any()
    assert alarms <= 1


def test_calibrate_on_the_original_files_takes_the_runs_that_did_not_train(cli):
    files = saved(F.assign(run=range(120)), "f.csv"), saved(U.assign(run=range(120)), "u.csv")
    cli("run", *files, *QUICK, "--split", "72,24,24", "--out", "o")
    saved(F.assign(run=range(120)).iloc[ORDER, ::-1], "f.csv")
    command = ("calibrate", "o/model.zarr.zip", *files, "--guarantee", "simultaneous")
    said = cli(*command, "--out", "m.zarr.zip").stdout
    assert "72 of 120" in said and "on 48 functions" in said
    unseen = cd.load("o/model.zarr.zip").operator.unseen(cd.read(*files))
    trained = cd.OperatorData(F, None, U).split(0.6, 0.2, 0.2)[0].places
    assert sorted([*unseen.ids, *trained]) == list(range(120))


def test_runs_with_tied_inputs_that_have_moved_are_not_taken_for_unseen():
    inputs = pd.concat([F, F.iloc[[0] * 40]], ignore_index=True)
    data = cd.read(inputs, curves(inputs), equal_inputs="ties")
    operator = cd.fit(data.split(0.5, 0.5)[0], "gp", "point", steps=2)
    assert len(operator.unseen(data)) == 80
    moved = inputs[::-1].reset_index(drop=True)
    with pytest.raises(cd.GuaranteeError, match="Keep the rows"):
        operator.unseen(cd.read(moved, curves(moved), equal_inputs="ties"))


BAD = np.arange(120) % 40 == 4


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("converged", "yes", "no"),
        ("success", "Y", "N"),
        ("is_converged", True, False),
        ("converged", True, None),
        ("Solver status", "OK", "FAILED (mesh)"),
        ("state", "COMPLETED", "OUT_OF_MEMORY"),
        ("exit_code", 0, 139),
    ],
)
def test_a_column_that_marks_failures_is_obeyed_and_is_no_data(name, good, bad):
    table = pd.concat([F, pd.Series(np.where(BAD, bad, good), name=name), U], axis=1)
    with pytest.warns(cd.CdeeponetWarning):
        assert_paired(cd.read(saved(table, "a.csv"), outputs="u"), 117)


def test_a_status_whose_meaning_is_in_doubt_keeps_its_runs_and_says_so():
    with pytest.warns(cd.CdeeponetWarning, match="all were kept"):
        assert_paired(cd.read(F, U.assign(status=BAD.astype(int))), 120)
    with pytest.warns(cd.CdeeponetWarning, match="kept those with pending"):
        assert_paired(cd.read(F, U.assign(status=np.where(BAD, "pending", "ok"))), 120)
    assert "state" in cd.read(F.assign(state=np.where(BAD, "solid", "liquid")), U).inputs


@pytest.mark.parametrize(
    "ids", [np.arange(1, 121), [f"c{n}" for n in range(120)]], ids=["numbers", "text"]
)
def test_the_same_labels_under_other_headers_are_ids(ids):
    inputs, outputs = (
        pd.concat([pd.Series(ids, name=n), t], axis=1) for n, t in (("Nr", F), ("Lauf", U))
    )
    assert_paired(cd.read(saved(inputs, "f.csv"), saved(outputs.iloc[ORDER], "u.csv")), 120)


def test_labels_that_suggest_two_pairings_are_refused():
    with pytest.raises(cd.DataError, match="numbered out of order"):
        cd.read(F, U.sort_values("u1"))
    inputs, outputs = F.assign(job=range(120), run=ORDER), U.assign(run=ORDER)[::-1]
    paths = saved(inputs, "f.csv"), saved(outputs.assign(job=range(120)), "u.csv")
    with pytest.raises(cd.DataError, match="pair their rows differently"):
        cd.read(*paths)
    assert_paired(cd.read(*paths, ids="run"), 120)


def test_a_placeholder_among_the_inputs_is_named():
    with pytest.warns(cd.CdeeponetWarning, match="damp has the value -9999"):
        cd.read(F.assign(damp=np.where(BAD, -9999, F["damp"])), U)


def test_two_files_of_arrays_are_joined_on_a_vector_of_ids():
    np.savez("f.npz", f=F, run=np.arange(120))
    np.savez("u.npz", u=U.iloc[ORDER], run=ORDER)
    assert_paired(cd.read("f.npz", "u.npz"), 120)
