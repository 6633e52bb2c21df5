"""The pointwise level is (n + 1)(1 - α), not rounded up to a whole function."""

import json

import numpy as np
import pytest
from helpers import echo, noisy

import cdeeponet as cd


@pytest.mark.parametrize("n", [20, 30, 38])
@pytest.mark.parametrize("points", [40, 2000])
def test_few_functions_do_not_give_the_largest_score(n, points):
    data = noisy(n, points)
    scores = np.sort(np.abs(data.outputs - data.inputs), axis=None)
    band = cd.calibrate(cd.wrap(echo), data).predict(np.zeros((1, points)))
    assert band.upper[0, 0] == pytest.approx(scores[(n + 1) * points * 19 // 20 - 1], rel=1e-12)


def test_cross_validation_does_not_round_up_either():
    data = noisy(30, 640)
    band = cd.cross_calibrate(data, lambda _: cd.wrap(echo), folds=3).predict(data.inputs[:1])
    assert np.mean(np.abs(data.outputs - data.inputs) <= band.width[0, 0] / 2) < 0.983


def test_a_hundred_runs_of_a_heat_equation_give_a_narrow_band(cli, shared, tmp_path):
    files = (shared / "unsteady-heat" / name for name in ("params.npy", "snapshots.npy"))
    result = cli("run", *files, "--out", tmp_path, "--json")
    metrics = json.loads(result.stdout)
    assert metrics["width"] < 5.65 / 20 and metrics["coverage"] > 0.95
    assert "of that of predicting the mean" in metrics["verdict"]
