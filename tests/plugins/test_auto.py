import numpy as np
import pytest
import torch
from helpers import assert_same_band, noisy

import cdeeponet as cd
from cdeeponet_plugins.models.entries import Entry, stack

pytestmark = pytest.mark.usefixtures("fresh_registry")


def test_a_smooth_operator_goes_to_the_kernel_without_a_race(pendulum):
    reason = cd.fit(pendulum[0], head="point").origin.notes["Chosen"]
    assert reason.startswith("kernel") and "deeponet" not in reason


def test_moving_fronts_go_to_the_local_model():
    train = cd.problem("burgers", sensors=32).sample(100)
    assert cd.fit(train, head="point", steps=300).origin.notes["Chosen"].startswith("local")


def test_a_third_party_can_win_and_a_broken_one_is_skipped():
    class Echo(torch.nn.Module):
        def forward(self, batch):
            return batch.inputs[..., None, None].sign()

    class Signs(cd.OperatorModel):
        def build(self, example, facts, slots):
            return Echo()

    class Broken(cd.OperatorModel):
        def build(self, example, facts, slots):
            raise RuntimeError("no licence server")

    cd.register("signs", Signs)
    cd.register("broken", Broken)
    u = np.random.default_rng(0).choice([-1.0, -0.5, 0.5, 1.0], size=(100, 30))
    notes = cd.fit(cd.OperatorData(u, None, np.sign(u)), head="point", steps=5).origin.notes
    assert notes["Chosen"].startswith("signs")
    assert notes["Skipped"] == "broken: no licence server"


def test_independent_errors_are_stacked_evenly():
    data, rng = noisy(500), np.random.default_rng(1)
    guesses = [cd.Prediction(data.values + rng.normal(size=data.values.shape)) for _ in range(2)]
    entries = [Entry("any", None, cd.Fit(None, data, guess)) for guess in guesses]
    share, score, _ = stack(*entries)
    assert (share, score / entries[0].score) == pytest.approx((0.5, 0.5**0.5), abs=0.06)


@pytest.mark.parametrize("head", ["scale", "prob", "quantile", "ensemble", "bayesian"])
def test_every_head_works_with_the_default_and_repeats(head):
    train, cal = noisy(80).split(0.5, 0.5)
    first, again = (cd.calibrate(cd.fit(train, head=head, steps=6), cal) for _ in range(2))
    assert_same_band(first.predict(cal.inputs), again.predict(cal.inputs))


U = np.random.default_rng(0).normal(size=(60, 6))


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        (U, np.full((60, 6), 3.0)),
        (U, np.zeros((60, 6))),
        (U[:, 0], U),
        (U, U[:, 0]),
        (U[np.arange(60) // 2], U),
        ((10 * U).astype(int), U.astype("f2")),
        (1e-150 * U, 1e150 * U),
        (U > 0, U > 1),
        (np.c_[U, np.ones(60)], U),
    ],
    ids=[
        "constant",
        "zero",
        "one sensor",
        "one point",
        "repeats",
        "small types",
        "scales",
        "flags",
        "dead sensor",
    ],
)
def test_odd_data_gives_a_finite_band_that_covers(inputs, outputs):
    train, cal, test = cd.OperatorData(inputs, None, outputs).split(0.3, 0.4, 0.3)
    operator = cd.fit(train, steps=6)
    band, metrics = cd.calibrate(operator, cal).assess(test, alpha=0.2)
    assert "Skipped" not in operator.origin.notes
    assert np.isfinite(band.width).all()
    assert metrics.coverage >= metrics.expected_range[0]
