import numpy as np
import pytest
import torch
from helpers import assert_same_band, noisy

import cdeeponet as cd
from cdeeponet_plugins.models.auto import Auto

pytestmark = pytest.mark.usefixtures("fresh_registry")


def test_a_smooth_operator_goes_to_the_kernel_and_no_network_is_tried(pendulum):
    reason = cd.fit(pendulum[0], head="point").origin.notes["Chosen"]
    assert reason.startswith("kernel") and "deeponet" not in reason


def test_moving_fronts_go_to_the_spectral_model():
    train = cd.problem("burgers", sensors=32).sample(100)
    assert cd.fit(train, head="point", steps=300).origin.notes["Chosen"].startswith("spectral")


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


class Constant(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.level = torch.nn.Parameter(torch.randn(()))

    def forward(self, batch):
        return self.level.expand(len(batch), batch.size, batch.channels, 1)


class UselessNetwork(cd.OperatorModel):
    training: cd.Training = cd.Training(held_out=0.03)

    def build(self, example, facts, slots):
        return Constant()


class UselessFit(cd.OperatorModel):
    def fit(self, data, context):
        return cd.wrap(lambda inputs, coords: np.zeros((len(inputs), len(coords))))


@pytest.mark.parametrize("points", [None, 8], ids=["grid", "own points"])
def test_useless_models_change_no_band(points):
    train, cal = cd.problem("burgers", sensors=24).sample(380, points=points).split(320, 60)

    def band():
        operator = cd.fit(train, steps=100)
        return operator.origin.notes, cd.calibrate(operator, cal).predict(cal.inputs, cal.coords)

    _, alone = band()
    cd.register("a-network", UselessNetwork)
    cd.register("a-fit", UselessFit)
    notes, beside = band()
    assert "a-network" in notes["Chosen"]
    assert_same_band(alone, beside)


def test_the_choice_follows_the_alpha_in_use():
    """One model is a little off for all functions, the other far off for one in five."""

    class Blurred(cd.OperatorModel):
        def fit(self, data, context):
            return cd.wrap(lambda inputs: inputs + 1)

    class Erratic(cd.OperatorModel):
        def fit(self, data, context):
            return cd.wrap(lambda inputs: inputs + 1.5 * (inputs[:, :1] > 0.84))

    cd.register("blurred", Blurred)
    cd.register("erratic", Erratic)
    for alpha, expected in [(0.02, "blurred"), (0.6, "erratic")]:
        operator = cd.fit(noisy(290), Auto(candidates=["blurred", "erratic"]), "point", alpha=alpha)
        assert operator.origin.notes["Chosen"].startswith(expected)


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
