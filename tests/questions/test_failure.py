import numpy as np
import pandas as pd
import pytest
from scipy import stats
from surrogates import RANGES, SQUARE, TIMES, line, lines, table, wrapped

import cdeeponet as cd
from cdeeponet import questions
from cdeeponet.questions import failure


@pytest.mark.parametrize("wrong", [(0, 0), (0.01, 0.005), (0.1, 0), (0, 0.04), (0.02, 0.4)])
def test_the_interval_keeps_its_level_however_the_surrogate_errs(wrong):
    """A run fails below 0.2, and the surrogate says so between two other ends."""
    rng, held = np.random.default_rng(0), []
    for _ in range(150):
        draws, runs = rng.random(2000), rng.random(100)
        said = ((wrong[0] < own) & (own < 0.2 + wrong[1]) for own in (draws, runs))
        _, (lower, upper) = failure._interval(*said, runs < 0.2, 0.2)
        held.append(lower <= 0.2 <= upper)
    assert np.mean(held) >= 0.8


def test_a_good_surrogate_narrows_the_interval_and_a_biased_one_is_corrected():
    runs, truth = lines(500), 1 - 0.9**2
    good, biased = (
        questions.failure_probability(wrapped(model), runs, SQUARE, exceeds=0.9)
        for model in (line, lambda x: line(x) + 0.1)
    )
    assert np.ptp(good.from_runs_alone) > 2.5 * np.ptp(good.interval)
    for found in (good, biased):
        assert found.interval[0] < truth < found.interval[1]
    assert "at any point" in str(good)
    assert len(good.plot().axes) == 2


def test_runs_within_narrower_ranges_count_and_candidates_serve_too():
    model, runs = wrapped(line), lines(400)
    narrow = questions.failure_probability(model, runs, SQUARE | {"x1": (0.5, 1)}, falls_below=0.25)
    assert narrow.interval[0] < 0.25 < narrow.interval[1]
    assert len(narrow.margins) == (runs.inputs[:, 0] >= 0.5).sum()
    options = {"exceeds": 0.75, "falls_below": 0.25, "functional": "mean"}
    found = questions.failure_probability(model, runs, lines(5000, seed=1).inputs, **options)
    assert found.interval[0] < 0.25 < found.interval[1]


def test_where_runs_crash_the_answer_is_about_those_that_finish():
    x = lines(300).inputs
    finishes = np.tile(x.max(axis=1, keepdims=True) < 0.97, len(TIMES))
    runs = cd.OperatorData(x, TIMES, line(x), mask=finishes | (TIMES == 0.5))
    found = questions.failure_probability(wrapped(line), runs, SQUARE, exceeds=0.9)
    assert found.interval == found.from_runs_alone
    assert found.interval[0] < 1 - (0.9 / 0.97) ** 2 < found.interval[1]


def test_a_limit_may_name_one_column_of_a_curve():
    given = lines(300)
    frame = pd.DataFrame(given.outputs, columns=[f"u{number}" for number in range(11)])
    runs = cd.OperatorData(given.inputs, None, frame)
    model = cd.calibrate(cd.wrap(line), runs)
    found = questions.failure_probability(model, runs, SQUARE, exceeds={"u0": 0.9})
    assert found.event == "u0 is above 0.9" and found.interval[0] < 0.1 < found.interval[1] < 0.13


@pytest.mark.parametrize("head", ["scale", "point"], ids=["full", "split"])
def test_the_models_own_runs_with_fewer_digits_do_not_pass_for_new_ones(head):
    model = cd.fit_and_calibrate(runs := table(80), "gp", head, steps=5)
    rounded = cd.OperatorData(runs.inputs.round(5), None, runs.outputs)
    with pytest.raises(cd.GuaranteeError, match="fewer digits"):
        questions.failure_probability(model, rounded, RANGES, exceeds={"sag": 0.5})
    for others, count in ((runs, 20), (table(300, seed=1), 300)):
        found = questions.failure_probability(model, others, RANGES, exceeds={"sag": 0.5})
        assert len(found.margins) == count


def test_only_independent_runs_that_did_not_train_count():
    runs = lines(120, clusters=np.arange(120) // 2, trains_only=np.arange(120) >= 100)
    model = cd.calibrate(cd.wrap(line, trained_on=runs.inputs[:20]), lines(30, seed=1))
    assert len(questions.failure_probability(model, runs, SQUARE, exceeds=0.9).margins) == 40
    with pytest.raises(cd.GuaranteeError, match="Too few labelled runs"):
        questions.failure_probability(model, runs[:30], SQUARE, exceeds=0.9)


@pytest.mark.parametrize(
    ("inputs", "limits", "message"),
    [
        (SQUARE | {"x1": stats.norm(0.5, 0.1)}, {"exceeds": 0.9}, "not drawn like"),
        ({"x1": (0, 1)}, {"exceeds": 0.9}, "distribution for 'x2'"),
        (SQUARE, {}, "Give a limit"),
        (SQUARE, {"exceeds": np.nan}, "finite number"),
        (SQUARE, {"exceeds": {"stress": 1}}, "Unknown output"),
    ],
)
def test_a_question_that_has_no_valid_answer_is_refused(inputs, limits, message):
    with pytest.raises(cd.CdeeponetError, match=message):
        questions.failure_probability(wrapped(line), lines(300), inputs, **limits)
