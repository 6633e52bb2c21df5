import numpy as np
import pytest
import torch
from helpers import assert_same_band

import cdeeponet as cd
from cdeeponet_plugins.heads.bayesian import Bayesian
from cdeeponet_plugins.heads.ensemble import Ensemble
from cdeeponet_plugins.heads.quantile import Quantile
from cdeeponet_plugins.models.deeponet import BranchAndTrunk
from cdeeponet_plugins.models.multifidelity import MultiFidelity

HEADS = ["point", "scale", "prob", "quantile", Bayesian(samples=4), Ensemble(members=2)]
SMALL = {"width": 16, "depth": 1, "training": {"rate": 5e-2}}
QUICK = {
    name: cd.resolve(cd.OperatorModel, name, **SMALL)
    for name in ("deeponet", "exdeeponet", "mlp", "local")
}
QUICK["multifidelity"] = MultiFidelity(low=QUICK["deeponet"], difference=QUICK["deeponet"])


@pytest.fixture(scope="module")
def uneven_noise():
    """A smooth operator, with noise that is twenty times larger at one end than at the other."""

    def draw(n, seed, noise, **more):
        rng, x = np.random.default_rng(seed), np.linspace(0, 1, 8)
        inputs = rng.normal(size=(n, 2)) @ [np.ones(8), x]
        outputs = inputs * (1 + x) + noise * (0.05 + x**2) * rng.normal(size=inputs.shape)
        return cd.OperatorData(inputs, x, outputs, **more)

    return draw(1000, 0, 0.3, low_fidelity=draw(100, 1, 0)).split(300, 300, 400)


@pytest.mark.parametrize("model", QUICK)
@pytest.mark.parametrize("head", HEADS, ids=lambda h: h if isinstance(h, str) else type(h).__name__)
def test_every_combination_learns_covers_and_survives_saving(uneven_noise, model, head, tmp_path):
    train, cal, test = uneven_noise
    operator = cd.fit(train, QUICK[model], head, steps=200)
    prediction, truth = operator.predict(test.query), test.inputs * (1 + test.coords)
    assert (prediction.center[..., 0] - truth).std() < 0.06 * truth.std()
    if head in ("scale", "prob", "quantile"):
        width = (prediction.below + prediction.above).mean(axis=(0, 2))
        assert width[-1] > 3 * width[0]
    for score in ["residual"] if head == "point" else ["residual", "normalized", "cqr"]:
        calibrated = cd.calibrate(operator, cal, score)
        assert calibrated.evaluate(test, alpha=0.1).coverage == pytest.approx(0.9, abs=0.03)
    calibrated.save(tmp_path / "m.zarr.zip")
    loaded = cd.load(tmp_path / "m.zarr.zip")
    assert_same_band(loaded.predict(test.inputs), calibrated.predict(test.inputs))


def test_an_ensemble_of_closed_forms_disagrees_where_there_were_no_functions(uneven_noise):
    train, _, test = uneven_noise
    operator = cd.fit(train[:40], "kernel", Ensemble(members=4, add_noise=False), steps=5)
    near, far = (operator.predict(cd.Query(k * test.inputs, test.domain)).above for k in (0.3, 5))
    assert far.mean() > 3 * near.mean() > 1e-3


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
    with pytest.raises(cd.SettingsError, match="Use the scale, prob"):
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
