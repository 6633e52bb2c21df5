import numpy as np
import pytest
import torch
from helpers import assert_same_band, noisy

import cdeeponet as cd

DATA = noisy(600)


class Watched(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.calls = torch.nn.Sequential(torch.nn.Linear(6, 6), torch.nn.Dropout()), []

    def forward(self, inputs, coords):
        self.calls.append((len(inputs), inputs.dtype, coords.shape, torch.is_grad_enabled()))
        return self.layers(inputs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_module_runs_in_batches_in_evaluation_mode_and_in_its_own_precision(dtype):
    module = Watched().to(dtype)
    calibrated = cd.calibrate(cd.wrap(module, batch_size=250), DATA)
    assert module.calls == [(n, dtype, (6, 1), False) for n in (250, 250, 100)]
    assert module.layers[1].training
    assert_same_band(calibrated.predict(DATA.inputs), calibrated.predict(torch.tensor(DATA.inputs)))
    assert "consistent" in calibrated.evaluate(noisy(600, seed=1)).verdict


def test_a_calibration_reopens_with_its_module_and_with_no_other(tmp_path):
    module, path = torch.nn.Linear(6, 6), tmp_path / "m.zarr.zip"
    calibrated = cd.calibrate(cd.wrap(module), DATA)
    calibrated.save(path)
    assert_same_band(cd.load(path, module).predict(DATA.inputs), calibrated.predict(DATA.inputs))
    with pytest.raises(cd.GuaranteeError, match="not the model that was calibrated"):
        cd.load(path, torch.nn.Linear(6, 6))


@pytest.mark.parametrize(
    ("arrays", "function"),
    [
        (lambda u: {"center": u, "spread": 1 + u**2}, lambda u: (u, 1 + u**2)),
        (lambda u: {"lower": u - 1, "upper": u + u**2}, lambda u: (u - 1, u + u**2)),
        (lambda u: {"upper": u + 2, "center": u, "lower": u - 1}, lambda u: (u - 1, u, u + 2)),
    ],
    ids=["spread", "two quantiles", "three"],
)
def test_bare_predictions_give_the_bands_of_their_function(arrays, function, tmp_path):
    given, path = arrays(DATA.inputs), tmp_path / "m.zarr.zip"
    cd.calibrate(cd.Given(), cd.OperatorData(given, None, DATA.outputs), "cqr").save(path)
    bare = cd.load(path).predict(given)
    cd.calibrate(cd.wrap(function, quantiles="lower" in given), DATA, "cqr").save(path)
    np.testing.assert_equal(bare.upper, cd.load(path, function).predict(DATA.inputs).upper)


@pytest.mark.parametrize(
    "around", [torch.nn.DataParallel, lambda module: torch.compile(module, backend="eager")]
)
def test_a_parallel_or_compiled_module_gets_the_coordinates_that_it_takes(around):
    for module in (Watched(), torch.nn.Linear(6, 6)):
        plain, wrapped = (cd.wrap(own).predict(DATA.query) for own in (module, around(module)))
        np.testing.assert_array_equal(wrapped.center, plain.center)


def test_a_model_that_needs_more_arguments_is_told_how_to_get_them():
    def geometry_informed(input_geom, latent_queries, output_queries, x=None):
        raise AssertionError

    with pytest.raises(cd.SettingsError, match=r"also needs output_queries\. Wrap a function"):
        cd.wrap(geometry_informed)


@pytest.mark.parametrize("grid", [(3,), (3, 3), (4, 5)])
@pytest.mark.parametrize("input_channels", [(), (3,)])
def test_channels_first_moves_the_axis_both_ways_and_is_saved(grid, input_channels, tmp_path):
    layer = (torch.nn.Conv1d if len(grid) == 1 else torch.nn.Conv2d)(*input_channels or [1], 3, 1)
    inputs = np.random.default_rng(0).normal(size=(30, *grid, *input_channels))
    weight, bias = layer.weight.detach().numpy().reshape(3, -1), layer.bias.detach().numpy()
    outputs = inputs.reshape(30, *grid, -1) @ weight.T + bias
    data = cd.OperatorData(inputs, tuple(map(np.arange, grid)), outputs + 0.01)
    cd.calibrate(cd.wrap(layer, channels_first=True), data).save(tmp_path / "m.zip")
    np.testing.assert_allclose(
        cd.load(tmp_path / "m.zip", layer).center(inputs), outputs, atol=1e-5
    )
