"""The data of one network, standardised and ready for any number of descents."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
import torch
from torch import Tensor

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.batch import Batch
from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import Facts, OperatorModel
from cdeeponet.interfaces.settings import Training
from cdeeponet.networks.network_operator import NetworkOperator
from cdeeponet.networks.normaliser import Normaliser
from cdeeponet.networks.torch_state import seeded
from cdeeponet.operators.operator import Operator, checked_prediction
from cdeeponet.operators.prediction import Prediction
from cdeeponet.training.penalty import Penalty
from cdeeponet.training.point_sample import (
    TO_TRAIN,
    TO_VALIDATE,
    at_observed_points,
    sample_of_meshes,
)
from cdeeponet.training.probing import behaviour_of

_STEPS_ON_A_WINDOW = 200
_FEWEST_IN_A_BATCH = 4


@dataclass(frozen=True, eq=False)
class Job:
    """What training one model's network on one data set needs."""

    operator: NetworkOperator
    """It has no weights yet."""
    train: Batch
    """The first window on the training functions, which holds them all unless they are many."""
    validation: Batch
    held_out: OperatorData
    """The functions of `validation`."""
    settings: Training
    """The model's, with the user's batch size."""
    penalty: Penalty | None
    window: Callable[[int], Batch]
    """Reads the window of that number."""
    functions: int
    """How many train, in all windows together."""

    def batches(self, seed: int = 0, first_step: int = 0) -> Iterator[Batch]:
        """Endless random batches. Each follows from the seed and the number of its step."""
        n, points = len(self.train), self.settings.points
        size = min(self.settings.batch_size, n)
        epoch = n // size
        steps_on_a_window = math.ceil(_STEPS_ON_A_WINDOW / epoch) * epoch

        @lru_cache(1)
        def rows_of_epoch(number: int) -> Tensor:
            rows = np.random.default_rng([seed, number]).permutation(n)[: epoch * size]
            return torch.from_numpy(rows).view(epoch, size).to(self.train.inputs.device)

        data, shown = self.train, 0
        for step in count(first_step):
            if self.functions > n and step // steps_on_a_window != shown:
                del data  # before the next is read
                shown = step // steps_on_a_window
                data = self.window(seed + shown)
            columns: Tensor | slice = slice(None)
            if points is not None and data.size > points:
                rng = np.random.default_rng([seed, step, 1])
                columns = torch.from_numpy(rng.choice(data.size, points, replace=False))
            yield data.take(rows_of_epoch(step // epoch)[step % epoch], columns)


def prepare_job(
    model: OperatorModel,
    head: UncertaintyHead,
    data: OperatorData,
    context: Context,
    base: Operator | None = None,
    base_prediction: Prediction | None = None,
    operator_class: type[NetworkOperator] = NetworkOperator,
) -> Job:
    """Hold functions out, standardise the rest, and let the model study them.

    With a `base`, the network learns the outputs less its centre. `base_prediction` stands in for
    the base's own answers for `data`, where those would be too good because it was trained on it.
    """
    model = model.sized_for(data)
    train_rows, held_rows = context.hold_out(data, model.training.held_out)

    def read(rows: Array) -> tuple[OperatorData, Prediction | None]:
        part = data.block(rows)
        if base_prediction is not None:
            return part, base_prediction.take(rows)
        return part, None if base is None else checked_prediction(base, part.query, features=True)

    def labelled(rows: Array) -> Batch:
        return standardised(*read(rows))

    def standardised(part: OperatorData, prediction: Prediction | None) -> Batch:
        batch = normaliser.labelled(part, prediction)
        return batch if base_prediction is None else at_observed_points(batch)

    def encoded(batch: Batch) -> Batch:
        return operator.encoded(batch, torch.float32)

    def ready(rows: Array, points: int = TO_TRAIN) -> Batch:
        if samples_meshes:
            return sample_of_meshes(data, rows, points, labelled, encoded, context)
        return encoded(labelled(rows))

    samples_meshes = model.reads_meshes and data.domain.meshes is not None

    first = read(context.window(data, train_rows))
    normaliser = Normaliser.of(*first)
    train = standardised(*first)
    del first
    facts = context.once(lambda: _facts(model, train, context))
    operator = operator_class(model, head, normaliser, facts, base, torch.device(context.device))
    validation = ready(held_rows, TO_VALIDATE)
    train = ready(train_rows) if samples_meshes else encoded(train)
    operator.behaviour = context.once(lambda: behaviour_of(operator, train, data.domain))
    settings = _settings(model.training, context, operator.behaviour.across_points, train.size)
    penalty = None
    if physics := context.networks.physics:
        penalty = Penalty(physics, operator, data.channel_axis, settings.batch_size)
    return Job(
        operator,
        train,
        validation,
        data.block(held_rows),
        settings,
        penalty,
        lambda number: ready(context.window(data, train_rows, number)),
        len(train) if samples_meshes else len(train_rows),
    )


def _facts(model: OperatorModel, train: Batch, context: Context) -> Facts:
    with seeded(context.child("study").seed):
        facts = model.study(train)
    if not (isinstance(facts, dict) and all(isinstance(own, Tensor) for own in facts.values())):
        raise PluginError(
            f"{type(model).__name__}.study must give a dict of tensors. A model that fits anything "
            "else, such as an estimator, supplies `fit` and returns an Operator."
        )
    return {name: fact.detach().cpu() for name, fact in facts.items()}


def _settings(own: Training, context: Context, across_points: bool, points: int) -> Training:
    """A network that looks across points gets them all, in batches that cost about the same."""
    changes: dict[str, int | None] = {}
    if across_points and own.points is not None and points > own.points:
        fewest = min(own.batch_size, _FEWEST_IN_A_BATCH)
        changes = {"points": None, "batch_size": max(fewest, own.batch_size * own.points // points)}
    if context.networks.batch_size is not None:
        changes["batch_size"] = context.networks.batch_size
    return own.model_copy(update=changes)
