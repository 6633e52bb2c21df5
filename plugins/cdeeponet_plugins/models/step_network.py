"""The network of the stepper model: one step, taken again and again."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet.toolkit import Network
from cdeeponet_plugins.models.step_layout import Given, StepLayout, Surroundings

_FARTHEST = 1e3
"""In units of the largest training state. A rollout that gets there is plainly seen to diverge."""
_DISTURBANCE = 0.01
_VALUES_IN_A_STEP = 2**13
_VALIDATIONS_ON_PAIRS = 10
"""Before these, training takes single steps, since errors are still too large to unroll."""


class Step(nn.Module):
    """The next state is a part in closed form, plus a correction of about the size `scale`."""

    scale: Tensor
    """`(channels,)`."""
    stretches: int
    """How many a batch has."""
    unrolled: int
    """Of how many steps each."""
    noise: float
    """On the states that training starts from, as a share of a step's error. It teaches the
    step to damp its own errors."""

    def prepared(self) -> Any:
        """What depends on the weights alone, and so serves every step of a rollout."""

    def forward(self, given: Given, prepared: Any) -> tuple[Tensor, Tensor, Tensor]:
        """That part, the correction, and the log of the error of their sum over `scale`."""
        raise NotImplementedError


class Rollout(Network):
    """It trains on short stretches that start anywhere, and is validated on whole rollouts."""

    limit: Tensor
    recent_error: Tensor
    validations: Tensor

    def __init__(self, layout: StepLayout, step: Step, limit: Tensor) -> None:
        super().__init__()
        self.layout, self.step = layout, step
        self.validation_interval = 40 * layout.times // step.stretches
        self.values_in_a_piece = _VALUES_IN_A_STEP * layout.times * layout.channels
        self.register_buffer("limit", _FARTHEST * limit, persistent=False)
        self.register_buffer("recent_error", torch.tensor(0.0), persistent=False)
        self.register_buffer("validations", torch.tensor(0), persistent=False)

    def forward(self, batch: cd.Batch) -> Tensor:
        states = [state for state, _ in self._from_the_start(batch.inputs, 1.0)]
        return self.layout.as_outputs(torch.stack(states, dim=1))[..., None]

    def forward_with_features(self, batch: cd.Batch) -> tuple[Tensor, Tensor]:
        """A twin rollout has each correction a little off. The error features are how far it has
        moved away, here and in the whole state, and the errors of the steps so far."""
        count, inputs = len(batch), batch.inputs.repeat(2, 1)
        gains = inputs.new_tensor([1, 1 + _DISTURBANCE]).repeat_interleave(count)
        steps = self._from_the_start(inputs, gains.view(-1, *[1] * (1 + len(self.layout.grid))))
        states, log_errors = (torch.stack(own, dim=1) for own in zip(*steps, strict=True))
        states, gaps = states[:count], (states[:count] - states[count:]).square()
        overall = gaps.flatten(2).mean(2).view(*gaps.shape[:2], *[1] * (gaps.ndim - 2))
        for axis in [*range(2, gaps.ndim - 1)] * 3:
            gaps = (gaps.roll(1, axis) + gaps + gaps.roll(-1, axis)) / 3
        errors = (2 * log_errors[:count]).exp() * self.step.scale**2
        found = gaps + 0.01 * overall, overall.cummax(1).values.expand_as(gaps), errors.cumsum(1)
        floor = 1e-4 * errors.flatten(1).amin(1).view(-1, *[1] * (gaps.ndim - 1)) + 1e-30
        features = [self.layout.as_outputs((own + floor).log()) for own in (*found, errors)]
        return self.layout.as_outputs(states)[..., None], torch.stack(features, dim=-1)

    def training_step(self, batch: cd.Batch) -> tuple[None, Tensor]:
        """The size of each step's error, and a Laplace likelihood for that of the first."""
        layout, lengths, device = self.layout, self.layout.lengths(batch), batch.inputs.device
        steps = self.step.unrolled if self.validations >= _VALIDATIONS_ON_PAIRS else 1
        steps = min(steps, int(lengths.max()))
        choices = (lengths - steps + 1).clamp_min(0)
        runs = torch.multinomial(choices.float(), self.step.stretches, replacement=True)
        starts = (torch.rand(len(runs), device=device) * choices[runs]).long()
        truth, around = layout.stretches(batch, runs, starts, steps)
        given = truth[:, : layout.past]
        noise = self.step.noise * self.recent_error * self.step.scale
        given = given + noise * torch.randn_like(given)
        found = list(self._steps(given, around, steps, 1.0))
        states = torch.stack([state for state, _ in found], dim=1)
        errors, log_error = (states - truth[:, layout.past :]) / self.step.scale, found[0][1]
        sizes = (errors.square().flatten(1).mean(1) + 1e-12).sqrt()
        self.recent_error.lerp_(sizes.detach().mean().clamp_max(0.3), 0.05)
        first = errors[:, 0].detach().abs()
        likelihood = (log_error + first * (-log_error).exp()).mean()
        return None, sizes.mean() + 0.1 * first.mean() * likelihood

    def on_validation(self, train: cd.Batch, held_out: cd.Batch) -> None:
        self.validations += 1

    def _from_the_start(
        self, inputs: Tensor, gain: Tensor | float
    ) -> Iterator[tuple[Tensor, Tensor]]:
        states, around = self.layout.first_states(inputs), self.layout.surroundings(inputs)
        return self._steps(states, around, self.layout.times, gain)

    def _steps(
        self, states: Tensor, around: Surroundings, count: int, gain: Tensor | float
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each new state, with the log of its step's error."""
        prepared = self.step.prepared()
        for number in range(count):
            given = self.layout.given(states, around, number)
            closed_form, correction, log_error = self.step(given, prepared)
            state = torch.addcmul(closed_form, correction, self.step.scale * gain)
            if not self.training:
                state = state.nan_to_num(torch.inf).clamp(-self.limit, self.limit)
            states = torch.cat([states[:, 1:], state[:, None]], dim=1)
            yield state, (log_error.nan_to_num() - 2).clamp(-9, 3)
