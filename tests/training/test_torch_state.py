"""Nothing that a user has set in torch, or does in another thread, changes a band."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_same_band, python

import cdeeponet as cd

TRAIN, CAL = cd.problem("jump", sensors=12, low_fidelity_runs=1).sample(80).split(0.5, 0.5)


def band(model, head, path):
    cd.calibrate(cd.fit(TRAIN, model, head, steps=5, device="cpu"), CAL).save(path)
    return cd.load(path, device="cpu").predict(CAL.inputs)


@pytest.mark.parametrize(
    "setting",
    [lambda: torch.device("meta"), torch.inference_mode, torch.no_grad],
    ids=["default device", "inference mode", "no gradients"],
)
@pytest.mark.parametrize(
    ("model", "head"), [("auto", "scale"), ("multifidelity", "prob"), ("local", "bayesian")]
)
def test_a_setting_around_the_calls_changes_no_band(setting, model, head, tmp_path):
    plain = band(model, head, tmp_path / "plain.zip")
    with setting():
        assert_same_band(band(model, head, tmp_path / "other.zip"), plain)


def test_a_default_device_that_was_set_before_any_import_is_ignored_and_kept():
    code = """
import torch
torch.set_default_device("meta")
import cdeeponet as cd
train, cal, test = cd.problem("pendulum", sensors=12).sample(150).split(50, 50, 50)
module = torch.nn.Linear(12, 12, device="cpu")
for operator in (cd.wrap(module), cd.wrap(torch.nn.Tanh()), cd.fit(train, steps=9)):
    metrics = cd.calibrate(operator, cal).evaluate(test)
print(metrics.relative_l2 < 0.01, torch.get_default_device())"""
    assert python(code) == "True meta"


def test_a_model_that_was_loaded_in_inference_mode_trains_a_head_outside_it(tmp_path):
    band("local", "point", tmp_path / "m.zip")
    with torch.inference_mode():
        loaded = cd.load(tmp_path / "m.zip")
        inside = loaded.center(CAL.inputs)
    operator = cd.fit(CAL, loaded.operator, steps=3)
    np.testing.assert_allclose(operator.predict(CAL.query).center[..., 0], inside)


class Dropping(cd.OperatorModel):
    def build(self, example, facts, slots):
        return DroppingNetwork(example.inputs.shape[1], slots)


class DroppingNetwork(torch.nn.Sequential):
    def __init__(self, features, slots):
        super().__init__(torch.nn.Dropout(), torch.nn.Linear(features, slots))

    def forward(self, batch):
        return super().forward(batch.inputs)[:, None, None].expand(-1, batch.size, 1, -1)


@pytest.mark.parametrize("model", ["auto", Dropping()], ids=["auto", "dropout"])
def test_one_seed_gives_one_model_in_every_thread(model):
    def upper(_):
        return cd.calibrate(cd.fit(TRAIN, model, steps=20), CAL).predict(CAL.inputs).upper

    alone = upper(0)
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(upper, range(3)):
            np.testing.assert_array_equal(found, alone)


def test_a_gpu_that_is_counted_but_does_not_work_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert cd.fit(TRAIN, "mlp", "point", steps=2).device.type == "cpu"
