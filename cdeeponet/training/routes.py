"""Fitting one model by whichever of its two routes it offers: `build` or `fit`."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from cdeeponet import registry
from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import PluginError, SettingsError
from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel, Validated
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.operator import Operator, checked_prediction
from cdeeponet.operators.origin import fingerprints_of
from cdeeponet.training.gradient import NetworkTraining, TrainedNetwork
from cdeeponet.training.job import prepare_job

AnyOperator = TypeVar("AnyOperator", bound=Operator)


def fit_model(
    model: str | OperatorModel,
    data: OperatorData,
    context: Context,
    base: Operator | None = None,
) -> Validated:
    """Fit any model as one stage of a larger fit, and measure it on held-out functions.

    The operator remembers every function that it was given. Raises `SettingsError` if the context
    needs a network and the model ends in none.

    Args:
        model: A name or an instance.
        data: The training functions.
        context: Usually a `child` of the caller's.
        base: An operator to correct: the model learns the outputs less its centre.
    """
    model = registry.resolve(OperatorModel, model)
    if not model.has_own_fit:
        return start_training(model, data, context, base).validated(context)
    if base is not None:
        fit = _fit_difference(model, data, context, base)
    elif model.validates_itself:
        fit = _fit_validating_itself(model, data, context)
    else:
        fit = _fit_with_functions_held_out(model, data, context)
    if not isinstance(fit, TrainedNetwork):
        _require_no_network_needed(model, context)
    return replace(fit, operator=having_seen(fit.operator, data, context))


def start_training(
    model: OperatorModel, data: OperatorData, context: Context, base: Operator | None = None
) -> NetworkTraining:
    """For a model that supplies `build`: as `fit_model`, but it takes no step until it is run."""
    if not model.by_gradient:
        _require_no_network_needed(model, context)
    head = context.networks.head or registry.resolve(UncertaintyHead, "point")
    job = prepare_job(model, head, data, context, base)
    job = replace(job, operator=having_seen(job.operator, data, context))
    return NetworkTraining(job, context.seed)


def fit_on_all(model: OperatorModel, data: OperatorData, context: Context) -> Operator:
    """As `fit_model`, where nothing needs held-out errors and so no function is spent on them."""
    if not model.has_own_fit or model.validates_itself:
        return fit_model(model, data, context).operator
    return having_seen(_own_fit(model, data, context), data, context)


def having_seen(operator: AnyOperator, data: OperatorData, context: Context) -> AnyOperator:
    """A copy that records these functions, and the inputs of any equation, as seen in training."""
    operator = operator.having_seen(fingerprints_of(data))
    physics = context.networks.physics
    return operator.having_seen(physics.query.fingerprints) if physics else operator


def _own_fit(model: OperatorModel, data: OperatorData, context: Context) -> Operator:
    """Of data on a disk, the model gets as much as the budget holds in memory."""
    _require_no_network_needed(model, context)
    if data.masked and not model.suits(data):
        raise SettingsError(
            f"The model {registry.name_of(model)} does not suit masked data, whose unobserved "
            "values it would take for zeros. Use model='auto', or if its fit does use "
            "data.observed, let its `suits` return True."
        )
    model = model.model_copy(deep=True)  # its fit may change an estimator among its settings
    if data.on_disk:
        data = data.block(context.window(data, np.arange(len(data))))
    if model.by_gradient:
        result = model.fit(data, context)
    else:  # processes that each fitted their own could come to differ
        result = context.once(lambda: model.fit(data, context))
    operator = result.operator if isinstance(result, Validated) else result
    if not isinstance(operator, Operator):
        raise PluginError(
            f"{type(model).__name__}.fit must give an Operator; got {type(operator).__name__}."
        )
    first = data.block(slice(1))
    data.require_channels(checked_prediction(operator, first.query).center.shape[2])
    return operator


def _fit_with_functions_held_out(
    model: OperatorModel, data: OperatorData, context: Context
) -> Validated:
    train_rows, held_rows = context.hold_out(data, model.training.held_out)
    operator, held_out = _own_fit(model, data[train_rows], context), data.block(held_rows)
    prediction = checked_prediction(operator, held_out.query, features=True)
    return Validated(operator, held_out, prediction)


def _fit_validating_itself(model: OperatorModel, data: OperatorData, context: Context) -> Validated:
    result = model.fit(data, context)
    if not isinstance(result, Validated):
        raise PluginError(
            f"{type(model).__name__} says that it validates itself, so its fit must give a "
            f"Validated; got {type(result).__name__}."
        )
    return result


def _fit_difference(
    model: OperatorModel, data: OperatorData, context: Context, base: Operator
) -> Validated:
    data = data.block(context.window(data, np.arange(len(data))))
    left = data.with_values(data.values - checked_prediction(base, data.query).center)
    fit = fit_model(model, left, context)
    total = Blend([base, fit.operator], [1, 1])
    of_base = checked_prediction(base, fit.held_out.query, features=True)
    held_out = fit.held_out.with_values(fit.held_out.values + of_base.center)
    return Validated(total, held_out, total.combine([of_base, fit.prediction]))


def _require_no_network_needed(model: OperatorModel, context: Context) -> None:
    name = registry.name_of(model)
    if context.networks.required:
        raise SettingsError(
            f"This head samples the weights of a network, and the model {name} has no network "
            "that it can sample. "
            "Use the scale, prob, quantile or ensemble head."
        )
    if context.networks.physics and not model.by_gradient:
        raise SettingsError(f"physics= adds to a loss, but {name} is not trained by gradient.")
