import numpy as np
import pandas as pd
import pytest
from surrogates import SQUARE, TIMES, line, lines, wrapped

import cdeeponet as cd
from cdeeponet import questions
from cdeeponet.questions.level_set import sample_level_set
from cdeeponet.questions.measurement import Measurement

RUNS = lines(100)


def test_without_noise_the_set_holds_exactly_as_many_left_out_runs_as_the_rank():
    model, runs, held = wrapped(lambda x: line(x**1.2)), lines(20), 0
    for row in range(20):
        others, truth = runs[np.arange(20) != row], runs.inputs[[row]]
        found = questions.explain(model, others, runs.outputs[row], 0, runs.inputs, alpha=0.2)
        held += found.contains(truth)[0]
    assert held == 16


def test_noisy_measurements_between_the_points_are_explained_at_the_level():
    rng, model, held = np.random.default_rng(0), wrapped(line), []
    for truth in rng.random((100, 1, 2)):
        measured = truth[0] @ [[0.75, 0.15], [0.25, 0.85]] + 0.05 * rng.normal(size=2)
        options = {"coords": [0.25, 0.85], "alpha": 0.3}
        found = questions.explain(model, RUNS, measured, 0.05, RUNS.inputs, **options)
        held.append(found.contains(truth)[0])
    assert 0.58 < np.mean(held) < 0.83


def test_the_ranges_are_those_of_the_noise_and_an_unmeasured_parameter_stays_free():
    measured = np.where(TIMES == 0, 0.4, np.nan)
    found = questions.explain(wrapped(line), RUNS, measured, 0.01, SQUARE)
    np.testing.assert_allclose(
        found.ranges[["lowest", "highest"]], [[0.38, 0.42], [0, 1]], atol=0.004
    )
    assert found.share == pytest.approx(0.04, rel=0.3)
    assert found.contains(found.samples.to_numpy()).all()
    assert found.plot().axes


def test_a_measurement_that_the_simulator_cannot_give_is_a_mismatch():
    found = questions.explain(wrapped(line), RUNS, 0.5 + 0.3 * np.sin(9 * TIMES), 0.01)
    assert found.empty and str(found).startswith("Mismatch")
    assert found.plot().axes


def test_the_search_fills_both_parts_of_a_tiny_set_in_twelve_dimensions():
    def distance(cube):
        return np.minimum(*(np.linalg.norm(cube - middle, axis=1) for middle in (0.3, 0.7)))

    points, _, share = sample_level_set(distance, 0.3, 12, np.random.default_rng(0))
    assert (distance(points) <= 0.3).all()
    assert 0.1 < (points[:, 0] < 0.5).mean() < 0.9
    assert 0.3 < share / (2 * np.pi**6 / 720 * 0.3**12) < 3


def test_a_grid_whose_axis_descends_is_read_between_its_nodes():
    x, y = np.array([3.0, 1, 0]), np.array([0.0, 2])
    runs = cd.OperatorData(np.eye(2), (x, y), np.tile(x[:, None] ** 2 + 10 * y, (2, 1, 1)))
    measurement = Measurement.of([0, 0], 1, [[2, 0.5], [0.5, 1]], runs)
    np.testing.assert_allclose(measurement.read(runs.values), [[9, 10.25]] * 2)


def test_a_flat_row_of_several_fields_is_refused_and_headers_place_values():
    runs = cd.OperatorData(np.eye(2), TIMES, np.zeros((2, 11, 2)))
    with pytest.raises(cd.DataError, match=r"has the shape \(11, 2\)"):
        Measurement.of(np.zeros(22), 1, None, runs)
    frame = pd.DataFrame(RUNS.outputs[:, :4], columns=["u1", "u2", "u3", "u4"])
    runs = cd.OperatorData(RUNS.inputs, None, frame)
    found = Measurement.of({"U3": 5, "u2": 4}, {"u2": 0.2, "u3": 0.3}, None, runs)
    assert (found.values.tolist(), found.noise.tolist()) == ([4, 5], [0.2, 0.3])
    np.testing.assert_array_equal(found.read(runs.values), frame[["u2", "u3"]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"measured": [1, 2]}, "give their coords"),
        ({"measured": [1], "coords": [1.5]}, "outside the calibrated domain"),
        ({"noise": -1}, "needs a noise"),
        ({"measured": {"stress": 1}}, "Unknown output"),
        ({"runs": RUNS[:10]}, "Too few labelled runs"),
    ],
)
def test_a_measurement_that_cannot_be_placed_is_refused(changes, message):
    with pytest.raises(cd.CdeeponetError, match=message):
        questions.explain(wrapped(line), **{"runs": RUNS, "measured": TIMES, "noise": 1} | changes)
