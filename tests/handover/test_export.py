import json

import numpy as np
import onnxruntime
import pytest
import torch
from evolving import walks
from helpers import noisy
from scipy import special
from surrogates import CAL, TRAIN, fitted, table

import cdeeponet as cd
from cdeeponet.handover import rewrites
from cdeeponet.handover.fourier import FourierByMatrices


def assert_exports(calibrated, data, path):
    calibrated.export(path, alpha=0.1)
    session, band = onnxruntime.InferenceSession(path), calibrated.predict(data.inputs, alpha=0.1)
    for count in (1, len(data)):
        inputs = data.query.named["inputs"][:count].astype(np.float64)
        found = session.run(["center", "lower", "upper"], {"inputs": inputs})
        expected = np.stack([band.center, band.lower, band.upper])[:, :count]
        assert np.abs(found - expected).mean() < 0.01 * band.width.mean()
    unusable = np.r_[np.full_like(inputs[:1], np.nan), inputs[:1]]
    ends = np.isnan(session.run(None, {"inputs": unusable}))
    assert ends[:, 0].all() and not ends[:, 1].any()
    return session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(("model", "head"), [("deeponet", "ensemble"), ("spectral", "scale")])
def test_the_runtime_gives_the_band_for_any_batch(model, head, tmp_path):
    assert_exports(cd.calibrate(fitted(model, head), CAL), TRAIN, tmp_path / "m.onnx")


@pytest.mark.parametrize(("model", "shape"), [("unet", (9, 10)), ("stepper", (3,))])
def test_so_it_does_for_grids_and_trajectories(model, shape, tmp_path):
    train, cal = cd.trajectories(walks(50, 3, *shape)).split(0.5, 0.5)
    assert_exports(cd.calibrate(cd.fit(train, model, steps=5), cal), train, tmp_path / "m.onnx")


def test_the_file_carries_names_and_the_promise_but_no_paths(tmp_path):
    calibrated, new = cd.fit_and_calibrate(table(60), "gp", steps=8), table(7, seed=1)
    metadata = assert_exports(calibrated, new, path := tmp_path / "m.onnx")
    assert metadata["promise"] == calibrated.predict(new.inputs, alpha=0.1).promise
    assert json.loads(metadata["outputs"])["channels"] == ["stress", "sag"]
    assert json.loads(metadata["inputs"])["inputs"]["columns"][:2] == ["load", "tilt"]
    assert b".py" not in path.read_bytes()


def test_a_model_that_is_nearly_exact_keeps_its_digits(tmp_path):
    x = np.random.default_rng(0).uniform(1, 3, (90, 2))
    runs = cd.OperatorData(x, (), 60 / (x[:, 0] * x[:, 1] ** 2))
    assert_exports(cd.fit_and_calibrate(runs[:80], "gp", steps=20), runs[80:], tmp_path / "m.onnx")


def test_a_graph_that_would_give_another_band_is_not_written(tmp_path, monkeypatch):
    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if x.abs().max() < 100 else 0 * x

    with pytest.raises(cd.GuaranteeError, match="branches"):
        cd.calibrate(cd.wrap(Branching()), noisy(40)).export(tmp_path / "m.onnx")
    monkeypatch.setitem(rewrites.REWRITES, torch.ops.aten.sinh.default, torch.exp)
    monkeypatch.setattr(Branching, "forward", lambda _, x: x.sinh())
    with pytest.raises(cd.GuaranteeError, match="would differ"):
        cd.calibrate(cd.wrap(Branching()), noisy(40)).export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_rounding_that_shows_in_the_band_widens_it():
    module = cd.calibrate(cd.wrap(torch.nn.Identity()), noisy(40)).to_torch()
    band, shift = module.band, 0.01 * module.band.width.mean()
    ends = np.stack([band.center, band.lower, band.upper])
    assert module.margin_for(lambda _: ends + shift / 10, "Here") == 0
    assert module.margin_for(lambda _: ends + shift, "Here") > shift


def test_the_command_replaces_only_its_own_files(cli, tmp_path):
    cd.calibrate(fitted("deeponet", "point"), CAL).save(model := tmp_path / "m.zarr.zip")
    (theirs := tmp_path / "theirs.onnx").write_text("another model")
    assert "not written by cdeeponet" in cli("export", model, "--out", theirs).stderr
    for _ in range(2):
        assert cli("export", model, "--out", tmp_path / "ours.onnx").exit_code == 0


def test_the_rewritten_error_function_has_double_precision():
    x = np.linspace(-8, 8, 1001)
    found = rewrites.REWRITES[torch.ops.aten.erf.default](torch.tensor(x))
    np.testing.assert_allclose(found, special.erf(x), atol=1e-13)


@pytest.mark.parametrize("lengths", [(6, 7), (12, 14)])
def test_transforms_by_matrices_are_those_of_torch(lengths):
    x = torch.randn(2, 6, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    gains = torch.fft.rfftn(x[0], lengths).real * (1 + 0.5j)
    expected = torch.fft.irfftn(torch.fft.rfftn(x, lengths) * gains, lengths)
    with FourierByMatrices():
        found = torch.fft.irfftn(torch.fft.rfftn(x, lengths) * gains, lengths)
    torch.testing.assert_close(found, expected)
