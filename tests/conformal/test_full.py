"""The full-conformal band: exactly the values that keep the rank, and exactly its coverage."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_band
from studies import curves, design, numbers, with_categories

import cdeeponet as cd
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.left_out import left_out
from cdeeponet.conformal.rank import rank
from cdeeponet_plugins.models.covariance import Covariance

ALPHA = 0.2


def made(data, model="gp", **options):
    calibrated = cd.fit_and_calibrate(data, model, steps=3, **{"alpha": ALPHA} | options)
    assert isinstance(calibrated.rule, Full)
    return calibrated


def calibration_rows(data, calibrated):
    rows = np.isin(data.query.fingerprints, calibrated.rule.fingerprints)
    return np.flatnonzero(rows)


def peaks(n, seed=0):
    """Positive over decades, with heavy-tailed noise, in two channels."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 4)[:, None]
    x = rng.uniform(0.1, 1, (n, 2))
    y = np.exp(6 * x[:, None] * t + 0.1 * rng.standard_t(3, (n, 4, 2)))
    return x, y


def integrals(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 12)).cumsum(axis=1)
    return x, np.sin(x.cumsum(axis=1)[:, ::3, None] / 9) + 0.02 * rng.standard_t(3, (n, 4, 1))


def each_left_out(x, y, model, **asked):
    """Whether each of n + 1 functions is inside the band that the other n give it. The functions
    that tune keep their rows, and so stay the same."""
    t = np.arange(y.shape[1])

    def functions(rows):
        return cd.OperatorData(x[rows], t, y[rows], mask=~np.isnan(y[rows]))

    data = functions(slice(-1))
    rows, inside = np.r_[calibration_rows(data, made(data, model)), len(x) - 1], []
    for row in rows:
        order = np.arange(len(x))
        order[[row, -1]] = order[[-1, row]]
        calibrated = made(functions(order[:-1]), model)
        band = calibrated.predict(x[[row]], alpha=ALPHA, **asked)
        inside.append((band.lower[0] <= y[row]) & (y[row] <= band.upper[0]))
    return np.array(inside)


@pytest.mark.parametrize(("model", "study"), [("gp", peaks), ("kernel", integrals)])
def test_of_all_functions_exactly_k_are_covered_at_each_location(model, study):
    inside = each_left_out(*study(28), model)
    assert len(inside) == 11 and (inside.sum(axis=0) == rank(10, ALPHA)).all()


def test_where_points_are_chosen_for_each_function_k_are_covered_whole():
    inside = each_left_out(*peaks(28), "gp", mask=np.arange(8).reshape(4, 2) < 6)
    assert (inside.all(axis=1).sum(axis=0) >= rank(10, ALPHA)).all()


def test_a_function_that_diverged_counts_as_a_miss_and_does_not_train():
    x, y = integrals(28)
    data = cd.OperatorData(x[:-1], np.arange(4), y[:-1])
    y = y.copy()
    y[calibration_rows(data, made(data, "kernel"))[0]] = 1e30
    with pytest.warns(cd.CdeeponetWarning, match="diverged"):
        inside = each_left_out(x, y, "kernel")
    assert (inside.sum(axis=0) == rank(10, ALPHA)).all()


@pytest.mark.parametrize(("model", "study"), [("gp", peaks), ("kernel", integrals)])
def test_leaving_one_out_gives_the_band_of_a_solution_without_it(model, study):
    x, y = study(27)
    data = cd.OperatorData(x, np.arange(4), y)
    calibrated = made(data, model)
    each, cal = left_out(calibrated, data)
    tuning = data[~np.isin(data.places, cal.places)]
    others = data[np.r_[tuning.places, cal.places[1:]]]
    without = replace(
        calibrated,
        operator=calibrated.operator.with_base(
            calibrated.operator.base.solved_for(others, np.ones((26, y.shape[2]), bool))
        ),
        rule=replace(
            calibrated.rule,
            fingerprints=cal.query.fingerprints[1:],
            solved=calibrated.rule.solved[1:],
        ),
    )
    found, expected = (own.predict(cal.inputs[:1], alpha=ALPHA) for own in (each, without))
    for name in ("center", "lower", "upper"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5)
    metrics = calibrated.leave_one_out(data, ALPHA)
    assert metrics.left_out and metrics.functions == 10 and "by construction" in metrics.verdict
    assert metrics.coverage == pytest.approx(rank(9, ALPHA) / 10)


def test_calibration_functions_never_tune():
    x, y = peaks(40)
    data = cd.OperatorData(x, np.arange(4), y)
    first = made(data)
    rows, x, y = calibration_rows(data, first), x.copy(), y.copy()
    x[rows], y[rows] = x[rows] ** 2, 3 * y[rows] - 1
    second = made(cd.OperatorData(x, np.arange(4), y))
    for name in first.operator.base.facts.keys() - {"centres", "coefficients"}:
        np.testing.assert_array_equal(
            first.operator.base.facts[name], second.operator.base.facts[name]
        )
    assert len(first.operator.base.facts["centres"]) == 40


def test_an_exact_regression_is_covered_despite_rounding():
    x = np.random.default_rng(0).random((260, 3))
    y = 1e6 + x @ np.arange(6).reshape(3, 2)
    data = cd.OperatorData(x, None, pd.DataFrame(y, columns=["a", "b"]))
    calibrated = cd.fit_and_calibrate(data[:60], "gp")
    assert calibrated.evaluate(data[60:]).coverage > 0.85


def test_it_saves_nests_in_alpha_and_holds_at_some_of_its_points(tmp_path):
    table = with_categories(design(50))
    calibrated, new = made(cd.OperatorData(table, None, curves(table)), alpha=0.05), table[:3] * 1
    new["amp"] /= 2
    calibrated.save(tmp_path / "m.zip")
    band = calibrated.predict(new)
    assert_same_band(cd.load(tmp_path / "m.zip").predict(new), band)
    inner = calibrated.predict(new, alpha=0.3)
    assert (band.lower <= inner.lower).all() and (inner.upper < band.upper).all()
    some = calibrated.predict(new, band.domain.points[0, :2])
    np.testing.assert_allclose(some.upper, band.upper[:, :2])


def test_what_it_cannot_promise_is_refused():
    data = cd.OperatorData(design(50), None, numbers(design(50)))
    calibrated, new = (
        made(data, alpha=0.05),
        cd.OperatorData(design(9, 1), None, numbers(design(9, 1))),
    )
    with pytest.raises(cd.GuaranteeError, match="Give delta to fit_and_calibrate"):
        calibrated.predict(new.inputs, delta=0.1)
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(calibrated.operator, data[calibration_rows(data, calibrated)])
    with pytest.raises(cd.GuaranteeError, match="do not hold those that calibrated"):
        calibrated.leave_one_out(new)
    with pytest.warns(cd.CdeeponetWarning, match="at least 99"):
        assert np.isinf(calibrated.predict(new.inputs, alpha=0.01).upper).all()


def test_updates_judge_the_band_that_was_given_and_then_follow_a_threshold():
    data, new = (cd.OperatorData(t, None, numbers(t)) for t in (design(50), design(40, seed=1)))
    calibrated = made(data)
    updated = calibrated.update(new, ALPHA)
    missed = 40 * (1 - np.array(calibrated.evaluate(new, ALPHA).coverage_by_channel))
    np.testing.assert_allclose(updated.rule.misses, missed)
    assert np.isfinite(updated.predict(new.inputs, alpha=ALPHA).width).all()


def test_a_number_that_is_missing_or_diverged_touches_only_its_own_output():
    x, y = peaks(28)
    data = cd.OperatorData(x[:-1], [0], y[:-1, -1:])
    rows, y = calibration_rows(data, made(data)), y[:, -1:].copy()
    y[rows[0], :, 0], y[rows[1], :, 1] = np.nan, 1e30
    with pytest.warns(cd.CdeeponetWarning, match="diverged"):
        inside = each_left_out(x, y, "gp")
    assert inside.sum(axis=0).tolist() == [[rank(9, ALPHA), rank(10, ALPHA)]]


def test_the_kernel_of_a_process_is_positive_definite_at_any_distance():
    x = 30 * torch.randn(40, 2, generator=torch.Generator().manual_seed(0)).double()
    settings = torch.tensor([2, -3, -1, -9, 0, 0, 0, -9, 0]).double()
    assert torch.linalg.eigvalsh(Covariance.of(settings).of_observations(x))[0] > 0
