import numpy as np
import onnxruntime
import pytest
import torch
from evolving import walks
from helpers import assert_covers, assert_same_band, noisy
from surrogates import table

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet.training.cuda_graph import CudaGraph

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TRAIN, CAL = cd.problem("jump", sensors=24).sample(150).split(0.6, 0.4)
NETWORKS = ["deeponet", "exdeeponet", "mlp", "local", "spectral", "multifidelity", "auto"]
STATES = [(3,), (12,), (12, 12)]
HEADS = ["point", "scale", "prob", "quantile", "bayesian", "ensemble"]


@gpu
@pytest.mark.parametrize(
    ("model", "head"),
    [(m, h) for m in NETWORKS for h in HEADS]
    + [(m, h) for m in ("kernel", "gp", "coordinate") for h in HEADS[:4]],
)
def test_a_model_trained_on_a_gpu_gives_its_bands_on_the_cpu(model, head, tmp_path):
    calibrated = cd.calibrate(cd.fit(TRAIN, model, head, steps=8), CAL)
    assert all(
        part.device.type == "cuda"
        for part in calibrated.operator.components
        if isinstance(part, toolkit.TensorOperator)
    )
    calibrated.save(tmp_path / "m.zarr.zip")
    band = cd.load(tmp_path / "m.zarr.zip", device="cpu").predict(CAL.inputs)
    np.testing.assert_allclose(
        band.upper, calibrated.predict(CAL.inputs).upper, rtol=1e-5, atol=1e-4
    )


@gpu
@pytest.mark.parametrize(
    ("model", "shape"), [("unet", (12, 12)), *[("stepper", s) for s in STATES]]
)
def test_grids_and_trajectories_give_their_bands_on_the_cpu(model, shape, tmp_path):
    train, cal = cd.trajectories(walks(60, 4, *shape)).split(0.5, 0.5)
    calibrated = cd.calibrate(cd.fit(train, model, steps=8), cal)
    calibrated.save(tmp_path / "m.zarr.zip")
    band = cd.load(tmp_path / "m.zarr.zip", device="cpu").predict(cal.inputs)
    np.testing.assert_allclose(band.upper, calibrated.predict(cal.inputs).upper, atol=1e-3)


@gpu
@pytest.mark.parametrize("model", ["mesh", "auto"])
def test_meshes_give_their_bands_on_the_cpu(model, tmp_path):
    train, cal = cd.problem("plate", spacing=0.1).sample(50).split(0.5, 0.5)
    calibrated = cd.calibrate(cd.fit(train, model, steps=8), cal)
    calibrated.save(tmp_path / "m.zarr.zip")
    band = cd.load(tmp_path / "m.zarr.zip", device="cpu").predict(cal.inputs, cal.coords)
    on_the_gpu = calibrated.predict(cal.inputs, cal.coords)
    np.testing.assert_allclose(band.upper, on_the_gpu.upper, rtol=1e-3, atol=1e-3)


@gpu
@pytest.mark.parametrize("model", ["deeponet", "spectral", "gp", "kernel"])
def test_a_model_on_a_gpu_is_handed_over(model, tmp_path):
    runs = table(60) if model == "gp" else cd.problem("burgers").sample(60)
    calibrated, x = cd.fit_and_calibrate(runs, model, steps=8), runs.query.flat()[:3]
    band, inputs = calibrated.predict(runs[:3].inputs), torch.tensor(x, device="cuda")
    upper = calibrated.to_torch()(inputs.requires_grad_())[2]
    assert upper.is_cuda and torch.autograd.grad(upper.sum(), inputs)[0].abs().sum() > 0
    calibrated.export(tmp_path / "m.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["upper"], {"inputs": x})
    for found in (upper.detach().cpu(), exported):
        np.testing.assert_allclose(found, band.upper, atol=0.01 * band.width.mean())


@gpu
def test_coarse_products_that_the_user_turned_on_change_no_band():
    calibrated = cd.calibrate(cd.fit(TRAIN, "spectral", steps=8), CAL)
    plain = calibrated.predict(CAL.inputs)
    torch.set_float32_matmul_precision("medium")
    try:
        assert_same_band(calibrated.predict(CAL.inputs), plain)
    finally:
        torch.set_float32_matmul_precision("highest")


@gpu
@pytest.mark.parametrize("model", ["deeponet", "local"])
def test_replayed_steps_are_the_plain_steps(model, monkeypatch):
    replays, call = [], CudaGraph.__call__
    monkeypatch.setattr(CudaGraph, "__call__", lambda *a: (replays.append(a[0]), call(*a))[1])
    replayed = cd.fit(TRAIN, model, "point", steps=30).predict(CAL.query).center
    assert not replays[-1].waits
    monkeypatch.setattr(CudaGraph, "__call__", lambda replay, batch: replay.step(batch))
    plain = cd.fit(TRAIN, model, "point", steps=30).predict(CAL.query).center
    np.testing.assert_allclose(replayed, plain, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_own_points_an_equation_and_a_half_precision_module_cover_new_functions(device):
    problem = cd.problem("pendulum", sensors=24)
    train, cal, test = problem.sample(900, points=2).split(300, 300, 300)
    for options in ({}, {"model": "deeponet", "physics": problem}):
        operator = cd.fit(train, steps=200, batch_size=64, device=device, **options)
        metrics = cd.calibrate(operator, cal).evaluate(test, alpha=0.2)
        assert_covers(metrics)
        assert metrics.error_by_channel[0] < 0.2 * metrics.error_of_mean_by_channel[0]
    module = torch.nn.Linear(6, 6, bias=False)
    torch.nn.init.eye_(module.weight)
    cal, test = noisy(600).split(0.5, 0.5)
    metrics = cd.calibrate(cd.wrap(module.to(device, torch.float16)), cal).evaluate(test)
    assert_covers(metrics)
    assert metrics.width == pytest.approx(2 * 1.96 * 0.1, rel=0.1)


def test_reduced_precision_around_a_call_changes_no_band():
    def band():
        return cd.calibrate(cd.fit(TRAIN, "local", steps=5), CAL).predict(CAL.inputs)

    plain = band()
    with torch.autocast("cuda" if torch.cuda.is_available() else "cpu", torch.bfloat16):
        assert_same_band(band(), plain)
