"""The route of a model that supplies `build`: its network is trained by gradient."""

from dataclasses import dataclass, replace

import numpy as np

from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.model import Validated
from cdeeponet.networks.network_operator import NetworkOperator
from cdeeponet.networks.weights import weights_of
from cdeeponet.training.descent import Descent
from cdeeponet.training.job import Job
from cdeeponet.training.learner import trainable_parameters
from cdeeponet.training.point_sample import points_to_judge
from cdeeponet.training.probing import quickest_behaviour

_PREDICTING = 3
"""A prediction with error features costs about so many times a validation."""
_MOST_SAMPLES = 8
"""The held-out functions are taken for at most so many times those that are validated on."""


@dataclass(frozen=True)
class TrainedNetwork(Validated):
    """What `fit_model` returns for a network."""

    operator: NetworkOperator
    job: Job
    """For a head that goes on to train or sample more members."""


class NetworkTraining:
    """The training of one network, which may pause and go on, as model selection needs.

    Args:
        job: That of an earlier `TrainedNetwork`. For a new one, call `start_training`.
        seed: For the first weights and for every step.
    """

    def __init__(self, job: Job, seed: int) -> None:
        self.job, self._network = job, job.operator.new_network(seed)
        self._descent = None
        if trainable_parameters(self._network):
            self._descent = Descent(job, self._network, seed)

    @property
    def stalled(self) -> bool:
        """Whether its held-out loss has stopped improving, so that it takes no more steps."""
        return self._descent is None or self._descent.progress.stalled

    def run(self, context: Context, until: float = 1.0) -> NetworkOperator:
        """Go on to this share of its schedule, within the context's budget."""
        if self._descent is None:
            return self.job.operator.with_members([weights_of(self._network)])
        trained = self.job.operator.with_members([self._descent.run(context, until)])
        behaviour = context.once(lambda: quickest_behaviour(trained, self.job.validation))
        operator = trained.with_behaviour(behaviour)
        curves = [(context.name, np.array(self._descent.progress.curve))]
        return operator.with_origin(replace(operator.own_origin, curves=curves))

    def validated(self, context: Context, until: float = 1.0) -> TrainedNetwork:
        """As `run`, with the prediction for the held-out functions. If a network treats
        each point alone, large ones come back masked but for a sample of their points."""
        operator, held_out = self.run(self._leaving_time(context), until), self.job.held_out
        by_point = self.job.settings.points is not None and not operator.looks_across_points
        points = points_to_judge(held_out) if by_point else None
        if points is None:
            prediction = operator.predict_with_features(held_out.query)
        else:
            prediction = operator.predict_at(held_out.query, points)
            held_out = held_out.observed_only_at(points)
        return TrainedNetwork(operator, held_out, prediction, self.job)

    def _leaving_time(self, context: Context) -> Context:
        """For the last validation and for predicting, at the pace of the first validation."""
        if context.budget.deadline is None or self._descent is None:
            return context
        held_out, sample = self.job.held_out, self._descent.held_out
        scale = min(len(held_out) / len(sample), _MOST_SAMPLES)
        needed = self._descent.seconds_to_validate * (1 + _PREDICTING * scale)
        needed = min(needed, context.budget.seconds_left() / 2)
        budget = replace(context.budget, deadline=context.budget.deadline - needed)
        return replace(context, budget=budget)
