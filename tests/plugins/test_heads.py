import numpy as np
import pytest
import torch
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet_plugins.heads.bayesian import Bayesian
from cdeeponet_plugins.heads.members import Ensemble
from cdeeponet_plugins.heads.quantile import Quantile
from cdeeponet_plugins.models.deeponet import BranchAndTrunk

HEADS = ["point", "scale", "prob", "quantile", Bayesian(samples=4), Ensemble(members=2)]


@pytest.fixture(scope="module")
def jump():
    return cd.problem("jump", sensors=8, low_fidelity_runs=1).sample(500).split(100, 200, 200)


@pytest.mark.parametrize("model", ["deeponet", "exdeeponet", "mlp", "multifidelity", "local"])
@pytest.mark.parametrize("head", HEADS, ids=lambda h: h if isinstance(h, str) else type(h).__name__)
def test_every_combination_covers_and_survives_saving(jump, model, head, tmp_path):
    train, cal, test = jump
    operator = cd.fit(train, model, head, steps=12)
    for score in ["residual"] if head == "point" else ["residual", "normalized", "cqr"]:
        calibrated = cd.calibrate(operator, cal, score)
        assert 0.8 < calibrated.evaluate(test, alpha=0.1).coverage < 0.97
    calibrated.save(tmp_path / "m.zarr.zip")
    loaded = cd.load(tmp_path / "m.zarr.zip")
    assert_same_band(loaded.predict(test.inputs), calibrated.predict(test.inputs))


def skewed(n=3000):
    rng = np.random.default_rng(0)
    u = rng.uniform(size=(n, 1))
    return cd.OperatorData(u, None, u + (0.05 + u) * rng.exponential(size=(n, 3)))


@pytest.mark.parametrize("smoothing", [0, 0.02])
def test_quantiles_land_at_their_levels(smoothing):
    train, test = skewed().split(0.7, 0.3)
    head = Quantile(alpha=0.2, smoothing=smoothing)
    found = cd.fit(train, "mlp", head, steps=400).predict(test.query)
    assert np.mean(test.values < found.center - found.below) == pytest.approx(0.1, abs=0.04)
    assert np.mean(test.values > found.center + found.above) == pytest.approx(0.1, abs=0.04)


def test_quantiles_cannot_cross():
    _, below, above = Quantile().read(torch.linspace(-1e6, 1e6, 60).view(1, 4, 5, 1, 3))
    assert (below > 0).all() and (above > 0).all()


def test_the_smoothed_pinball_loss_keeps_its_sides():
    losses = Quantile(smoothing=0.5).pinball(torch.tensor([-2, -0.2, 0.2, 2]), 0.9)
    assert losses.tolist() == pytest.approx([0.175, 0.004, 0.036, 1.575])


def test_post_hoc_heads_keep_a_wrapped_centre_and_narrow_its_band():
    train, cal, test = skewed().split(0.4, 0.3, 0.3)
    frozen, scores = cd.wrap(lambda u, x: np.repeat(1.7 * u, 3, axis=1)), {}
    for head in ("point", "scale", "prob", "quantile"):
        band, metrics = cd.calibrate(cd.fit(train, frozen, head), cal).assess(test, alpha=0.05)
        np.testing.assert_array_equal(band.center[:, :1], 1.7 * test.inputs)
        assert 0.93 < metrics.coverage < 0.97
        scores[head] = metrics.interval_score
    assert scores["quantile"] < scores["scale"] < 0.9 * scores["point"]


def test_a_post_hoc_head_remembers_both_training_sets(fitted, pendulum):
    train, second, _ = pendulum
    operator = cd.fit(second, fitted, "quantile", steps=5)
    for used in (train, second):
        with pytest.raises(cd.GuaranteeError):
            cd.calibrate(operator, used)
    cd.calibrate(fitted, second)
    with pytest.raises(cd.DataError, match="has not seen"):
        cd.fit(train, fitted, "scale")


@pytest.mark.parametrize("head", ["bayesian", "ensemble"])
def test_heads_that_vary_weights_refuse_a_frozen_model(fitted, pendulum, head):
    with pytest.raises(cd.SettingsError, match="none to vary"):
        cd.fit(pendulum[1], fitted, head)


def test_members_run_in_one_pass_over_blocks_of_bounded_size(pendulum, monkeypatch):
    operator = cd.fit(pendulum[0], "deeponet", Bayesian(samples=6), steps=30)
    assert operator.origin.notes["Swap rate"].endswith("%")
    assert {len(weights) for weights in operator.weights.values()} == {6}
    sizes, forward = [], BranchAndTrunk.forward
    monkeypatch.setattr(
        BranchAndTrunk, "forward", lambda s, b: sizes.append(len(b)) or forward(s, b)
    )
    for n in (10, 3000, 6000):
        operator.predict(cd.problem("pendulum", sensors=24).sample(n).query)
        assert len(sizes) == 1 if n == 10 else max(sizes) < 3000
