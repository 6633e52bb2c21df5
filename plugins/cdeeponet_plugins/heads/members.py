"""Heads whose spread is the disagreement of several networks."""

from abc import abstractmethod
from dataclasses import replace

from pydantic import Field, PositiveFloat
from torch import Tensor

from cdeeponet import (
    Job,
    Learned,
    Operator,
    OperatorData,
    OperatorModel,
    SettingsError,
    Trainer,
    UncertaintyHead,
)
from cdeeponet_plugins.heads.point import Point

Weights = dict[str, Tensor]


class MembersHead(UncertaintyHead):
    """The mean and deviation of members that share one architecture."""

    noise: PositiveFloat | None = None
    """The error of a member in deviations of the targets; by default measured when held out."""
    add_noise: bool = True
    """Whether the spread includes it, or is the members' disagreement alone."""

    @property
    @abstractmethod
    def first_share(self) -> float:
        """The share of the time that the first network gets."""

    @abstractmethod
    def gather(self, job: Job, first: Weights, noise: float, trainer: Trainer) -> list[Weights]:
        """Every member, given one optimised network."""

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return (output[..., 0] - target).square()

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        center = members[..., 0].mean(0)
        variance = (members[..., 0] - center).square().mean(0)
        deviation = (variance + (self.noise or 0) ** 2 * self.add_noise).sqrt()
        return center, deviation, deviation

    def fit(self, model: OperatorModel, data: OperatorData, trainer: Trainer) -> Operator:
        if not model.by_gradient:
            raise SettingsError(
                f"The {type(self).__name__} head varies the weights of a network, and "
                f"{type(model).__name__} has none to vary. Use the scale, prob or quantile head."
            )
        stage = replace(trainer.stage("first network", self.first_share), needs_network=True)
        fit = model.fit(data, Point(), stage)
        operator, job = fit.operator, fit.job
        assert isinstance(operator, Learned) and job is not None
        errors = (fit.prediction.center - fit.held.values) / operator.frame.targets.scale
        noise = self.noise or max(float(errors[fit.held.observed].std()), 1e-7)
        first = {name: value[0].to(trainer.device) for name, value in operator.weights.items()}
        members = self.gather(job, first, noise, trainer)
        return replace(operator, head=self.model_copy(update={"noise": noise})).with_members(
            members
        )


class Ensemble(MembersHead):
    """Several networks trained from different starts."""

    members: int = Field(5, ge=2, le=1000)

    @property
    def first_share(self) -> float:
        return 1 / self.members

    def gather(self, job: Job, first: Weights, noise: float, trainer: Trainer) -> list[Weights]:
        return [first] + [
            trainer.stage(f"member {number + 1}", 1 / (self.members - number)).descend(job)
            for number in range(1, self.members)
        ]
