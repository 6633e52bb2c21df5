"""How likely is a failure? Prediction-powered inference, with exact binomial bounds."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import cdeeponet as cd
from cdeeponet.questions import pictures
from cdeeponet.questions.parameters import MOST_PARAMETERS
from cdeeponet.questions.population import Independent, are_stated, require_within_runs
from cdeeponet.questions.surrogate import Surrogate, percent, place_of_column, require_enough

_FEWEST_RUNS = 10
_MOST_DRAWS, _FEWEST_DRAWS, _VALUES = 200_000, 10_000, 2 * 10**7
_FALSE_REFUSALS = 1e-3
# How each end of the interval shares its chance of error. An accurate surrogate rarely disagrees
# with a run, so most goes to bounding that from above.
_RUNS_ALONE, _DRAWS, _MOST_WRONG, _LEAST_WRONG = 0.2, 0.05, 0.6, 0.15


@dataclass(frozen=True, eq=False)
class FailureProbability:
    estimate: float
    interval: tuple[float, float]
    from_runs_alone: tuple[float, float]
    """The Clopper-Pearson interval at the same level, for comparison."""
    event: str
    """The failure, in words."""
    promise: str
    margins: pd.DataFrame
    """Of each labelled run, by the `surrogate` and the `simulator`. A positive one is a failure."""

    @property
    def table(self) -> pd.DataFrame:
        lower, upper = self.interval
        row = {"event": self.event, "estimate": self.estimate, "lower": lower, "upper": upper}
        return pd.DataFrame([row])

    def plot(self) -> Any:
        """A Matplotlib figure of both intervals, and of where the surrogate errs."""
        return pictures.of_failure(self.estimate, self.interval, self.from_runs_alone, self.margins)

    def __str__(self) -> str:
        return (
            f"The probability that {self.event} is about {self.estimate:.3g}: between "
            "{:.3g} and {:.3g}. The runs alone give {:.3g} to {:.3g}.\n".format(
                *self.interval, *self.from_runs_alone
            )
        ) + self.promise


def failure_probability(
    calibrated: cd.Calibrated,
    runs: cd.OperatorData,
    inputs: Any,
    *,
    exceeds: float | Mapping[str, float] | None = None,
    falls_below: float | Mapping[str, float] | None = None,
    functional: Any = None,
    delta: float = 0.05,
    seed: int = 0,
) -> FailureProbability:
    """A confidence interval for the probability that the simulator crosses any of the limits.

    It is valid however poor the surrogate is. Raises `GuaranteeError` if the runs are plainly not
    drawn like the inputs.

    Args:
        runs: The model's own, or new ones. Those count that did not train and that lie within
            the stated ranges. They must be independent draws of `inputs`.
        inputs: For each parameter by name: a range `(low, high)`, a distribution of
            `scipy.stats`, a number, or a list of categories. Or candidates that are drawn at
            random, in any form that `predict` takes.
        exceeds: A limit for every output, or for some by name. A field fails at any point.
        falls_below: Likewise.
        functional: As for `calibrate`, to which the limits then apply; by default the model's.
        delta: How often the interval may miss.
        seed: For the draws of the inputs.
    """
    if not 0 < delta < 1:
        raise cd.SettingsError(f"delta must be strictly between 0 and 1; got {delta!r}.")
    surrogate = Surrogate.of(calibrated, runs)
    functional = calibrated.functional if functional is None else functional
    limits = _Limits.of(surrogate, exceeds, falls_below, functional)
    labelled, condition = surrogate.complete(limits.needed, _FEWEST_RUNS)
    draws, labelled = _draws_and_runs(calibrated, surrogate, labelled, inputs, seed)

    def margins_of(query: cd.Query) -> cd.Array:
        return np.concatenate([limits.margins(own.center) for own in surrogate.predictions(query)])

    of_draws, predicted = margins_of(draws), margins_of(labelled.query)
    _require_alike({"the prediction": (of_draws, predicted)})
    actual = np.concatenate([limits.margins(block.values) for block in labelled.blocks()])
    estimate, interval = _interval(of_draws > 0, predicted > 0, actual > 0, delta)
    promise = (
        f"The interval holds the simulator's probability with {percent(1 - delta)} confidence, "
        f"however poor the surrogate is, if the {len(labelled)} labelled runs are independent "
        "draws of these inputs and the limit was set without looking at them. It says nothing of "
        f"how far the simulator is from reality.{condition}"
    )
    alone = _least(actual > 0, delta / 2), _most(actual > 0, delta / 2)
    if condition:
        estimate, interval = float(np.mean(actual > 0)), alone
        promise += " The surrogate cannot tell which inputs those are, so it plays no part."
    margins = pd.DataFrame({"surrogate": predicted, "simulator": actual})
    return FailureProbability(estimate, interval, alone, limits.event, promise, margins)


@dataclass(frozen=True, eq=False)
class _Limits:
    surrogate: Surrogate
    functional: Any
    highest: cd.Array
    lowest: cd.Array
    """Both for each value of the outputs or their functional, and infinite where it has none."""
    needed: cd.Array
    """`(P, C)`: whether each value of the runs is needed."""
    event: str

    @classmethod
    def of(cls, surrogate: Surrogate, exceeds: Any, falls_below: Any, functional: Any) -> "_Limits":
        runs = surrogate.runs
        names = ["the functional"] if callable(functional) else surrogate.output_names()
        if isinstance(functional, str | np.ndarray):
            kind = functional if isinstance(functional, str) else "weighted sum"
            names = [f"the {kind} of {name}" for name in names]
        points = runs.domain.size if functional is None else 1
        highest = np.full((points, len(names)), np.inf)
        lowest = -highest
        events = []
        for limits, given, verb in ((highest, exceeds, "above"), (lowest, falls_below, "below")):
            for name, place, limit in _places(runs, given, names, points):
                if not (isinstance(limit, Real) and math.isfinite(limit)):
                    raise cd.SettingsError(f"A limit must be a finite number; got {limit!r}.")
                limits[place] = limit
                anywhere = " at any point" * (limits[place].size > 1)
                events.append(f"{name} is {verb} {limit:g}{anywhere}")
        if not events:
            raise cd.SettingsError("Give a limit, with exceeds or falls_below.")
        needed = np.isfinite(highest) | np.isfinite(lowest)
        needed = np.broadcast_to(needed, (runs.domain.size, runs.channels))
        return cls(surrogate, functional, highest, lowest, needed, " or ".join(events))

    def margins(self, values: cd.Array) -> cd.Array:
        """For `(N, P, C)` outputs: how far each run goes beyond the limit that it passes most."""
        values = self.surrogate.reduced(values, self.functional)
        return np.asarray(np.maximum(values - self.highest, self.lowest - values).max(axis=(1, 2)))


def _places(
    runs: cd.OperatorData, given: Any, outputs: list[str], points: int
) -> Iterator[tuple[str, Any, Any]]:
    """Each limit, after what it applies to: in words, and as an index into `(points, outputs)`."""
    if not isinstance(given, Mapping):
        for channel, name in enumerate(outputs if given is not None else []):
            yield name, np.s_[:, channel], given
        return
    for name, limit in given.items():
        if points > 1 and (place := place_of_column(runs, name)):
            yield name, place, limit
        else:
            channel = runs.names.channel_called(name, len(outputs))
            yield outputs[channel], np.s_[:, channel], limit


def _draws_and_runs(
    calibrated: cd.Calibrated,
    surrogate: Surrogate,
    labelled: cd.OperatorData,
    inputs: Any,
    seed: int,
) -> tuple[cd.Query, cd.OperatorData]:
    """Draws of the inputs, and those labelled runs that are like them."""
    if are_stated(inputs):
        parameters = surrogate.parameters
        population = Independent.stated(parameters, inputs)
        require_within_runs(parameters, population.evenly)
        inside = population.holds(parameters, parameters.values(labelled.query))
        require_enough(int(inside.sum()), _FEWEST_RUNS, " within these ranges")
        count = int(np.clip(_VALUES // labelled.row_size, _FEWEST_DRAWS, _MOST_DRAWS))
        # Mixed with a word, since the user's own runs may have been drawn from the bare seed.
        rng = np.random.default_rng([seed, *b"failure"])
        draws, labelled = parameters.query(population.drawn(count, rng)), labelled[inside]
    else:
        draws = calibrated.schema.query(inputs, None)
        is_new = ~surrogate.operator.origin.has_seen(draws) | surrogate.runs.tied.any()
        if not is_new.any():
            raise cd.GuaranteeError("The model was trained on all of these candidates.")
        draws = draws.take(np.flatnonzero(is_new))
    if draws.width <= MOST_PARAMETERS:
        parameters = surrogate.parameters
        drawn, seen = parameters.values(draws), parameters.values(labelled.query)
        require_within_runs(parameters, drawn)
        _require_alike(dict(zip(parameters.names, zip(drawn.T, seen.T, strict=True), strict=True)))
    return draws, labelled


def _require_alike(samples: Mapping[str, tuple[cd.Array, cd.Array]]) -> None:
    """By a Kolmogorov-Smirnov test of the draws against the runs."""
    for name, (drawn, seen) in samples.items():
        # In single precision, so that rounding cannot part values that are equal.
        pair = drawn[:_FEWEST_DRAWS].astype(np.float32), seen.astype(np.float32)
        if stats.ks_2samp(*pair, method="asymp").pvalue < _FALSE_REFUSALS / 2 / len(samples):
            raise cd.GuaranteeError(
                f"The labelled runs are not drawn like these inputs: {name} is distributed "
                "otherwise. Run the simulator at random draws of these inputs, and pass those runs."
            )


def _interval(
    of_draws: cd.Array, predicted: cd.Array, actual: cd.Array, delta: float
) -> tuple[float, tuple[float, float]]:
    """From flags of failure. p = P(predicted) + P(overlooked) - P(false alarm)."""
    overlooked, false_alarms, risk = actual & ~predicted, predicted & ~actual, delta / 2
    lower = (
        _least(of_draws, _DRAWS * risk)
        + _least(overlooked, _LEAST_WRONG * risk)
        - _most(false_alarms, _MOST_WRONG * risk)
    )
    upper = (
        _most(of_draws, _DRAWS * risk)
        + _most(overlooked, _MOST_WRONG * risk)
        - _least(false_alarms, _LEAST_WRONG * risk)
    )
    alone = _least(actual, _RUNS_ALONE * risk), _most(actual, _RUNS_ALONE * risk)
    lower, upper = max(lower, alone[0]), min(upper, alone[1])
    if lower > upper:  # one of the two has missed, and the runs alone assume less
        lower, upper = alone
    is_helpful = (overlooked | false_alarms).mean() < actual.var() or not actual.any()
    estimate = actual.mean() + is_helpful * (of_draws.mean() - predicted.mean())
    return float(np.clip(estimate, lower, upper)), (lower, upper)


def _least(flags: cd.Array, risk: float) -> float:
    """Clopper and Pearson's lower bound on their probability."""
    count = int(flags.sum())
    return float(stats.beta.ppf(risk, count, len(flags) - count + 1)) if count else 0.0


def _most(flags: cd.Array, risk: float) -> float:
    return 1 - _least(~flags, risk)
