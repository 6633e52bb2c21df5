import json

import numpy as np
import pytest
from helpers import noisy

QUICK = ("--model", "deeponet", "--steps", 10)


def save(path, n, seed, drift=0.0):
    data, rows = noisy(n, seed=seed), np.arange(n)
    outputs = data.outputs + drift * rows[:, None] ** 2
    regime = np.array(["calm", "storm"])[rows % 2]
    np.savez(
        path,
        f=data.inputs,
        u=outputs,
        regime=regime,
        site=rows // 2,
        w=1.0 + rows % 3,
        h=np.ones(6),
    )
    return path


@pytest.fixture
def runs(tmp_path):
    return save(tmp_path / "runs.npz", 600, 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--guarantee", "per-location", "--delta", 0.1], "90% confidence"),
        (["--guarantee", 0.8, "--clusters", "site"], "new cluster"),
        (["--guarantee", "simultaneous", "--groups", "regime"], "of its group"),
        (["--functional", "h", "--lowest", -99], "weighted sum"),
        (["--functional", "max", "--in-order"], "maximum"),
        (["--folds", 2], "CV+"),
    ],
)
def test_run_and_predict_keep_each_guarantee(cli, runs, tmp_path, options, words):
    metrics = json.loads(cli("run", runs, *QUICK, *options, "--out", tmp_path, "--json").stdout)
    assert words in metrics["promise"]
    assert "consistent" in metrics["verdict"]
    level = options[2:] if "--delta" in options else []
    result = cli("predict", tmp_path / "model.zarr.zip", runs, *level, "--out", tmp_path / "b.mat")
    assert metrics["promise"] in result.stdout


def test_a_saved_model_is_recalibrated_evaluated_updated_and_asked_about_a_limit(
    cli, runs, tmp_path
):
    cli("run", runs, *QUICK, "--out", tmp_path)
    model, other = tmp_path / "model.zarr.zip", tmp_path / "other.zarr.zip"
    cal, new = save(tmp_path / "cal.npz", 200, 1), save(tmp_path / "new.npz", 50, 2)
    assert "that it was trained on" in cli("calibrate", model, runs, "--out", other).stdout
    for options, words in [(["--weights", "w"], "exactly if"), (["--shift-to", new], "estimated")]:
        cli("calibrate", model, cal, *options, "--out", other)
        assert words in cli("evaluate", other, new).stdout
    cli("calibrate", model, cal, "--guarantee", "simultaneous", "--out", other)
    assert (
        "50 no" in cli("predict", other, new, "--exceeds", 99, "--out", tmp_path / "b.npz").stdout
    )
    cli("update", other, new, "--out", other)
    assert "over 50 functions" in cli("predict", other, new, "--out", tmp_path / "b.npz").stdout


def test_run_says_when_neighbouring_runs_are_alike(cli, runs, tmp_path):
    drifting = save(tmp_path / "drift.npz", 600, 0, drift=1e-4)
    assert "--in-order" in cli("run", drifting, *QUICK, "--out", tmp_path).stderr
    assert not cli("run", runs, *QUICK, "--out", tmp_path).stderr


def test_plan_names_the_size(cli):
    assert (
        "needs 29 "
        in cli("plan", "--alpha", 0.1, "--delta", 0.05, "--guarantee", "simultaneous").stdout
    )


def test_errors_that_are_mostly_zero_suggest_no_drift(cli, tmp_path):
    data, rng = noisy(2000), np.random.default_rng(1)
    outputs = np.where(rng.random((2000, 1)) < 0.9, data.inputs, data.outputs)
    np.savez(runs := tmp_path / "runs.npz", p=data.inputs, u=outputs)
    assert not cli("wrap", runs, "--predictions", "p", "--out", tmp_path).stderr
    np.savez(runs, p=data.inputs, u=np.vstack([data.inputs[:1800], data.outputs[1800:]]))
    assert "--in-order" in cli("wrap", runs, "--predictions", "p", "--out", tmp_path).stderr
