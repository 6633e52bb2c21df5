"""Choosing the warp and the kernel's settings for each output of the `gp` model."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import process
from cdeeponet_plugins.models.covariance import BEND
from cdeeponet_plugins.models.output_warp import OutputWarp, warps_worth_trying

_PULL_TO_THE_START, _PULL_TO_THE_SHARED = 0.5, 3.0
_GAIN_OF_A_WARP = 0.7
"""A warp must bring the interval score down to this share. Less may be chance, and a warp widens
the band of an unusual run."""
_JUDGED_POINTS = 256
_RUNS_FOR_A_START, _STEPS_FOR_A_START = 80, 30
_LEVELS = (0.0, -1.5)
"""Of the amplitude: for outputs that are much alike in size, and for those that a load scales."""


class Choice(NamedTuple):
    """For one channel."""

    name: str
    """Of the warp; empty if there is none."""
    warp: OutputWarp
    settings: Tensor
    score: float


@dataclass(frozen=True, eq=False)
class Tuning:
    x: Tensor
    y: Tensor
    """`(n, P, C)`, all observed."""
    bends: Tensor
    """Where to start."""
    steps: int

    def choices(self, context: cd.Context) -> list[Choice]:
        """The channels first share their settings, which few runs settle better. Each then takes
        the warp that gives it the best band, and moves on to settings of its own."""
        warps, channels = warps_worth_trying(self.y), self.y.shape[2]
        stages = len(warps) + (channels if channels > 1 else 0)
        best: dict[int, Choice] = {}
        for done, (name, warp) in enumerate(warps.items()):
            changed = [c for c in range(channels) if not name or warp.knee[c] > 0]
            modes = _modes(warp(self.y)[..., changed])
            start = self._start(modes, context.child(context.name, 0.3 / (stages - done)))
            steps = self._schedule(context, stages - done)
            shared = process.tuned(start, _PULL_TO_THE_START, self.x, modes, steps)
            for channel in changed:
                own = warp.channel(channel)
                score = self._interval_score(shared, own, channel, context.alpha)
                score /= _GAIN_OF_A_WARP if name else 1
                if channel not in best or score < best[channel].score:
                    best[channel] = Choice(name, own, shared, score)
        if channels == 1:
            return [best[0]]
        return [self._refined(best[c], c, context, channels - c) for c in range(channels)]

    def _start(self, modes: Tensor, context: cd.Context) -> Tensor:
        """The likelihood has several peaks, so a few starts each climb a little, on a few runs."""
        x, y = self.x[:_RUNS_FOR_A_START], modes[:_RUNS_FOR_A_START]
        guesses = [*product((self.bends, 0 * self.bends), _LEVELS, [False])]
        guesses.append((self.bends, _LEVELS[0], True))
        losses = []
        for done, guess in enumerate(guesses):
            steps = self._schedule(context.with_at_most(_STEPS_FOR_A_START), len(guesses) - done)
            found = process.tuned(process.start_for(x, y, *guess), _PULL_TO_THE_START, x, y, steps)
            losses.append(process.likelihood(found, x, y)[0])
        return process.start_for(self.x, modes, *guesses[losses.index(min(losses))])

    def _refined(self, choice: Choice, channel: int, context: cd.Context, left: int) -> Choice:
        modes = _modes(choice.warp(self.y[..., channel, None]))
        steps = self._schedule(context, left)
        own = process.tuned(choice.settings, _PULL_TO_THE_SHARED, self.x, modes, steps)
        return choice._replace(settings=own)

    def _schedule(self, context: cd.Context, stages_left: int) -> toolkit.Schedule:
        stage = context.child(context.name, 1 / stages_left).with_at_most(self.steps)
        return toolkit.Schedule(stage, self.steps)

    def _interval_score(
        self, settings: Tensor, warp: OutputWarp, channel: int, alpha: float
    ) -> float:
        """Of each run's band as if it had been left out, in the output's own units."""
        y = self.y[:, :: -(-self.y.shape[1] // _JUDGED_POINTS), channel]
        warped = warp(y)
        _, errors, variances = process.left_out(settings, self.x, warped - warped.mean(0))
        deviations = variances.sqrt()[:, None]
        reach = deviations * (errors.abs() / deviations).quantile(1 - alpha, dim=0)
        lower, upper = (warp.inverse(warped - errors + side) for side in (-reach, reach))
        outside = torch.maximum(lower - y, y - upper).relu().mean()
        return float(toolkit.interval_score((upper - lower).mean(), outside, alpha))


def first_bends(facts: cd.Facts, parameters: Tensor) -> Tensor:
    """A logarithm is bent back to its parameter if the runs are spread more evenly over that."""

    def skew(values: Tensor) -> Tensor:
        centred = values - values.mean(0)
        return (centred.pow(3).mean(0) / centred.square().mean(0) ** 1.5).abs()

    is_even = (facts["least"] > 0) & (skew(parameters) < skew(parameters.log()))
    return (facts["feature_scale"].clamp_max(1.5) / BEND).where(is_even, 0)


def _modes(y: Tensor) -> Tensor:
    return process.leading_modes(y - y.mean(0))
