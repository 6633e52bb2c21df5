"""Fitting a head after the model, to its errors on held-out functions."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from cdeeponet import registry
from cdeeponet.data.dataset import OperatorData
from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel, Validated
from cdeeponet.networks.layers import perceptron
from cdeeponet.networks.spread import SpreadModel, SpreadOperator
from cdeeponet.networks.torch_state import seeded
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator, checked_prediction
from cdeeponet.training.gradient import NetworkTraining, TrainedNetwork
from cdeeponet.training.job import prepare_job
from cdeeponet.training.routes import fit_model
from cdeeponet.training.speed import seconds_of

_LARGEST_SHARE_OF_TIME = 0.2
_FOR_MESHES = 0.04
"""A further share, for predicting on the whole of the held-out meshes."""
_ENOUGH_VALUES = 100_000
_FEWEST_TO_IMPROVE = 100
"""On fewer held-out functions, a network does no better than a spread of the model's own."""
_FEWEST_FOR_A_NETWORK, _FEWEST_ERRORS = 80, 5
_FEW_FUNCTIONS = 150
"""A second-order optimiser would memorise the errors of so few."""


def fit_center_then_spread(
    head: UncertaintyHead, model: OperatorModel, data: OperatorData, context: Context
) -> Operator:
    """Fit the model, freeze it, and train a small network on its errors with the head's loss.

    On few functions, a model may keep a spread of its own.
    """
    share = 1 - _share_of_time(SpreadModel(), context) - _FOR_MESHES * bool(data.domain.meshes)
    # The fit's own seed, so that the model starts as it would under the point head.
    center = fit_model(model, data, replace(context.child("centre", share), seed=context.seed))
    is_few = len(center.held_out) < _FEWEST_TO_IMPROVE
    if center.keeps_spread and is_few and registry.name_of(head) == "scale":
        return center.operator
    errors = _as_center_only(_errors_to_learn_from(center, data, context))
    spread = _supported_by(errors, data, isinstance(center, TrainedNetwork))
    stage = context.child("spread").with_at_most(spread.training.steps).with_networks(physics=None)
    job = prepare_job(
        spread, head, errors.held_out, stage, errors.operator, errors.prediction, SpreadOperator
    )
    return NetworkTraining(job, stage.seed).run(stage)


def _supported_by(errors: Validated, data: OperatorData, of_a_network: bool) -> SpreadModel:
    """The spread that these errors can teach. On few functions a linear one does better, unless
    the centre is a network, whose error features do not say where it errs."""
    usual, count = SpreadModel().training, len(errors.held_out)
    if count < _FEWEST_ERRORS or (len(data) < _FEWEST_FOR_A_NETWORK and not of_a_network):
        changes = {"optimizer": "adam", "rate": 0.05, "steps": 200}
        return SpreadModel(linear=True, training=usual.model_copy(update=changes))
    if count <= _FEW_FUNCTIONS:
        return SpreadModel(training=usual.model_copy(update={"optimizer": "adam"}))
    return SpreadModel()


def _share_of_time(spread: SpreadModel, context: Context) -> float:
    """What the spread needs, from timing layers like its own on this machine."""
    if context.budget.deadline is None:
        return 0.0
    with seeded(0):
        layers = perceptron([spread.width] * 4, nn.SiLU)
    values = torch.ones(spread.training.batch_size * (spread.training.points or 1), spread.width)
    one_pass = context.once(lambda: seconds_of(lambda: layers(values).sum().backward()))
    needed = spread.training.steps * 4 * one_pass  # the loss and the optimiser take most of a step
    return min(_LARGEST_SHARE_OF_TIME, 0.03 + needed / max(context.budget.seconds_left(), needed))


def _as_center_only(fit: Validated) -> Validated:
    """A spread that the model gave of its own becomes one more error feature."""
    if fit.prediction.below is None:
        return fit
    center = Blend([fit.operator], [1])
    return Validated(center, fit.held_out, center.combine([fit.prediction]))


def _errors_to_learn_from(fit: Validated, data: OperatorData, context: Context) -> Validated:
    if len(fit.held_out.representatives) < 2:  # too few to hold some out again
        some = data.block(slice(context.budget.room_for(data)))
        prediction = checked_prediction(fit.operator, some.query, features=True)
        return Validated(fit.operator, some, prediction)
    # On their own meshes, predicting for more functions would take the spread's time.
    if isinstance(fit, TrainedNetwork) and not data.domain.meshes:
        return _with_training_errors(fit, data)
    return fit


def _with_training_errors(fit: Validated, data: OperatorData) -> Validated:
    """A network's errors on its training functions are mostly too small to learn from. Where they
    are at least half the held-out ones they have the same pattern, and join them, scaled up."""
    is_held = np.isin(data.query.fingerprints, fit.held_out.query.fingerprints)
    held = len(fit.held_out)
    wanted = min(5 * held, _ENOUGH_VALUES // data.domain.size - held)
    if is_held.all() or wanted < held:
        return fit
    rows = np.r_[np.flatnonzero(is_held), np.flatnonzero(~is_held)[:wanted]]
    both, is_held = data.block(rows), is_held[rows]
    prediction = fit.operator.predict_with_features(both.query)
    errors = np.where(both.observed, both.values - prediction.center, 0)
    unseen, seen = (np.abs(errors[own]).mean(axis=(0, 1)) + 1e-300 for own in (is_held, ~is_held))
    if (unseen > 2 * seen).any():
        return fit
    errors[~is_held] *= unseen / seen
    return Validated(fit.operator, both, replace(prediction, center=both.values - errors))
