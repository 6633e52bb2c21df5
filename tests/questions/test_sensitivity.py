import numpy as np
import pytest
from scipy import stats
from surrogates import RANGES, SQUARE, TIMES, line, lines, table, wrapped

import cdeeponet as cd
from cdeeponet import questions

RUNS = lines(200)


def test_the_indices_of_a_field_are_the_known_ones_at_each_point():
    found = questions.sensitivity(wrapped(line), RUNS, SQUARE)
    expected = (1 - TIMES) ** 2 / ((1 - TIMES) ** 2 + TIMES**2)
    np.testing.assert_allclose(found.over_field["x1"], expected, atol=0.005)
    np.testing.assert_allclose(found.table[["first", "total"]], 0.5, atol=0.005)
    assert (found.table["total_lower"] <= found.table["total_upper"]).all()
    assert (found.table["missed"] == 0).all()
    assert len(found.plot().axes) == 2


def test_a_functional_a_distribution_and_a_fixed_value():
    inputs = {"X1": stats.norm(0.5, 0.1), "x2": (0, 1)}
    found = questions.sensitivity(wrapped(line), RUNS, inputs, functional="mean").table
    np.testing.assert_allclose(
        found["first"], np.array([0.01, 1 / 12]) / (0.01 + 1 / 12), atol=0.01
    )
    two = questions.sensitivity(
        wrapped(line), RUNS, {"x1": [0.2, 0.8] * 2}, functional="mean"
    ).table
    assert two["first"][0] == pytest.approx(0.09 / (0.09 + 1 / 12), abs=0.03)
    fixed = questions.sensitivity(wrapped(line), RUNS, {"x2": 0.5}, functional="max").table
    np.testing.assert_allclose(fixed["total"], [1, 0], atol=0.01)


def test_a_surrogate_that_is_blind_to_a_parameter_says_how_much_it_misses():
    found = questions.sensitivity(wrapped(lambda x: line(x * [1, 0] + [0, 0.5])), RUNS).table
    np.testing.assert_allclose(found["total"], [1, 0], atol=0.01)
    assert found["missed"][0] == pytest.approx(0.5, abs=0.06)


def test_a_named_output_with_a_category_under_full_conformal_prediction():
    calibrated = cd.fit_and_calibrate(runs := table(100), "gp", steps=20)
    found = questions.sensitivity(calibrated, runs, RANGES, output="SAG").table
    assert set(found["output"]) == {"sag"}
    assert found.set_index("parameter")["total"]["metal"] < 0.02
    with pytest.raises(cd.SettingsError, match="Did you mean 'stress'"):
        questions.sensitivity(calibrated, runs, output="stres")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x1": (0, 2)}, "outside the calibrated range"),
        ({"x1": (1, 0)}, "a range"),
        ({"x1": stats.norm(0, -1)}, "valid distribution"),
        ({"x3": (0, 1)}, "Unknown parameter"),
        (np.linspace(0.01, 0.99, 100)[:, None].repeat(2, axis=1), "independent parameters"),
    ],
)
def test_inputs_that_cannot_be_answered_for_are_refused(inputs, message):
    with pytest.raises(cd.CdeeponetError, match=message):
        questions.sensitivity(wrapped(line), RUNS, inputs)
