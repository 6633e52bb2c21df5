"""`fit_and_calibrate` and `run`: how the runs are spent, and the figures that cost none."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import noisy
from studies import curves, design, numbers, saved

import cdeeponet as cd
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.split import Split


def study(n=50, seed=0, **labels):
    return cd.OperatorData(design(n, seed), None, curves(design(n, seed)), **labels)


def calibration_functions(calibrated, data):
    return len(calibrated.operator.unseen(data))


@pytest.mark.parametrize(
    ("runs", "alpha", "expected"),
    [(25, 0.05, 20), (50, 0.05, 20), (300, 0.05, 60), (300, 0.01, 100), (2000, 0.05, 200)],
)
def test_the_split_follows_the_runs_and_alpha(runs, alpha, expected):
    data = study(runs)
    calibrated = cd.fit_and_calibrate(data, "deeponet", "point", alpha=alpha, steps=1)
    assert calibration_functions(calibrated, data) == expected


@pytest.mark.parametrize("runs", [8, 12, 24])
def test_too_few_runs_are_refused_with_an_alpha_that_works(runs, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("cdeeponet.one_step.fit", None)
        with pytest.raises(cd.GuaranteeError, match=f"at least 25 .* there are {runs}") as refusal:
            cd.fit_and_calibrate(study(runs))
    alpha = float(re.search(r"allow is ([\d.]+)\.", str(refusal.value))[1])
    calibrated = cd.fit_and_calibrate(study(runs), "gp", alpha=alpha, steps=2)
    assert np.isfinite(calibrated.leave_one_out(study(runs), alpha).width)
    with pytest.raises(cd.GuaranteeError):
        cd.fit_and_calibrate(study(runs), alpha=0.9 * alpha)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"guarantee": "simultaneous"}, {}),
        ({"functional": "max"}, {}),
        ({"delta": 0.3}, {}),
        ({"head": "point"}, {}),
        ({"score": "residual"}, {}),
        ({}, {"clusters": np.arange(120) // 2}),
        ({}, {"groups": np.arange(120) % 4 > 0}),
    ],
    ids=str,
)
def test_where_full_conformal_has_no_theorem_the_runs_are_split(options, labels):
    data = study(120, **labels)
    calibrated = cd.fit_and_calibrate(data, "gp", steps=2, **options)
    assert isinstance(calibrated.rule, Split)
    metrics = calibrated.leave_one_out(data, delta=options.get("delta"))
    assert metrics.left_out and np.isfinite(metrics.width) and metrics.promised_coverage >= 0.95


def test_leaving_one_out_of_a_split_is_calibrating_on_the_others():
    train, cal = noisy(60).split(35, 25)
    operator = cd.fit(train, "deeponet", steps=3)
    each = [
        cd.calibrate(operator, cal[np.arange(25) != row]).evaluate(
            cal[row], 1 - 0.8 * 26 * 24 / 25**2
        )
        for row in range(25)
    ]
    metrics = cd.calibrate(operator, cal).leave_one_out(cal, 0.2)
    assert metrics.width == pytest.approx(np.mean([own.width for own in each]))
    assert metrics.coverage == pytest.approx(np.mean([own.coverage for own in each]))


@pytest.mark.parametrize("model", ["gp", "deeponet"])
def test_a_row_that_is_there_twice_is_left_out_and_costs_nothing(model):
    data, new = study(), design(5, seed=1)
    table = design(50).iloc[[*range(50), 7]].reset_index(drop=True)
    twice = cd.OperatorData(table, None, curves(table))
    clean, found = (cd.fit_and_calibrate(own, model, steps=3) for own in (data, twice))
    np.testing.assert_allclose(found.predict(new).upper, clean.predict(new).upper)
    assert "with a new input" in found.predict(new).promise
    assert "50" in found.operator.origin.notes["Left out, as repeats of an input"]
    assert found.leave_one_out(twice).width == pytest.approx(clean.leave_one_out(data).width)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_missing_numbers_leave_the_band_finite(seed):
    outputs = numbers(design(60))
    outputs.iloc[::10, 1] = np.nan
    data = cd.OperatorData(design(60), None, outputs, mask=outputs.notna().to_numpy())
    calibrated = cd.fit_and_calibrate(data, "gp", seed=seed, steps=3)
    assert isinstance(calibrated.rule, Full) and np.isfinite(calibrated.leave_one_out(data).width)
    assert np.isfinite(calibrated.predict(design(5, seed=1)).width).all()


def test_a_parameter_that_never_varied_cannot_take_a_centre_far_away():
    data = cd.OperatorData(design(40).assign(k=0.0), None, np.exp(9 * curves(design(40))))
    center = cd.fit_and_calibrate(data, "gp", steps=20).center(design(9, seed=1).assign(k=1e6))
    assert np.abs(center).max() < 7 * data.values.max()


def test_solving_for_every_run_narrows_the_band():
    data, test = study(), study(300, seed=1)
    full, split = (cd.fit_and_calibrate(data, score=score) for score in (None, "normalized"))
    assert isinstance(full.rule, Full)
    assert full.evaluate(test).interval_score < 0.8 * split.evaluate(test).interval_score


@pytest.mark.usefixtures("in_tmp")
class TestRun:
    def run(self, cli, runs, *options):
        files = saved(design(runs), "f.csv"), saved(curves(design(runs)), "u.csv")
        result = cli("run", *files, "--model", "kernel", "--steps", 3, *options, "--out", "o")
        return result, result.exit_code or json.loads(Path("o/metrics.json").read_text())

    def test_few_runs_all_train_and_none_are_kept_for_a_test(self, cli):
        result, metrics = self.run(cli, 50)
        assert "all 50 train" in result.stdout and "No test set was held back" in result.stdout
        assert metrics["left_out"] and metrics["functions"] == 20
        assert "full conformal, on 20" in cli("inspect", "o/model.zarr.zip").stdout

    def test_many_runs_keep_a_test(self, cli):
        metrics = self.run(cli, 600)[1]
        assert not metrics["left_out"] and metrics["functions"] == 120

    def test_a_split_is_obeyed_and_may_leave_no_test(self, cli):
        result, metrics = self.run(cli, 50, "--split", "20,30")
        assert "Training functions: 20" in result.stdout
        assert metrics["left_out"] and metrics["functions"] == 30

    def test_one_parameter_in_an_array_called_inputs_is_found(self):
        np.savez("runs.npz", inputs=design(30)[["amp"]], outputs=curves(design(30)))
        assert cd.read("runs.npz").query.width == 1

    def test_too_few_are_refused(self, cli):
        assert "smallest alpha that these allow is 0.067" in self.run(cli, 20)[0].stderr
        assert "allow is 0.091" in self.run(cli, 50, "--split", "30,10,10")[0].stderr

    def test_its_own_files_calibrate_it_again_for_another_guarantee(self, cli):
        self.run(cli, 50)
        files = "o/model.zarr.zip", "f.csv", "u.csv"
        said = cli("calibrate", *files, "--guarantee", "simultaneous", "--out", "m.zip").stdout
        assert "30 of 50" in said and "on 20 functions" in said
        data = cd.read("f.csv", "u.csv")
        expected = cd.fit_and_calibrate(data, "kernel", guarantee="simultaneous", steps=3)
        found = cd.load("m.zip").predict(new := design(5, seed=1))
        np.testing.assert_allclose(found.center, expected.center(new), atol=0.02)
        assert len(cd.load("m.zip").operator.base.facts["centres"]) == 30
