import numpy as np
import pytest
import torch

import cdeeponet as cd
from cdeeponet import testing


@pytest.mark.parametrize("name", cd.names(cd.OperatorModel))
def test_every_model_conforms(name):
    testing.check_model(name)


@pytest.mark.parametrize("name", cd.names(cd.UncertaintyHead))
def test_every_head_conforms(name):
    testing.check_head(name)


@pytest.mark.parametrize("name", cd.names(cd.ScoreFunction))
def test_every_score_conforms(name):
    testing.check_score(name, examples=10)


@pytest.mark.parametrize("name", cd.names(cd.Problem))
def test_every_problem_conforms(name):
    testing.check_problem(name)


class Flawed(torch.nn.Module):
    def __init__(self, flaw, slots):
        super().__init__()
        self.flaw, self.layer = flaw, torch.nn.Linear(1, slots)
        self.noise = np.random.default_rng().normal() * (flaw == "seed")

    def forward(self, batch):
        x = batch.inputs.view(len(batch), -1, 2, 1)[:, : batch.size]
        x = x - x.mean(0) if self.flaw == "batch" else x
        return self.layer(x)[..., 0] if self.flaw == "shape" else self.layer(x) + self.noise


class FlawedModel(cd.OperatorModel):
    flaw: str

    def suits(self, data):
        return self.flaw == "boast" or data.channels == 2

    def build(self, example, facts, slots):
        return Flawed(self.flaw, slots)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("batch", "alone than in a batch"),
        ("seed", "two operators"),
        ("shape", r"\(N, P, C, slots\)"),
        ("boast", "mesh of 2000 points, which it says it suits"),
    ],
)
def test_a_flawed_model_is_told_why(flaw, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_model(FlawedModel(flaw=flaw))


class Mean(cd.Operator):
    def __init__(self, mean, flaw):
        self.mean, self.flaw = mean, flaw

    def predict(self, query):
        values = np.broadcast_to(self.mean, (len(query), query.domain.size, len(self.mean)))
        x = query.domain.points[..., :1]
        flaws = {
            "order": np.arange(query.domain.size)[:, None],
            "blocks": x.mean(axis=1, keepdims=True) if query.domain.size > 512 else 0,
            "padding": 0 if query.domain.shared else query.domain.size,
        }
        return cd.Prediction(values + flaws.get(self.flaw, x))

    def state(self):
        return {"mean": self.mean + (self.flaw == "state"), "flaw": self.flaw}

    @classmethod
    def restore(cls, state, parts, device):
        return cls(state["mean"], state["flaw"])


class FlawedFit(cd.OperatorModel):
    flaw: str

    def suits(self, data):
        return True

    def fit(self, data, context):
        if self.flaw == "masks" and data.masked:
            raise ValueError("Input contains NaN")
        seed = None if self.flaw == "seed" else context.seed
        mean = data.values.mean(axis=(0, 1), where=data.observed | (self.flaw == "zeros"))
        return Mean(mean + np.random.default_rng(seed).random(), self.flaw)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("order", "On curves.*order or the number of the points"),
        ("blocks", "On a mesh of 2000.*order or the number of the points"),
        ("padding", "On own points.*length of the padding"),
        ("masks", "On own points.*which it says it suits"),
        ("zeros", "On masked fields.*learn from the zeros"),
        ("seed", "context.seed"),
        ("state", "not open again"),
    ],
)
def test_a_flawed_fit_is_told_why_and_on_which_data(flaw, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_model(FlawedFit(flaw=flaw), heads=["point"])


class FlawedHead(cd.UncertaintyHead):
    slots = 2
    flaw: str

    def loss(self, output, target):
        loss = (output[..., 0] - target).abs()
        return {"mean": loss.mean(), "sign": -loss}.get(self.flaw, loss)

    def read(self, members):
        center, spread = members[0].unbind(-1)
        spread = spread if self.flaw == "negative" else spread.abs()
        return (center,) if self.flaw == "count" else (center, spread, spread)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [("mean", "N, P, C"), ("sign", "lower"), ("negative", "negative"), ("count", "has_spread")],
)
def test_a_flawed_head_is_told_why(flaw, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_head(FlawedHead(flaw=flaw))


class FlawedProblem(cd.Problem):
    flaw: str

    def draw(self, n, rng):
        rng = {"own": np.random.default_rng(), "fixed": np.random.default_rng(0)}.get(
            self.flaw, rng
        )
        u = rng.normal(size=(n + (self.flaw == "count"), 3))
        u = {"chain": u.cumsum(axis=0), "centred": u - u.mean(axis=0)}.get(self.flaw, u)
        return cd.OperatorData(u, None, 2 * u)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("own", "no randomness but"),
        ("fixed", "same inputs"),
        ("count", "exactly n"),
        ("chain", "exchangeable"),
        ("centred", "depend on each other"),
    ],
)
def test_a_flawed_problem_is_told_why(flaw, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_problem(FlawedProblem(flaw=flaw))


def test_without_their_flaws_the_same_plugins_conform():
    testing.check_model(FlawedModel(flaw="none"))
    testing.check_model(FlawedFit(flaw="none"))
    testing.check_head(FlawedHead(flaw="none"))
    testing.check_problem(FlawedProblem(flaw="none"))
