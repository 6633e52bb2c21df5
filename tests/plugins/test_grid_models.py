"""The unet and spectral models, and the published problems."""

import numpy as np
import pytest
import torch
from helpers import assert_same_band
from scipy.ndimage import gaussian_filter

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.images import Image
from cdeeponet_plugins.models.layer_sizes import LayerSizes
from cdeeponet_plugins.models.spectral import Spectral
from cdeeponet_plugins.models.unet import UNet
from cdeeponet_plugins.problems import published


def fields(*shape, runs=60, seed=0):
    noise = np.random.default_rng(seed).normal(size=(runs, *shape))
    smooth = gaussian_filter(noise, [0, *[1.5] * len(shape)], mode="wrap")
    return smooth / smooth.std()


def error_of(data, model, steps):
    train, test = data.split(0.8, 0.2)
    errors = cd.fit(train, model, "point", steps=steps).predict(test.query).center - test.values
    return errors[test.observed].std() / test.values[test.observed].std()


@pytest.mark.parametrize("grid", [(37, 41), (7, 9, 11)])
def test_odd_sizes_channels_parameters_and_masks(grid):
    a, b, gain = fields(*grid), fields(*grid, seed=1), np.linspace(0.5, 1.5, 60)
    outputs = np.stack([a * gain.reshape(-1, *[1] * len(grid)), np.roll(b, 1, axis=1)], axis=-1)
    mask = np.random.default_rng(0).random(a.shape) < 0.7
    axes = tuple(np.linspace(0, 1, size) for size in grid)
    inputs = {"fields": np.stack([a, b], axis=-1), "gain": gain}
    data = cd.OperatorData(inputs, axes, np.where(mask[..., None], outputs, 1e6), mask=mask)
    assert error_of(data, UNet(width=12, training={"batch_size": 4, "rate": 0.02}), 150) < 0.2


def test_auto_takes_the_unet_on_a_large_grid_and_saves_it(tmp_path):
    a = fields(40, 40, runs=80)
    train, cal = cd.OperatorData(a, None, np.tanh(2 * np.roll(a, 2, axis=1))).split(50, 30)
    calibrated = cd.calibrate(cd.fit(train, steps=60), cal)
    assert calibrated.operator.origin.notes["Chosen"].startswith("unet")
    calibrated.save(tmp_path / "m.zip")
    assert_same_band(*(own.predict(a[:2]) for own in (calibrated, cd.load(tmp_path / "m.zip"))))


def test_the_spectral_layers_grow_no_faster_than_their_input():
    with toolkit.seeded(0):
        layers = Spectral().layers(LayerSizes((32,), [True], 1, 1, 1))
        torch.nn.init.normal_(layers.project.weight)
    a, conditions = torch.tensor(fields(32, runs=4)[..., None]).float(), torch.zeros(4, 1)
    large, larger = (layers(gain * a, conditions).abs().max() for gain in (100, 1000))
    assert larger < 20 * large


def test_true_symmetries_are_adopted_and_false_ones_are_not():
    a = fields(32, runs=200)
    data = cd.OperatorData(a, None, a * (np.roll(a, 1, axis=1) - np.roll(a, -1, axis=1)))
    weights = cd.fit(data, "spectral", "point", steps=250).weights
    # A reflection negates the output, whichever sign the input gets.
    assert weights["images.forms"].tolist() in ([[2, 0]], [[3, 0]])
    assert weights["images.shifted"].tolist() == [[1]]


@pytest.mark.parametrize(
    ("model", "grid"), [("spectral", (24,)), ("local", (24,)), ("unet", (9, 10))]
)
def test_a_descending_coordinate_is_learned_as_well(model, grid):
    axes = tuple(np.linspace(1, 0, size) for size in grid[:1]) + tuple(map(np.arange, grid[1:]))
    a = fields(*grid)
    assert error_of(cd.OperatorData(a, axes, np.tanh(a)), model, 60) < 0.1


def test_an_image_is_undone():
    image = Image((1,), ((1, 1), (3, 2)), ((1, 2), (2, 3)), -1, -1)
    values = torch.arange(128.0).view(1, 4, 4, 4, 2)
    assert not torch.equal(image.of(values), values)
    assert torch.equal(image.undone(image.of(values)), values)


def test_the_darcy_pressure_solves_its_equation():
    a = np.random.default_rng(0).choice([3.0, 12.0], (2, 17, 17))
    u, outflow = published.pressure(a), 0
    for axis, shift in [(1, 1), (1, -1), (2, 1), (2, -1)]:
        outflow += (a + np.roll(a, shift, axis)) / 2 * (u - np.roll(u, shift, axis)) * 16**2
    np.testing.assert_allclose(outflow[:, 1:-1, 1:-1], 1, atol=1e-4)


def test_the_burgers_solution_agrees_with_stepping_in_time():
    start, end = published.burgers_by_cole_hopf(np.array([[0.3 + 0.2j, -0.1j, 0.05]]), 0.1)
    k, spectrum = np.arange(65), np.fft.rfft(start[0, ::8])
    for _ in range(5000):
        change = -0.5j * k * np.fft.rfft(np.fft.irfft(spectrum) ** 2) - 0.1 * k**2 * spectrum
        spectrum += change / 5000
    np.testing.assert_allclose(np.fft.irfft(spectrum), end[0, ::8], atol=5e-4)
