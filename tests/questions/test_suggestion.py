import numpy as np
import pandas as pd
import pytest
from surrogates import RANGES, line, lines, results, table

import cdeeponet as cd
from cdeeponet import questions
from cdeeponet.questions.design import Uncertainty, choose

RUNS = table(50)


@pytest.fixture(scope="module")
def calibrated():
    return cd.fit_and_calibrate(RUNS, "gp", steps=10)


def test_the_runs_that_may_calibrate_play_no_part_in_the_choice(calibrated):
    found = questions.suggest(calibrated, RUNS, RANGES, 5)
    is_kept = (found.table["trains_only"] == "").to_numpy()[:50]
    assert is_kept.sum() == 20
    design = pd.concat([table(50, seed=1).inputs[is_kept], RUNS.inputs[~is_kept]]).sort_index()
    again = questions.suggest(calibrated, cd.OperatorData(design, None, results(design)), RANGES, 5)
    pd.testing.assert_frame_equal(found.inputs, again.inputs)
    assert found.plot().axes


def test_the_table_comes_back_from_the_command_line_with_its_marks(calibrated, cli, tmp_path):
    calibrated.save(model := tmp_path / "m.zarr.zip")
    RUNS.inputs.join(results(RUNS.inputs)).to_csv(runs := tmp_path / "runs.csv", index_label="run")
    vary = ["--vary", "load=1:2", "--vary", "tilt=-1:1", "--vary", "metal=steel,brass"]
    command = ["suggest", model, runs, *vary, "--count", 6, "--out", path := tmp_path / "next.csv"]
    assert cli(*command).exit_code == 0
    assert "exists already" in cli(*command).stderr
    filled = pd.read_csv(path)
    assert filled["stress"].isna().sum() == 6 and filled["run"].is_unique
    filled.fillna(results(filled)).to_csv(path, index=False)
    data = cd.read(path, outputs=["stress", "sag"])
    assert data.trains_only.sum() == 36 and data.query.width == 4
    rule = cd.fit_and_calibrate(data, "gp", steps=5).rule
    assert sorted(rule.fingerprints) == sorted(data[~data.trains_only].query.fingerprints)


def test_runs_that_were_made_are_not_suggested_and_failures_are_remembered(calibrated):
    frame = RUNS.inputs.join(results(RUNS.inputs)[1:])
    with pytest.warns(cd.CdeeponetWarning, match="Left out"):
        runs = cd.read(frame, outputs=["stress", "sag"])
    new = table(3, seed=1).inputs
    found = questions.suggest(
        calibrated, runs, pd.concat([RUNS.inputs[1:], new], ignore_index=True), 3
    )
    assert set(found.inputs["load"]) == set(new["load"])
    filled = found.table.fillna(results(found.table))
    assert cd.read(filled, outputs=["stress", "sag"]).names.finished_only


def test_a_batch_does_not_repeat_what_its_first_run_teaches():
    twins = np.kron(np.diag([4.0, 1.0]), np.full((3, 3), 0.99) + 0.01 * np.eye(3))
    assert [place // 3 for place in choose([Uncertainty(twins, np.ones(6))], 2)] == [0, 1]


def test_random_runs_are_advised_where_the_model_has_nothing_left_to_learn():
    rng = np.random.default_rng(0)
    x = rng.random((600, 1))
    runs = cd.OperatorData(x, (), x[:, 0] + rng.normal(size=600), trains_only=np.arange(600) >= 20)
    model = cd.calibrate(cd.wrap(lambda x: x[:, 0]), runs[:20])
    found = questions.suggest(model, runs, {"x1": (0, 1)}, 20)
    assert found.random_runs_help_more and "More random runs" in str(found)


def test_marked_runs_train_and_never_calibrate():
    data, operator = lines(60, trains_only=np.arange(60) % 3 == 0), cd.wrap(line)
    train, cal = data.split(0.5, 0.5)
    assert (len(train), train.trains_only.sum(), cal.trains_only.sum()) == (40, 20, 0)
    assert len(operator.unseen(data)) == 40
    for use in (
        lambda: cd.calibrate(operator, data),
        lambda: cd.calibrate(operator, cal).update(train),
    ):
        with pytest.raises(cd.GuaranteeError, match="trains_only"):
            use()
    trained = []
    folds = cd.cross_calibrate(data, lambda own: trained.append(own) or operator, 4)
    assert folds.rule.size == 40 and all(own.trains_only.sum() == 20 for own in trained)
    with pytest.raises(cd.GuaranteeError, match="not marked trains_only, but there are 10"):
        cd.fit_and_calibrate(lines(60, trains_only=np.arange(60) >= 10))
