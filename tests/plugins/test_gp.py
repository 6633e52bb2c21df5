import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_band
from studies import curves, design, numbers, with_categories

import cdeeponet as cd
from cdeeponet_plugins.models import process
from cdeeponet_plugins.models.covariance import Covariance
from cdeeponet_plugins.models.gp import GP
from cdeeponet_plugins.models.output_warp import warps_worth_trying


def relative_errors(inputs, outputs):
    train, test = cd.OperatorData(inputs, None, outputs).split(0.6, 0.4)
    return cd.fit(train, "gp", "point").predict(test.query).center / test.values - 1


def decaying():
    """A rate over six decades, and positive outputs over five."""
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"rate": 10 ** rng.uniform(-3, 3, 120), "amp": rng.uniform(1, 2, 120)})
    rate, amp = inputs.to_numpy().T[..., None]
    return inputs, amp / (1 + rate * np.linspace(0.5, 3, 6)) ** 1.5


def test_a_parameter_that_spans_decades_is_learned_as_well_as_its_logarithm():
    inputs, outputs = decaying()
    own, helped = (
        np.median(np.abs(relative_errors(frame, outputs)))
        for frame in (inputs, inputs.assign(rate=np.log(inputs["rate"])))
    )
    assert max(own, helped) < 1e-5  # below which rounding decides between them


def test_a_positive_output_near_zero_has_an_error_in_proportion():
    inputs, outputs = decaying()
    assert outputs.min() < 1e-4 and np.abs(relative_errors(inputs, outputs)).max() < 0.1


def test_each_output_finds_its_own_few_parameters_among_many():
    x = np.random.default_rng(0).random((150, 12))
    y = np.stack([np.sin(5 * x[:, 0]), np.cos(4 * x[:, 7] + x[:, 8])], axis=1)
    assert np.abs(relative_errors(x, pd.DataFrame(3 + y, columns=["a", "b"]))).mean() < 1e-3


def test_the_gradient_is_that_of_the_likelihood():
    generator = torch.Generator().manual_seed(0)
    x, settings = (torch.randn(size, generator=generator).double() for size in ((30, 6), 17))
    settings, y = settings / 2 - 1, x[:, :4].sin().view(30, 2, 2)
    value, gradient = process.likelihood(settings, x, y)
    steps = 1e-7 * torch.eye(17).double()
    nearby = [process.likelihood(settings + step, x, y)[0] for step in steps]
    np.testing.assert_allclose((np.array(nearby) - value) / 1e-7, gradient, atol=1e-4)


def test_its_own_errors_are_those_of_leaving_each_run_out():
    x = torch.linspace(-1, 1, 12).double()[:, None].expand(-1, 2)
    y, settings = (3 * x).sin(), torch.tensor([-1, 0, -1, -2, 0, 0.5, 1, -1, 0.2]).double()
    coefficients = process.left_out(settings, x[1:], y[1:]).coefficients
    error = y[0] - Covariance.of(settings)(x[:1], x[1:]) @ coefficients
    np.testing.assert_allclose(process.left_out(settings, x, y).errors[0], error[0], rtol=1e-8)


def test_the_warp_of_an_output_is_increasing_and_has_an_inverse_everywhere():
    y = torch.logspace(-3, 2, 30).double().view(-1, 1, 1) * torch.tensor([1, -1])
    far = torch.cat([-torch.logspace(9, -9, 50), torch.logspace(-9, 9, 50)]).double()
    far = far.view(-1, 1, 1).expand(-1, 1, 2)
    warps = warps_worth_trying(y)
    assert list(warps) == ["", "logarithms", "asinh"]
    for warp in warps.values():
        assert (warp(far).diff(dim=0) > 0).all()
        np.testing.assert_allclose(warp.inverse(warp(far)), far, rtol=1e-9)


def test_the_summary_names_the_transforms():
    inputs = decaying()[0]
    outputs = np.exp(3 * np.sin(np.log(inputs["rate"])) + 4 * inputs["amp"])
    notes = cd.fit(cd.OperatorData(inputs, None, outputs), "gp", "point").origin.notes
    assert notes["Learned as logarithms"]
    assert "the logarithm of rate" in notes["Warped parameters"]


def test_an_output_in_proportion_to_a_load_needs_few_runs():
    rng = np.random.default_rng(0)
    x = np.c_[rng.uniform(-1, 1, (130, 2)), rng.uniform(1, 3, 130)]
    data = cd.OperatorData(x, (), x[:, 0] * np.sin(x[:, 2]) + x[:, 1] / x[:, 2])
    center = cd.fit(data[:30], "gp", "point").predict(data[30:].query).center
    assert np.abs(center - data[30:].values).mean() < 1e-3


def test_on_parameters_the_kernel_model_is_this_one_and_is_tried_once():
    table = with_categories(design(60))
    data = cd.OperatorData(table, None, curves(table))
    first, second = (cd.fit(data, name, "point", steps=5) for name in ("gp", "kernel"))
    np.testing.assert_array_equal(*(own.predict(data.query).center for own in (first, second)))
    assert "kernel" not in cd.fit(data, head="point", steps=5).origin.notes["Chosen"]


def test_a_missing_number_costs_only_its_own_output():
    outputs = numbers(design())
    outputs.iloc[::9, 1] = np.nan
    data = cd.OperatorData(design(), None, outputs, mask=outputs.notna().to_numpy())
    new = design(30, seed=1)
    center = cd.calibrate(cd.fit(data[:90], "gp", steps=10), data[90:]).center(new)
    assert (np.abs(center - numbers(new)).mean() < 0.05 * numbers(new).std()).all()


def test_it_saves_interpolates_and_refuses_what_it_cannot_take(tmp_path):
    train, cal = cd.OperatorData(design(300), None, curves(design(300))).split(250, 50)
    calibrated = cd.calibrate(cd.fit(train, "gp", steps=5), cal)
    calibrated.save(tmp_path / "m.zip")
    assert_same_band(cd.load(tmp_path / "m.zip").predict(design()), calibrated.predict(design()))
    between = calibrated.center(design(), [0.0, 0.1, 0.2])
    assert np.abs(between[:, 1] - between[:, [0, 2]].mean(axis=1)).max() < 0.2
    wide = cd.OperatorData(np.random.default_rng(0).random((20, 100)), None, np.ones(20))
    assert not GP().suits(wide)
    with pytest.raises(cd.SettingsError, match="up to 64"):
        cd.fit(wide, "gp")


def test_rounding_noise_around_zero_is_not_learned_as_its_logarithm():
    inputs = design(200)
    y = np.maximum(inputs["amp"] * inputs["freq"] - 0.5, 0) + 1e-12 * inputs["damp"]
    notes = cd.fit(cd.OperatorData(inputs, None, y), "gp", "point").origin.notes
    assert not any(key.startswith("Learned as") for key in notes)


def test_several_waves_along_a_parameter_are_not_taken_for_noise():
    cube = np.random.default_rng(0).random((350, 3))
    a, b, c = np.pi * (2 * cube.T - 1)
    y = np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2  # Ishigami's function
    train, test = cd.OperatorData(cube, (), y).split(150, 200)
    errors = cd.fit(train, "gp", "point").predict(test.query).center - test.values
    assert errors.std() < 0.3 * y.std()
