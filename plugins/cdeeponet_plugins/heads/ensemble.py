"""Several fits of one model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.heads.members import MembersHead

_LEFT_OUT = 0.2
"""The share of the functions that a further member of a model without a network does not see."""


class Ensemble(MembersHead):
    """Networks trained from different starts, or any other model fitted to different functions."""

    members: int = Field(5, ge=2, le=1000)

    def fit(
        self, model: cd.OperatorModel, data: cd.OperatorData, context: cd.Context
    ) -> cd.Operator:
        if isinstance(model, toolkit.Frozen):
            raise cd.SettingsError(
                "The ensemble head fits a model several times, and a frozen operator cannot be "
                "fitted again. Use the scale, prob or quantile head."
            )
        stages = self._stages(context)
        first = toolkit.fit_model(model, data, next(stages))
        if isinstance(first, toolkit.TrainedNetwork):
            others = (toolkit.NetworkTraining(first.job, stage.seed).run(stage) for stage in stages)
            weights = [network.member(0) for network in (first.operator, *others)]
            head = self.model_copy(update={"noise": self.noise_of(first)})
            return first.operator.with_members(weights, head)
        fits = [toolkit.fit_model(model, _subsample(data, stage), stage) for stage in stages]
        return EnsembleOperator(
            [fit.operator for fit in (first, *fits)], self._noise_by_channel(first)
        )

    def _stages(self, context: cd.Context) -> Iterator[cd.Context]:
        """Each member gets an equal share of the time that is left when it starts."""
        for number in range(self.members):
            yield context.child(f"member {number + 1}", 1 / (self.members - number))

    def _noise_by_channel(self, first: toolkit.Validated) -> cd.Array:
        """In the units of the data."""
        held_out = first.held_out
        if not self.add_noise:
            return np.zeros(held_out.channels)
        observed = held_out.observed | ~held_out.observed.any(axis=(0, 1))  # no empty channel
        if self.noise is not None:
            return np.asarray(self.noise * held_out.values.std(axis=(0, 1), where=observed))
        return _root_mean_square(first.prediction.center - held_out.values, (0, 1), observed)


def _subsample(data: cd.OperatorData, stage: cd.Context) -> cd.OperatorData:
    """The functions that this member sees: a random share, or all if there are too few."""
    if len(data.representatives) < 3:
        return data
    kept, _ = replace(stage, split_seed=stage.seed).hold_out(data, _LEFT_OUT)
    return data[kept]


def _root_mean_square(values: cd.Array, axis: Any, where: Any = True) -> cd.Array:
    size = np.abs(values).max() + 1e-300  # squares of values beyond 1e154 would overflow
    return np.asarray(size * np.sqrt(np.square(values / size).mean(axis, where=where)))


class EnsembleOperator(cd.Operator):
    """The mean of several operators. Its spread is their deviation, with a noise added."""

    def __init__(self, parts: Sequence[cd.Operator], noise: cd.Array) -> None:
        self.parts, self.noise = parts, noise

    def predict(self, query: cd.Query) -> cd.Prediction:
        members = np.stack([part.predict(query).center for part in self.parts], dtype=np.float64)
        center = members.mean(axis=0)
        spread = np.hypot(_root_mean_square(members - center, 0), self.noise)
        return cd.Prediction(center, spread, spread)

    def on_tensors(
        self, inputs: toolkit.Tensors, domain: cd.Domain, features: bool = False
    ) -> cd.Prediction:
        members: Any = [part.on_tensors(inputs, domain).center for part in self.parts]
        center: Any = torch.stack(members).mean(0)
        squares = (torch.stack(members) - center).square().mean(0) + torch.tensor(self.noise**2)
        spread: Any = squares.clamp_min(1e-300).sqrt()
        return cd.Prediction(center, spread, spread).floored()

    def state(self) -> dict[str, Any]:
        return {"noise": self.noise}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[cd.Operator], device: str | None) -> Self:
        return cls(parts, state["noise"])
