"""A model of one step in time, which is rolled out."""

from math import prod

import torch
from pydantic import PositiveInt
from torch import nn

import cdeeponet as cd
from cdeeponet_plugins.models.sizing import with_training
from cdeeponet_plugins.models.step_layout import StepLayout
from cdeeponet_plugins.models.step_network import Rollout
from cdeeponet_plugins.models.steps_of_fields import FieldStep
from cdeeponet_plugins.models.steps_of_vectors import VectorStep

_VALUES_STUDIED = 2**21


class Stepper(cd.OperatorModel):
    """Learns from every pair of consecutive states of `trajectories`, on grids and on vectors."""

    width: PositiveInt | None = None
    depth: PositiveInt | None = None
    """By default, both suit the size of a state."""
    training: cd.Training = cd.Training(steps=4000, batch_size=16, points=None, rate=1e-2)

    @property
    def by_gradient(self) -> bool:
        return False  # no head can train with it, as its loss is that of a few steps

    @property
    def gains_from_budget(self) -> bool:
        return True

    def suits(self, data: cd.OperatorData) -> bool:
        return bool(data.evolution and data.evolution.step)

    def sized_for(self, data: cd.OperatorData) -> "Stepper":
        if not self.suits(data):
            raise cd.SettingsError(
                "The stepper model needs data from cd.trajectories, with evenly spaced times."
            )
        size = min(128, max(4, 2**16 // data.row_size))
        return with_training(self, batch_size=size)

    def study(self, train: cd.Batch) -> cd.Facts:
        facts = StepLayout.facts_of(train)
        layout = StepLayout.of(facts, train)
        row_size = train.size * train.channels * (layout.past + 1)
        some = train.take(slice(max(8, _VALUES_STUDIED // row_size)))
        states = layout.histories(some)
        facts["limit"] = states.flatten(0, -2).abs().amax(0).clamp_min(1)
        kind = FieldStep if prod(layout.grid) > 1 else VectorStep
        return facts | kind.study(layout.all_pairs(some))

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        layout = StepLayout.of(facts, example)
        kind = FieldStep if prod(layout.grid) > 1 else VectorStep
        inputs = torch.zeros(1, example.inputs.shape[1])
        given = layout.given(layout.first_states(inputs), layout.surroundings(inputs), 0)
        return Rollout(layout, kind(facts, given, self.width, self.depth), facts["limit"])
