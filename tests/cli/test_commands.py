import json

import numpy as np
import pytest
from helpers import noisy, python

import cdeeponet as cd

QUICK = ("--model", "deeponet", "--steps", 20)


@pytest.fixture
def runs(tmp_path):
    data = noisy(150)
    np.savez(tmp_path / "runs.npz", load=data.inputs, strain=data.outputs)
    return tmp_path / "runs.npz"


def test_run_writes_its_files_and_states_its_promise(cli, tmp_path):
    result = cli("run", "pendulum", *QUICK, "--alpha", 0.1, "--out", tmp_path)
    assert "at least 90% of its values" in result.stdout
    assert {p.name for p in tmp_path.iterdir()} == {
        "model.zarr.zip",
        "metrics.json",
        "report.html",
        "run.toml",
    }


def test_json_is_all_that_is_printed(cli, runs, tmp_path):
    result = cli("run", runs, "--inputs", "load", *QUICK, "--out", tmp_path / "o", "--json")
    metrics = json.loads(result.stdout)
    assert metrics == json.loads((tmp_path / "o/metrics.json").read_text())
    assert {"coverage", "function_coverage", "width", "interval_score", "relative_l2"} <= {*metrics}


def test_predict_in_a_new_process_gives_the_bands_from_before_saving(runs, tmp_path):
    data = cd.read(runs, inputs="load")
    train, cal = data.split(0.6, 0.4)
    calibrated = cd.calibrate(cd.fit(train, "deeponet", steps=20), cal)
    model, out = tmp_path / "m.zarr.zip", tmp_path / "bands.npz"
    calibrated.save(model)
    python("from cdeeponet.cli.main import main; main()", "predict", model, runs, "--out", out)
    band = calibrated.predict(data.inputs)
    with np.load(out) as written:
        for name in ("center", "lower", "upper"):
            np.testing.assert_array_equal(written[name], getattr(band, name))


def test_predict_does_not_overwrite_its_input(cli, runs):
    assert "would overwrite" in cli("predict", "m.zarr.zip", runs, "--out", runs).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pendulm"], "Did you mean 'pendulum'"),
        (["absent.npz"], "absent.npz does not exist"),
        (["RUNS"], "load (150, 6), strain (150, 6)"),
        (["RUNS", "--inputs", "nope"], "Choose from: load, strain"),
        (["RUNS", "--inputs", "load", "--alpha", 0.005], "at least 205"),
        (["pendulum", "--alpha", 1.5], "between 0 and 1"),
        (["pendulum", "--head", "point", "--score", "normalized"], "needs a spread"),
        (["pendulum", "--head", "nope"], "Choose from: "),
    ],
)
def test_bad_input_is_refused_before_training(cli, runs, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr("cdeeponet.training.fitting._fit_with_head", None)
    result = cli("run", *(runs if a == "RUNS" else a for a in arguments), "--out", tmp_path / "o")
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_run_that_fails_at_its_last_step_leaves_the_earlier_result(cli, tmp_path, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    cli("run", "pendulum", *QUICK, "--out", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("cdeeponet.report.run_report.run_report", full)
    assert "No space" in cli("run", "pendulum", *QUICK, "--seed", 1, "--out", tmp_path).stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


def test_the_darcy_file_is_learned_and_covered(cli, shared, tmp_path):
    path = shared / "darcy/darcy_train_16.pt"
    options = ("--inputs", "x", "--outputs", "y", "--model", "deeponet", "--json")
    metrics = json.loads(cli("run", path, *options, "--out", tmp_path).stdout)
    assert metrics["relative_l2"] < 0.2
    assert 0.93 < metrics["coverage"] < 0.97


def test_run_does_not_replace_a_file_that_it_did_not_write(cli, tmp_path):
    (tmp_path / "report.html").write_text("my thesis")
    assert "not written by cdeeponet" in cli("run", "pendulum", "--out", tmp_path).stderr
    assert (tmp_path / "report.html").read_text() == "my thesis"


def test_a_run_is_recorded_where_no_relative_path_leads_to_its_file(cli, tmp_path, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    data, file = noisy(200), tmp_path / "runs.npz"
    np.savez(file, f=data.inputs, u=data.outputs)
    monkeypatch.setattr("os.path.relpath", across_drives)
    assert (
        cli("run", file, "--model", "kernel", "--steps", 2, "--out", tmp_path / "o").exit_code == 0
    )
    assert file.resolve().as_posix() in (tmp_path / "o" / "run.toml").read_text()
