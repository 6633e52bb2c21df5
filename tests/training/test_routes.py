"""The two ways for a model to plug in, and what the core does when one breaks its contract."""

import time
from dataclasses import FrozenInstanceError, dataclass
from typing import Any

import numpy as np
import pytest
import torch
from helpers import assert_covers, assert_same_band, echo, noisy
from pydantic import InstanceOf
from sklearn.linear_model import Ridge

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_example.head import Laplace

pytestmark = pytest.mark.usefixtures("fresh_registry")
TRAIN, CAL, TEST = noisy(500).split(100, 200, 200)


@dataclass(frozen=True)
class Scaled(cd.Operator):
    gain: float
    flaw: str = ""

    def predict(self, query):
        center = self.gain * query.flat()[..., None]
        if self.flaw == "spread":
            return cd.Prediction(center, np.abs(center), np.abs(center))
        return cd.Prediction(
            {"flat": center[..., 0], "nan": center * np.nan}.get(self.flaw, center)
        )

    def state(self):
        return {"gain": Ridge() if self.flaw == "object" else self.gain, "flaw": self.flaw}

    @classmethod
    def restore(cls, state, parts, device):
        return cls(1.1 if state["flaw"] == "forgetful" else state["gain"], state["flaw"])


class Gain(cd.OperatorModel):
    flaw: str = ""

    def fit(self, data, context):
        FITTED_ON.append(len(data))
        if self.flaw == "estimator":
            return Ridge()
        return Scaled(np.mean(data.inputs * data.outputs) / np.mean(data.inputs**2), self.flaw)


FITTED_ON = []


def test_functions_are_held_out_only_for_a_head_that_needs_errors():
    FITTED_ON.clear()
    for head in ("point", "scale"):
        operator = cd.fit(TRAIN, Gain(), head, steps=5)
        assert operator.origin.has_seen(TRAIN.query).all()
    assert FITTED_ON == [100, 90]


@pytest.mark.parametrize(("head", "spread"), [("point", False), ("scale", True)])
def test_the_head_decides_about_the_spread_of_a_model_that_has_its_own(head, spread, tmp_path):
    cd.register("scaled", Scaled)
    calibrated = cd.calibrate(cd.fit(TRAIN, Gain(flaw="spread"), head, steps=5), CAL)
    assert (calibrated.operator.predict(TEST.query).below is not None) == spread
    assert_covers(calibrated.evaluate(TEST))
    calibrated.save(tmp_path / "m.zip")
    assert_same_band(*(c.predict(TEST.inputs) for c in (calibrated, cd.load(tmp_path / "m.zip"))))


@pytest.mark.parametrize(
    ("flaw", "message"),
    [("estimator", "must give an Operator"), ("flat", r"\(N, P, C\)"), ("nan", "Scaled has NaN")],
)
def test_a_fit_that_breaks_its_contract_is_told_how(flaw, message):
    with pytest.raises(cd.CdeeponetError, match=message):
        cd.fit(TRAIN, Gain(flaw=flaw))


@pytest.mark.parametrize(
    ("flaw", "message"), [("object", "NumPy arrays of numbers"), ("forgetful", "not open again")]
)
def test_an_operator_that_would_not_reopen_is_not_saved_over_one_that_does(flaw, message, tmp_path):
    cd.register("scaled", Scaled)
    cd.calibrate(Scaled(1.0), CAL).save(path := tmp_path / "m.zip")
    with pytest.raises(cd.PluginError, match=message):
        cd.calibrate(Scaled(1.0, flaw), CAL).save(path)
    assert cd.load(path).operator == Scaled(1.0)


def test_an_operator_whose_code_has_changed_since_it_was_saved_is_refused(tmp_path, monkeypatch):
    cd.register("scaled", Scaled)
    cd.calibrate(Scaled(1.0), CAL).save(tmp_path / "m.zip")
    monkeypatch.setattr(Scaled, "predict", lambda _, q: cd.Prediction(1.1 * q.flat()[..., None]))
    with pytest.raises(cd.GuaranteeError, match="not the model that was calibrated"):
        cd.load(tmp_path / "m.zip")


def test_any_composition_has_seen_what_its_parts_have(tmp_path):
    class Clipped(cd.Operator):
        def __init__(self, inner):
            self.parts = [inner]

        def predict(self, query):
            return cd.Prediction(self.parts[0].predict(query).center.clip(-2, 2))

        def state(self):
            return {}

        @classmethod
        def restore(cls, state, parts, device):
            return cls(*parts)

    cd.register("clipped", Clipped)
    operator = Clipped(Clipped(cd.wrap(echo, trained_on=TRAIN.inputs)))
    cd.calibrate(operator, CAL).save(tmp_path / "m.zip")
    for own in (operator, cd.load(tmp_path / "m.zip", echo).operator):
        with pytest.raises(cd.GuaranteeError, match="used in training"):
            cd.calibrate(own, TRAIN)


def test_an_estimator_among_the_facts_points_to_the_other_route():
    class Misplaced(cd.OperatorModel):
        def study(self, train):
            return {"estimator": Ridge()}

    with pytest.raises(cd.PluginError, match="supplies `fit`"):
        cd.fit(TRAIN, Misplaced())


def test_a_head_of_a_third_party_is_fitted_after_a_closed_form(pendulum):
    train, cal, test = pendulum
    for model in ("kernel", "auto"):
        operator = cd.fit(train, model, Laplace(), steps=30)
        metrics = cd.calibrate(operator, cal).evaluate(test)
        assert metrics.relative_l2 < 1e-4
        assert_covers(metrics)


class SinglePrecision(torch.nn.Linear):
    def forward(self, batch):
        mixed = batch.inputs @ torch.eye(6, dtype=torch.float32)
        return super().forward(mixed)[..., None, None]


def test_a_network_that_runs_only_in_single_precision_predicts_in_it(tmp_path):
    class Model(cd.OperatorModel):
        training: cd.Training = cd.Training(rate=0.05)

        def build(self, example, facts, slots):
            return SinglePrecision(6, 6)

    cd.register("single", Model)
    calibrated = cd.calibrate(cd.fit(TRAIN, Model(), "point", steps=300), CAL)
    calibrated.save(tmp_path / "m.zip")
    metrics = cd.load(tmp_path / "m.zip").evaluate(TEST)
    assert metrics.relative_l2 < 0.2
    assert_covers(metrics)


def test_the_extras_of_a_network_are_used_in_training_and_by_the_head():
    calls = []

    class Extras(toolkit.Network):
        def __init__(self):
            super().__init__()
            self.gain, self.pulled = (torch.nn.Parameter(torch.zeros(())) for _ in range(2))

        def forward(self, batch):
            return self.gain * batch.inputs[..., None, None]

        def training_step(self, batch):
            return self(batch), (self.pulled - 1).square()

        def forward_with_features(self, batch):
            return self(batch), batch.inputs[..., None, None].abs().expand(-1, -1, 1, 3)

        def on_validation(self, train, held_out):
            calls.append((len(train), len(held_out), self.training))

    class Model(cd.OperatorModel):
        def build(self, example, facts, slots):
            return Extras()

    operator = cd.fit(TRAIN, Model(), steps=30)
    assert operator.base.weights["pulled"] > 0.01
    assert operator.normaliser.base.scale.shape == (1, 4)
    assert set(calls) == {(90, 10, False)}


def test_a_childs_seed_follows_from_its_name_and_its_budget_from_its_share():
    context = cd.Context(seed=3, budget=toolkit.Budget(deadline=time.monotonic() + 1000, steps=50))
    first, other, again = (context.child(name, 0.25, 0.1) for name in "aba")
    assert first.seed == again.seed != other.seed != cd.Context(seed=4).child("b").seed
    assert 200 < first.budget.seconds_left() <= 250
    assert first.child("c", step_share=0.4).budget.steps_for(4000) == 2
    np.testing.assert_equal(first.hold_out(TRAIN, 0.1), other.hold_out(TRAIN, 0.1))
    with pytest.raises(FrozenInstanceError):
        context.seed = 1


def test_heads_are_trained_for_the_alpha_of_the_fit_unless_they_have_their_own():
    own = cd.resolve(cd.UncertaintyHead, "quantile", alpha=0.05)
    for head, expected in [("quantile", 0.3), ("scale", 0.3), (own, 0.05)]:
        assert cd.fit(TRAIN, "mlp", head, steps=2, alpha=0.3).head.alpha == expected


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(6, 6), torch.nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.second.bias.requires_grad_(False)

    def forward(self, batch):
        return self.second(self.first(batch.inputs))[..., None, None]


@pytest.mark.parametrize("head", ["ensemble", "bayesian"])
def test_shared_weights_stay_shared_in_every_member(head):
    class Model(cd.OperatorModel):
        def build(self, example, facts, slots):
            return Tied()

    operator = cd.fit(TRAIN, Model(), head, steps=20)
    first, second = (operator.weights[f"{layer}.weight"] for layer in ("first", "second"))
    assert torch.equal(first, second) and not torch.equal(first[0], first[-1])
    assert_covers(cd.calibrate(operator, CAL).evaluate(TEST))


def test_calling_a_fit_directly_keeps_the_guard_and_the_models_own_spread():
    kernel = cd.resolve(cd.OperatorModel, "kernel").fit(TRAIN, cd.Context()).operator
    own = Gain(flaw="spread").fit(TRAIN, cd.Context())
    for operator in (kernel, own):
        with pytest.raises(cd.GuaranteeError, match="used in training"):
            cd.calibrate(operator, TRAIN)
    assert_covers(cd.calibrate(own, CAL, "normalized").evaluate(TEST))


@pytest.mark.parametrize("held", [lambda op: op, lambda op: [op], lambda op: {"a": op}])
def test_an_operator_that_is_held_but_not_listed_still_guards(held):
    operator = Scaled(1.0, flaw=held(cd.wrap(echo, trained_on=TRAIN.inputs)))
    with pytest.raises(cd.GuaranteeError, match="used in training"):
        cd.calibrate(operator, TRAIN)


class Estimating(cd.OperatorModel):
    """Fits the estimator among its settings, without a clone."""

    estimator: InstanceOf[Ridge]

    def fit(self, data, context):
        return cd.wrap(self.estimator.fit(data.inputs, data.outputs).predict)


def test_a_second_fit_leaves_the_first_operator_as_it_was():
    model = Estimating(estimator=Ridge())
    calibrated = cd.calibrate(cd.fit(TRAIN, model, "point"), CAL)
    before = calibrated.center(TEST.inputs)
    cd.fit(TRAIN.with_values(-TRAIN.values), model, "point")
    np.testing.assert_array_equal(calibrated.center(TEST.inputs), before)


def test_a_fit_gets_no_masked_data_unless_it_says_that_it_suits():
    masked = cd.OperatorData(TRAIN.inputs, None, TRAIN.outputs, mask=TRAIN.inputs < 1.5)
    with pytest.raises(cd.SettingsError, match="would take for zeros"):
        cd.fit(masked, Gain())


def test_a_fit_cannot_change_the_users_outputs_through_values():
    with pytest.raises(ValueError, match="read-only"):
        TRAIN.values[0] = 0
    assert TRAIN.outputs.flags.writeable


@pytest.mark.parametrize("head", ["point", "scale"])
def test_an_operator_that_standardises_each_batch_gives_no_band(head):
    class Standardising(Scaled):
        def predict(self, query):
            return cd.Prediction((query.flat() - query.flat().mean(axis=0))[..., None])

    operator = cd.fit(TRAIN, Standardising(1.0), head, steps=3)
    with pytest.raises(cd.GuaranteeError, match="depends on the others in the batch"):
        cd.calibrate(operator, CAL).predict(TEST.inputs)


class Layer(cd.OperatorModel):
    """A network of one given layer."""

    make: Any

    def build(self, example, facts, slots):
        return OfInputs(self.make())


class OfInputs(torch.nn.Sequential):
    def forward(self, batch):
        return super().forward(batch.inputs)[..., None, None]


def test_a_network_that_looks_across_functions_is_refused_before_training():
    for make in (
        lambda: torch.nn.TransformerEncoderLayer(6, 2, 8),
        lambda: torch.nn.BatchNorm1d(6, track_running_stats=False),
    ):
        with pytest.raises(cd.PluginError, match="alone than in a batch"):
            cd.fit(TRAIN, Layer(make=make), "point")


def test_a_network_that_answers_at_random_is_warned_of():
    class AlwaysDropping(torch.nn.Linear):
        def forward(self, inputs):
            return super().forward(torch.nn.functional.dropout(inputs))

    with pytest.warns(cd.CdeeponetWarning, match="answers at random"):
        cd.fit(TRAIN, Layer(make=lambda: AlwaysDropping(6, 6)), "point", steps=2)


def test_lazy_layers_train_and_a_setting_that_cannot_be_saved_is_explained(tmp_path):
    cd.register("layer", Layer)
    model = Layer(make=lambda: torch.nn.LazyLinear(6), training={"rate": 0.05})
    calibrated = cd.calibrate(cd.fit(TRAIN, model, "point", steps=300), CAL)
    assert calibrated.evaluate(TEST).relative_l2 < 0.2
    with pytest.raises(cd.PluginError, match="settings of Layer cannot be saved"):
        calibrated.save(tmp_path / "m.zip")


def test_an_operator_may_have_a_field_called_kind(tmp_path):
    @dataclass(frozen=True)
    class OfSomeKind(Scaled):
        kind: str = "plain"

    cd.register("of-some-kind", OfSomeKind)
    cd.calibrate(OfSomeKind(1.0), CAL).save(tmp_path / "m.zip")
    assert cd.load(tmp_path / "m.zip").operator == OfSomeKind(1.0)
