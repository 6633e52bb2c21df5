import numpy as np
import pytest
import torch
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet.training.replay import Replay

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TRAIN, CAL = cd.problem("jump", sensors=24).sample(150).split(0.6, 0.4)
NETWORKS = ["deeponet", "exdeeponet", "mlp", "local", "multifidelity", "auto"]
HEADS = ["point", "scale", "prob", "quantile", "bayesian", "ensemble"]


@gpu
@pytest.mark.parametrize(
    ("model", "head"),
    [(m, h) for m in NETWORKS for h in HEADS] + [("kernel", h) for h in HEADS[:4]],
)
def test_a_model_trained_on_a_gpu_gives_its_bands_on_the_cpu(model, head, tmp_path):
    calibrated = cd.calibrate(cd.fit(TRAIN, model, head, steps=8), CAL)
    assert calibrated.operator.device.type == "cuda"
    calibrated.save(tmp_path / "m.zarr.zip")
    band = cd.load(tmp_path / "m.zarr.zip", device="cpu").predict(CAL.inputs)
    np.testing.assert_allclose(band.upper, calibrated.predict(CAL.inputs).upper, atol=1e-6)


@gpu
@pytest.mark.parametrize("model", ["deeponet", "local"])
def test_replayed_steps_are_the_plain_steps(model, monkeypatch):
    replays, call = [], Replay.__call__
    monkeypatch.setattr(Replay, "__call__", lambda *a: (replays.append(a[0]), call(*a))[1])
    replayed = cd.fit(TRAIN, model, "point", steps=30).predict(CAL.query).center
    assert not replays[-1].waits
    monkeypatch.setattr(Replay, "__call__", lambda replay, batch: replay.step(batch))
    plain = cd.fit(TRAIN, model, "point", steps=30).predict(CAL.query).center
    np.testing.assert_allclose(replayed, plain, atol=1e-4)


@gpu
def test_own_points_an_equation_and_a_wrapped_module_work_on_a_gpu():
    problem = cd.problem("pendulum", sensors=24)
    train, cal = problem.sample(200, points=2).split(0.5, 0.5)
    for operator in (cd.fit(train, steps=20), cd.fit(train, "deeponet", steps=9, physics=problem)):
        assert cd.calibrate(operator, cal).evaluate(cal).coverage >= 0.95
    module = torch.nn.Linear(24, 24).to("cuda", torch.float16)
    assert cd.calibrate(cd.wrap(module), CAL).evaluate(CAL).coverage >= 0.95


def test_reduced_precision_around_a_call_changes_no_band():
    def band():
        return cd.calibrate(cd.fit(TRAIN, "local", steps=5), CAL).predict(CAL.inputs)

    plain = band()
    with torch.autocast("cuda" if torch.cuda.is_available() else "cpu", torch.bfloat16):
        assert_same_band(band(), plain)
