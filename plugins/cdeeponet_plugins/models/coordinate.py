"""A model whose decoder is not linear, for fronts and peaks that move with the parameters."""

import math
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field, PositiveInt

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import parameters
from cdeeponet_plugins.models.coordinate_network import Architecture
from cdeeponet_plugins.models.coordinate_operator import CoordinateOperator
from cdeeponet_plugins.models.marquardt import Marquardt

_MOST_CHANNELS, _TRIED_UP_TO_CHANNELS = 32, 8
_PROBES = 128
_BEFORE_ALL_TRAIN = 0.7
"""The share of the steps for which the held-out functions stay out."""
_STEPS_OF_A_TRIAL, _GAIN_OF_WAVES = 40, 0.55
_OFFSET = 3
"""An output whose mean is this many deviations from zero is scaled about its mean."""


class Coordinate(cd.OperatorModel):
    """Small networks of the parameters and the coordinate: the best where fronts and peaks move."""

    validates_itself = True

    members: int = Field(5, ge=2, le=32)
    width: int = Field(16, ge=1, le=64)
    steps: PositiveInt = 130
    """Of Levenberg-Marquardt, for each member."""

    @property
    def gains_from_budget(self) -> bool:
        return True

    def suits(self, data: cd.OperatorData) -> bool:
        return parameters.is_study_of_fields(data) and data.channels <= _TRIED_UP_TO_CHANNELS

    def fit(self, data: cd.OperatorData, context: cd.Context) -> toolkit.Validated:
        if data.query.width > parameters.MOST_PARAMETERS or data.channels > _MOST_CHANNELS:
            raise cd.SettingsError(
                f"The coordinate model takes up to {parameters.MOST_PARAMETERS} input values and "
                f"{_MOST_CHANNELS} channels. Use model='auto'."
            )
        train_rows, held_rows = context.hold_out(data, self.training.held_out)
        rows = context.window(data, train_rows)
        used, held_out = data.block(np.r_[rows, held_rows]), data.block(held_rows)
        normaliser = parameters.unshifted(toolkit.Normaliser.of(used), targets=False)
        stages = context.once(lambda: self._train(normaliser, used, len(rows), context))
        before, after = (
            CoordinateOperator(normaliser, facts, torch.device(context.device)) for facts in stages
        )
        names = zip(parameters.names_of(data.query), after.facts["least"], strict=True)
        if logged := [name for name, least in names if least > 0]:
            after = after.with_notes({"Warped parameters": f"logarithms of {'; '.join(logged)}"})
        return toolkit.Validated(after, held_out, before.predict(held_out.query), keeps_spread=True)

    def _train(
        self, normaliser: toolkit.Normaliser, data: cd.OperatorData, first: int, context: cd.Context
    ) -> list[cd.Facts]:
        """The operator's facts after training on the first functions, and after going on to all."""
        generator, batch = torch.Generator().manual_seed(context.seed), normaliser.labelled(data)
        facts = self._facts(normaliser, batch, generator)
        operator = CoordinateOperator(normaliser, facts, torch.device(context.device))
        assert batch.targets is not None
        batch.targets.sub_(facts["zero"]).div_(facts["unit"])
        batch = operator.encoded(batch)
        train, held_out = batch.take(slice(first)), batch.take(slice(first, None))
        network = self._plain_or_with_waves(operator.network, train, held_out, generator, context)
        members, schedule = self._members_and_schedule(context)
        optimiser, before = Marquardt(network, members, train, generator), None
        for done in schedule:
            if done >= _BEFORE_ALL_TRAIN and before is None:
                before = optimiser.weights
                optimiser.use(batch)
            optimiser.step()
        facts["waves"] = torch.tensor(network.waves)
        stages = optimiser.weights if before is None else before, optimiser.weights
        return [facts | {"weights": own.cpu()} for own in stages]

    def _plain_or_with_waves(
        self,
        plain: Architecture,
        train: cd.Batch,
        held_out: cd.Batch,
        generator: torch.Generator,
        context: cd.Context,
    ) -> Architecture:
        """By a short trial of each. Sines help oscillations tenfold, and cost elsewhere."""
        with_waves, errors = replace(plain, waves=plain.width // 4), []
        steps = min(_STEPS_OF_A_TRIAL, self.steps)
        for network in (plain, with_waves):
            trial = Marquardt(network, 1, train, generator)
            for _ in toolkit.Schedule(context.child(context.name, 0.08).with_at_most(steps), steps):
                trial.step()
            trial.use(held_out)
            errors.append(float(trial.mean_error))
        of_plain, of_waves = errors
        return with_waves if of_waves < _GAIN_OF_WAVES * of_plain else plain

    def _facts(
        self, normaliser: toolkit.Normaliser, batch: cd.Batch, generator: torch.Generator
    ) -> cd.Facts:
        """The network scales its output about `zero`, which is the outputs' own if that is near."""
        zero = torch.from_numpy(-normaliser.targets.shift / normaliser.targets.scale)
        zero, points = zero.where(zero.abs() < _OFFSET, 0), batch.points.distinct
        return parameters.feature_facts(batch.inputs) | {
            "zero": zero,
            "unit": (1 + zero.square()).sqrt(),
            "probes": points[torch.randperm(len(points), generator=generator)[:_PROBES]].float(),
            "width": torch.tensor(self.width),
            "waves": torch.tensor(0),
        }

    def _members_and_schedule(self, context: cd.Context) -> tuple[int, toolkit.Schedule]:
        """A share of the work is done by fewer members, since a few steps would show nothing."""
        budget = context.budget
        members = math.ceil(self.members * budget.step_share)
        steps = budget.steps and min(budget.steps, self.steps)
        budget = replace(budget, steps=steps, step_share=budget.step_share * self.members / members)
        return members, toolkit.Schedule(replace(context, budget=budget), self.steps)
