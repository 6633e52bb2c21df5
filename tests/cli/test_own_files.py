import csv
import json
import tomllib

import numpy as np
import pytest
from helpers import noisy

import cdeeponet as cd

QUICK = ("--model", "deeponet", "--steps", 5)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["runs", "cal", "test"]):
        data = noisy(150 - 30 * seed, seed=seed)
        np.savez(name, load=data.inputs, strain=data.outputs, sd=np.abs(data.inputs))


def test_a_run_repeats_from_its_record_anywhere(cli, tmp_path, monkeypatch):
    settings = [
        "--set",
        "model.width=8",
        "--set",
        "model.training.rate=0.01",
        "--set",
        "head.alpha=0.2",
    ]
    keys = ["--inputs", "load", "--outputs", "strain", "--split", "80,40,30", "--guarantee", 0.8]
    first = cli(
        "run", "runs.npz", *keys, *QUICK, "--head", "quantile", *settings, "--out", "a", "--json"
    )
    operator = cd.load("a/model.zarr.zip").operator
    assert (operator.model.width, operator.model.training.rate, operator.head.alpha) == (
        8,
        0.01,
        0.2,
    )
    monkeypatch.chdir("a")
    again = cli("run", "--config", "run.toml", "--out", "../b", "--json")
    assert (again.stdout, again.stderr) == (first.stdout, "")
    data = noisy(150, seed=9)
    np.savez("../runs", load=data.inputs, strain=data.outputs)
    assert "recorded run" in cli("run", "--config", "run.toml", "--seed", 4, "--out", "../b").stderr
    assert tomllib.loads((tmp_path / "b/run.toml").read_text())["seed"] == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alhpa = 0.1", "Did you mean 'alpha'"),
        ("steps = 2.5", "steps = 2.5 is no integer"),
        ("[model]\nname = 'deeponet'\nwdth = 3", "Did you mean 'width'"),
        ("[model]\nname = 'multifidelity'\nlow = {name = 'kernel', rank = 0}", "rank=0"),
        ("[problem]\nsensors = 1", "sensors=1"),
        ("alpha = ", "Cannot read"),
    ],
)
def test_a_file_of_settings_is_validated(cli, tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    assert message in cli("run", "pendulum", "--config", "my.toml", "--out", "o").stderr


def test_files_that_come_split_are_used_as_they_are(cli):
    keys = ["--inputs", "load", "--outputs", "strain"]
    result = cli(
        "run",
        "runs.npz",
        "--calibration",
        "cal.npz",
        "--test",
        "test.npz",
        *keys,
        *QUICK,
        "--out",
        "o",
    )
    assert "Training functions: 150\nCalibration functions: 120" in result.stdout
    assert "Test functions           90" in result.stdout


def test_the_parts_of_one_file_are_used_and_their_shift_is_told(cli, shared):
    result = cli("run", shared / "reaction-diffusion/data.mat", *QUICK, "--out", "o", "--json")
    assert json.loads(result.stdout)["functions"] == 130
    assert "unlike the training inputs" in result.stderr


def test_bare_predictions_are_calibrated_and_then_take_new_ones(cli, tmp_path):
    keys = ["--predictions", "load", "--spread", "sd", "--outputs", "strain"]
    assert "given predictions" in cli("wrap", "runs.npz", *keys, "--out", "o").stdout
    cli("predict", "o/model.zarr.zip", "test.npz", "--out", "b.npz")
    bands, new = np.load("b.npz"), np.load("test.npz")
    np.testing.assert_equal(bands["center"], new["load"])
    assert np.ptp((bands["upper"] - bands["center"]) / new["sd"]) < 1e-9
    cli("evaluate", "o/model.zarr.zip", "test.npz", "--report", "r.html")
    assert "Coverage at other levels" in (tmp_path / "r.html").read_text()


def test_a_later_table_may_have_its_columns_in_another_order(cli, tmp_path):
    data, names = noisy(150), np.array(list("abcdef"))
    for name, order in [("f.csv", slice(None)), ("new.csv", slice(None, None, -1))]:
        np.savetxt(
            name, data.inputs[:, order], delimiter=";", header=";".join(names[order]), comments=""
        )
    np.savetxt("u.csv", data.outputs)
    cli("wrap", "f.csv", "u.csv", "--out", "o")
    cli("predict", "o/model.zarr.zip", "new.csv", "--out", "b.csv")
    rows = csv.DictReader((tmp_path / "b.csv").read_text().splitlines())
    np.testing.assert_allclose([float(row["center"]) for row in rows], data.inputs.ravel(), 1e-13)


def test_predictions_for_the_training_part_never_calibrate(cli):
    arrays = {}
    for part, n in [("train", 300), ("cal", 100), ("test", 50)]:
        data = noisy(n, seed=n)
        arrays |= {f"p_{part}": data.inputs, f"u_{part}": data.outputs}
    np.savez("split", **arrays)
    result = cli("wrap", "split.npz", "--predictions", "p", "--out", "o")
    assert "Calibration functions: 100" in result.stdout
    assert "--part" in cli("run", "split.npz", "--inputs", "p", "--folds", 2, "--out", "o").stderr


def test_no_command_writes_over_a_file_of_the_user(cli, tmp_path):
    cli("wrap", "runs.npz", "--predictions", "load", "--outputs", "strain", "--out", "o")
    before = (tmp_path / "test.npz").read_bytes()
    for command, option in [
        ("predict", "--out"),
        ("calibrate", "--out"),
        ("update", "--out"),
        ("evaluate", "--report"),
    ]:
        result = cli(command, "o/model.zarr.zip", "cal.npz", option, "test.npz")
        assert "not written by cdeeponet" in result.stderr
    assert (tmp_path / "test.npz").read_bytes() == before


def test_inspect_shows_how_a_file_is_read_and_what_a_model_is(cli):
    assert "--inputs and --outputs" in cli("inspect", "runs.npz").stdout
    assert "strain (6,)" in cli("inspect", "runs.npz", "--inputs", "load,sd").stdout
    cli("run", "runs.npz", "--inputs", "load,sd", *QUICK, "--out", "o")
    described = cli("inspect", "o/model.zarr.zip").stdout
    assert "deeponet with the scale head" in described and "40 independent" in described


def test_names_suggest_the_nearest_and_plugins_list_their_settings(cli):
    assert "Did you mean 'predict'" in cli("predcit").stderr
    assert "model.width = 64" in cli("plugins", "deeponet").stdout
