"""From the flat inputs and outputs of trajectories to what one step in time is given."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet.toolkit import DRIVING, STATE
from cdeeponet_plugins.models.fields import LONGEST_CHANNEL_AXIS, long_axes
from cdeeponet_plugins.models.grids import grid_axes


class Given(NamedTuple):
    """What a step starts from. A plain vector has no `grid` axes, and only channels."""

    states: Tensor
    """`(N, past, *grid, channels)`, the latest last."""
    fields: Tensor
    """`(N, *grid, K)`: parameters and the driving signal, where they are fields."""
    numbers: Tensor
    """`(N, K)`: the same, where they are not."""

    @property
    def channels(self) -> Tensor:
        """`(N, *grid, K)`: the states side by side, and then the fields."""
        return torch.cat([*self.states.unbind(1), self.fields], dim=-1)


class Surroundings(NamedTuple):
    """What acts on a run from outside."""

    fields: Tensor
    numbers: Tensor
    """Both of its parameters."""
    signal: Tensor | None
    """`(N, times, ...)`."""


class Pairs(NamedTuple):
    given: Given
    following: Tensor
    """`(N, *grid, channels)`."""


@dataclass(frozen=True)
class StepLayout:
    shapes: dict[str, tuple[int, ...]]
    times: int
    """Of the outputs."""
    space: tuple[int, ...]
    """The axes of a state's grid, or the number of its points if they form none."""
    grid: tuple[int, ...]
    """Without those so short that they count as channels; empty if there is no grid."""
    channels: int
    """Of the outputs."""

    @staticmethod
    def facts_of(train: cd.Batch) -> cd.Facts:
        times, *sizes = map(len, grid_axes(train.points.distinct))
        state = train.shapes.get(STATE) or next(iter(train.shapes.values()))
        has_them = any(tuple(sizes) == state[first : first + len(sizes)] for first in (0, 1))
        is_grid = (
            has_them and prod(sizes) * times == train.size and len(long_axes(tuple(sizes))) <= 3
        )
        space = sizes if is_grid else [train.size // times]
        return {"space": torch.tensor([times, *space]), "is_grid": torch.tensor(is_grid)}

    @classmethod
    def of(cls, facts: cd.Facts, batch: cd.Batch) -> "StepLayout":
        times, *space = facts["space"].tolist()
        grid = long_axes(tuple(space)) if facts["is_grid"] else ()
        return cls(batch.shapes, times, tuple(space), grid, batch.channels)

    @property
    def past(self) -> int:
        return prod(self.shapes[self._state]) // (prod(self.space) * self.channels)

    def first_states(self, inputs: Tensor) -> Tensor:
        """`(N, past, *grid, channels)`."""
        return self.as_states(self._parts(inputs)[self._state], self.past)

    def histories(self, batch: cd.Batch) -> Tensor:
        """`(N, past + times, *grid, channels)`: the given states and the later ones."""
        assert batch.targets is not None
        later = self.as_states(batch.targets, self.times)
        return torch.cat([self.first_states(batch.inputs), later], dim=1)

    def lengths(self, batch: cd.Batch) -> Tensor:
        """How many of the later states each run has."""
        if batch.weights is None:
            return torch.full((len(batch),), self.times, device=batch.inputs.device)
        return (batch.weights.reshape(len(batch), self.times, -1).amax(2) > 0).sum(1)

    def surroundings(self, inputs: Tensor) -> Surroundings:
        parts, count = self._parts(inputs), len(inputs)
        fields, numbers, signal = [inputs.new_zeros(count, *self.grid, 0)], [inputs[:, :0]], None
        del parts[self._state]
        for name, part in parts.items():
            shape, steps = self.shapes[name], 1
            if name == DRIVING:
                steps, *rest = shape
                shape = tuple(rest)
            is_field = bool(self.grid) and shape[: len(self.space)] == self.space
            values = self.as_states(part, steps) if is_field else part.view(count, steps, -1)
            if name == DRIVING:
                signal = values
            else:
                (fields if is_field else numbers).append(values[:, 0])
        return Surroundings(torch.cat(fields, dim=-1), torch.cat(numbers, dim=1), signal)

    def given(self, states: Tensor, around: Surroundings, step: int) -> Given:
        """With the signal at the times of these states, and at the next."""
        fields, numbers, signal = around
        if signal is None:
            return Given(states, fields, numbers)
        now = signal[:, step : step + self.past + 1].unbind(1)
        if signal.ndim > 3:
            return Given(states, torch.cat([fields, *now], dim=-1), numbers)
        return Given(states, fields, torch.cat([numbers, *now], dim=1))

    def stretches(
        self, batch: cd.Batch, runs: Tensor, starts: Tensor, steps: int
    ) -> tuple[Tensor, Surroundings]:
        """`past + steps` states of each of these runs, from these starts."""
        places = runs[:, None], starts[:, None] + torch.arange(self.past + steps).to(starts)
        fields, numbers, signal = self.surroundings(batch.inputs)
        signal = None if signal is None else signal[places]
        return self.histories(batch)[places], Surroundings(fields[runs], numbers[runs], signal)

    def all_pairs(self, batch: cd.Batch) -> Pairs:
        """In the order of the runs."""
        runs, starts = (torch.arange(self.times) < self.lengths(batch)[:, None]).nonzero().T
        states, around = self.stretches(batch, runs, starts, 1)
        return Pairs(self.given(states[:, :-1], around, 0), states[:, -1])

    def as_states(self, values: Tensor, times: int) -> Tensor:
        """From the data's order to `(N, times, *grid, channels)`."""
        values = values.reshape(len(values), times, *self.space, -1)
        return values.permute(self._order).flatten(2 + len(self.grid))

    def as_outputs(self, states: Tensor) -> Tensor:
        """The inverse, to `(N, P, C)`."""
        order, sizes = self._order, (len(states), self.times, *self.space, self.channels)
        states = states.reshape([sizes[axis] for axis in order])
        return states.permute([order.index(axis) for axis in sorted(order)]).flatten(1, -2)

    @property
    def _order(self) -> list[int]:
        """Of the axes of `(N, times, *space, C)`, with those of the grid first."""
        axes = range(2, 2 + len(self.space))
        moved = sorted(axes, key=lambda axis: self.space[axis - 2] <= LONGEST_CHANNEL_AXIS)
        return [0, 1, *moved, 2 + len(self.space)]

    @property
    def _state(self) -> str:
        return STATE if STATE in self.shapes else next(iter(self.shapes))

    def _parts(self, inputs: Tensor) -> dict[str, Tensor]:
        sizes = [prod(shape) for shape in self.shapes.values()]
        return dict(zip(self.shapes, inputs.split(sizes, dim=1), strict=True))
