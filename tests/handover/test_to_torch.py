import numpy as np
import pytest
import torch
from evolving import walks
from helpers import noisy
from surrogates import CAL, TRAIN, fitted, table

import cdeeponet as cd


def assert_is_the_band(calibrated, inputs, tensors=None, **level):
    tensors = torch.tensor(np.asarray(inputs)) if tensors is None else tensors
    found, band = calibrated.to_torch(**level)(tensors), calibrated.predict(inputs, **level)
    for end, expected in zip(found, (band.center, band.lower, band.upper), strict=True):
        np.testing.assert_allclose(end, expected, rtol=1e-9, atol=1e-3 * band.width.mean())


@pytest.mark.parametrize(
    ("model", "head", "options"),
    [
        ("deeponet", "point", {"guarantee": "per-location"}),
        ("deeponet", "quantile", {"bounds": (CAL.outputs.min(), CAL.outputs.max())}),
        ("spectral", "scale", {"guarantee": "simultaneous"}),
        ("kernel", "ensemble", {"functional": "max"}),
        ("kernel", "scale", {"functional": "integral"}),
        ("kernel", "scale", {"functional": "mean"}),
    ],
)
def test_the_module_gives_the_band_of_predict(model, head, options):
    calibrated = cd.calibrate(fitted(model, head), CAL, **options)
    assert_is_the_band(calibrated, TRAIN.inputs, alpha=0.2)
    assert_is_the_band(calibrated, TRAIN.inputs[:1], alpha=0.2, delta=0.1)


def test_so_it_does_under_cv_plus():
    calibrated = cd.cross_calibrate(TRAIN, lambda own: cd.fit(own, "kernel", "point", steps=3), 3)
    assert_is_the_band(calibrated, CAL.inputs)


def test_a_full_conformal_band_has_true_gradients_and_a_column_for_each_category():
    runs = table(60)
    calibrated, new = cd.fit_and_calibrate(runs, "gp", steps=8), table(3, seed=1)
    module, x = calibrated.to_torch(), torch.tensor(new.query.flat(), requires_grad=True)
    assert module.columns == {"inputs": ["load", "tilt", "metal=brass", "metal=steel"]}
    assert_is_the_band(calibrated, new.inputs, x.detach())
    assert torch.autograd.gradcheck(module, x, eps=1e-4, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("model", ["deeponet", "kernel", "spectral"])
def test_the_gradient_of_an_end_is_its_slope(model):
    module = cd.calibrate(fitted(model, "scale"), CAL).to_torch()
    x = torch.tensor(TRAIN.inputs[:1], requires_grad=True)
    (gradient,) = torch.autograd.grad(module(x)[2].sum(), x)
    step = 1e-3 * (x.detach() - torch.tensor(TRAIN.inputs[1:2]))
    rise = (module(x + step)[2] - module(x - step)[2]).sum().item() / 2
    assert (gradient * step).sum().item() == pytest.approx(rise, rel=0.05)


def test_a_forecast_goes_beyond_training_and_has_no_band_once_it_diverges():
    operator = cd.fit(cd.trajectories(walks(30, 4, 3)), "kernel", steps=5)
    later = cd.trajectories(walks(60, 9, 3)[30:])
    calibrated = cd.calibrate(operator, later)
    assert_is_the_band(calibrated, later.inputs)
    _, lower, upper = calibrated.to_torch()(1e4 * torch.tensor(np.asarray(later.inputs[:1])))
    assert lower.isneginf().all() and upper.isposinf().all()


def test_a_wrapped_module_keeps_its_gradients():
    calibrated = cd.calibrate(cd.wrap(layer := torch.nn.Linear(6, 6)), data := noisy(40))
    x = torch.tensor(data.inputs[:1], requires_grad=True)
    calibrated.to_torch()(x)[0][0, 2].backward()
    torch.testing.assert_close(x.grad[0].float(), layer.weight[2].detach())


def test_what_cannot_keep_its_promise_is_refused_with_the_reason():
    data, operator = noisy(60), cd.wrap(torch.nn.Identity())
    plain = cd.calibrate(operator, data)

    def calibrated(**labels):
        return cd.calibrate(operator, cd.OperatorData(data.inputs, None, data.outputs, **labels))

    cases = {
        "group": calibrated(groups=np.arange(60) % 2),
        "weight": calibrated(weights=np.ones(60)),
        "updates": plain.update(noisy(5, seed=1)),
        "needs at least 19": cd.calibrate(operator, data[:10]),
        "wrapped function": cd.calibrate(cd.wrap(lambda u: u), data),
        "Python function": cd.calibrate(operator, data, functional=lambda y: y[:, 0]),
    }
    for reason, model in cases.items():
        with pytest.raises(cd.CdeeponetError, match=reason):
            model.to_torch()
    with pytest.raises(cd.DataError, match="a row for each function"):
        plain.to_torch()(torch.ones(6))
