"""The questions from the command line, on a long table of curves."""

import numpy as np
import pandas as pd
import pytest
from surrogates import TIMES, line

import cdeeponet as cd


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, x = tmp_path_factory.mktemp("study"), np.random.default_rng(0).random((80, 2))
    rows = pd.DataFrame(x.repeat(len(TIMES), axis=0), columns=["start", "end"])
    curves = {"t": np.tile(TIMES, 80), "u": (line(x) + 0.1 * np.sin(3 * line(x))).ravel()}
    rows.assign(run=np.arange(80).repeat(len(TIMES)), **curves).to_csv(
        folder / "r.csv", index=False
    )
    runs = cd.read(folder / "r.csv", outputs="u")
    cd.fit_and_calibrate(runs, "gp", steps=20).save(folder / "m.zarr.zip")
    return folder / "m.zarr.zip", folder / "r.csv"


def test_a_measurement_comes_from_a_table_as_saved_or_from_an_array(study, cli, in_tmp):
    curve = 0.5 + 0.1 * np.sin(1.5)
    (in_tmp / "seen.csv").write_text(f"U;T\n{curve};0.15\n\n{curve};0.9\n".replace(".", ","))
    np.save("seen.npy", np.full(len(TIMES), curve))
    for seen in ("seen.csv", "seen.npy"):
        result = cli("explain", *study, "--measured", seen, "--noise", 0.01, "--out", f"{seen}.csv")
        assert result.exit_code == 0, result.stderr
        np.testing.assert_allclose(pd.read_csv(f"{seen}.csv"), 0.5, atol=0.06)


def test_a_picture_replaces_only_one_of_ours(study, cli, in_tmp):
    (in_tmp / "photo.png").write_bytes(b"theirs")
    assert "not written by cdeeponet" in cli("sensitivity", *study, "--plot", "photo.png").stderr
    for _ in range(2):
        options = "--vary", "start=normal(0.5,0.1)", "--functional", "mean", "--plot", "ours.png"
        assert cli("sensitivity", *study, *options).exit_code == 0


def test_runs_are_suggested_for_curves(study, cli, in_tmp):
    vary = "--vary", "start=0:1", "--vary", "end=0.25,0.5,0.75"
    assert cli("suggest", *study, *vary, "--count", 3, "--out", "next.csv").exit_code == 0
    table = pd.read_csv("next.csv")
    assert list(table) == ["run", "start", "end", "trains_only"]
    assert table["end"][-3:].isin([0.25, 0.5, 0.75]).all()


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ([], "--vary or --candidates"),
        (["0:1"], "once for each"),
        (["end=beta(1,2)"], "Unknown dis"),
    ],
)
def test_inputs_that_are_not_stated_well_are_refused(vary, message, study, cli):
    options = [word for own in vary for word in ("--vary", own)]
    assert message in cli("failure", *study, "--exceeds", 0.9, *options).stderr
