"""Which inputs explain a measurement? A conformal set of inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

import cdeeponet as cd
from cdeeponet.questions import pictures
from cdeeponet.questions.level_set import sample_level_set
from cdeeponet.questions.measurement import Measurement
from cdeeponet.questions.population import Independent, are_stated, require_within_runs
from cdeeponet.questions.surrogate import Surrogate, percent

_FREEDOM = 8
"""Of Student's t in the score. Its tails keep a few wild runs from setting the threshold."""
_NOISY_COPIES, _VALUES = 64, 2**22
"""Each labelled run is measured so many times, within that many values in all."""


@dataclass(frozen=True, eq=False)
class Explanation:
    samples: pd.DataFrame
    """Inputs in the set, with a column for each parameter. None, if it is empty."""
    share: float
    """About what share of the inputs that were searched lies in the set."""
    best_fit: pd.DataFrame
    """For each measured value: its `prediction` at the best input found, and their `distance` in
    deviations of the noise and the surrogate's error together."""
    promise: str
    searched: pd.DataFrame = field(repr=False)
    """Inputs that span the search."""
    _contains: Callable[[Any], cd.Array] = field(repr=False)

    @property
    def empty(self) -> bool:
        """Whether no input was found: a mismatch between simulator and measurement."""
        return self.samples.empty

    @property
    def ranges(self) -> pd.DataFrame:
        """The lowest and highest value of each number among the samples, beside the search's."""
        found, searched = (own.select_dtypes("number") for own in (self.samples, self.searched))
        searched = pd.concat([searched, found])  # a sample may lie nearer an end than any of those
        ends = {"lowest": found.min(), "highest": found.max()}
        return pd.DataFrame(ends | {"searched from": searched.min(), "to": searched.max()})

    @property
    def table(self) -> pd.DataFrame:
        return self.samples

    def contains(self, inputs: Any) -> cd.Array:
        """Whether each of these inputs, in any form that `predict` takes, is in the set."""
        return self._contains(inputs)

    def plot(self) -> Any:
        """A Matplotlib figure: the corner plot of the set, or what an empty one fails to fit."""
        if self.empty:
            return pictures.of_mismatch(self.best_fit)
        return pictures.of_set(self.samples, self.searched)

    def __str__(self) -> str:
        if self.empty:
            worst = self.best_fit.iloc[self.best_fit["distance"].abs().argmax()]
            return (
                "Mismatch between simulator and measurement: no input was found that explains it. "
                f"At the best one, {worst.name} is {worst['prediction']:.4g}, but was measured as "
                f"{worst['measured']:.4g}. Check the units, the noise, the ranges and the "
                f"simulator.\n{self.promise}"
            )
        share = percent(float(f"{self.share:.2g}"))
        lines = [f"About {share} of the inputs that were searched explain it."]
        if len(ranges := self.ranges):
            lines.append(ranges.to_string(float_format="{:.4g}".format))
        for name, texts in self.samples.select_dtypes(exclude="number").items():
            lines.append(f"{name}: {', '.join(sorted(set(texts)))}")
        return "\n".join([*lines, self.promise])


def explain(
    calibrated: cd.Calibrated,
    runs: cd.OperatorData,
    measured: Any,
    noise: Any,
    inputs: Any = None,
    *,
    coords: Any = None,
    alpha: float = 0.05,
    seed: int = 0,
) -> Explanation:
    """A set that holds the input behind a measurement with probability 1 - α.

    Args:
        runs: The model's own, or new ones. Those that did not train calibrate the set.
        measured: Values by the names of the outputs, as a dict or a data frame, which may have
            the coordinates too. Or an array like one run's outputs, with NaN where unmeasured.
        noise: The standard deviation of independent normal errors: one for all, one for each
            output by name, or an array like `measured`.
        inputs: Where to search, as for `failure_probability`; by default where the runs are.
        coords: The measured points, if they are not the model's. A grid is read between its nodes
            by cubic interpolation.
        alpha: How often the set may miss.
        seed: For the simulated noise and the search.
    """
    surrogate = Surrogate.of(calibrated, runs)
    parameters = surrogate.parameters
    misfit = _Misfit.of(surrogate, Measurement.of(measured, noise, coords, surrogate.runs))
    rng, measurement = np.random.default_rng([seed, *b"explain"]), misfit.measurement
    needed = (abs(measurement.reading).sum(axis=0) > 0).reshape(-1, surrogate.runs.channels)
    labelled, condition = surrogate.complete(needed, cd.plan(alpha))
    threshold = misfit.threshold(labelled, alpha, rng)

    def scores(values: cd.Array) -> cd.Array:
        return misfit(parameters.query(values))

    if is_search := inputs is None or are_stated(inputs):
        population = Independent.stated(parameters, inputs or {}, Independent.around(parameters))
        require_within_runs(parameters, searched := population.evenly)
        cube, best, share = sample_level_set(
            lambda cube: scores(population.at(cube)), threshold, len(parameters.names), rng
        )
        samples, best = population.at(rng.permutation(cube)), population.at(best[None])
    else:
        searched = parameters.values(calibrated.schema.query(inputs, None))
        require_within_runs(parameters, searched)
        found = scores(searched)
        samples, best = searched[found <= threshold], searched[[found.argmin()]]
        share = len(samples) / len(searched)
    if not len(samples):  # the score then favours any input at which the surrogate is unsure
        best = np.r_[best, rng.permuted(searched[:2000], axis=0) if is_search else searched]
    between = ", interpolated between its points," * measurement.interpolates
    promise = (
        f"The set holds the true input with probability at least {percent(1 - alpha)}, if that is "
        f"drawn like the {len(labelled)} labelled runs, the simulator{between} is right, and the "
        "noise is as stated. The samples and their ranges come from a search, which can miss a "
        f"small part of the set, and they are no posterior.{condition}"
    )
    return Explanation(
        parameters.frame(samples),
        share,
        misfit.table(parameters.query(best)),
        promise,
        parameters.frame(searched),
        lambda asked: misfit(calibrated.schema.query(asked, None)) <= threshold,
    )


@dataclass(frozen=True, eq=False)
class _Misfit:
    """The score: how unlikely the measurement is, given the noise and the surrogate's spread.

    Nothing in it comes from the labelled runs or from the measured values.
    """

    surrogate: Surrogate
    measurement: Measurement
    least: cd.Array
    """`(M,)`: the least deviation of each value."""

    @classmethod
    def of(cls, surrogate: Surrogate, measurement: Measurement) -> "_Misfit":
        least, sizes = measurement.noise, surrogate.operator.origin.channel_units
        prediction = next(surrogate.predictions(surrogate.labelled.query.take(slice(1))))
        if prediction.below is None:  # only the sizes of the outputs can then weigh exact values
            sizes = np.broadcast_to(1.0 if sizes is None else sizes, prediction.center.shape)
            least = np.where(least > 0, least, measurement.read(sizes)[0])
        return cls(surrogate, measurement, least)

    def __call__(self, query: cd.Query) -> cd.Array:
        return _score(self.measurement.values, *self._expected(query))

    def threshold(self, labelled: cd.OperatorData, alpha: float, rng: np.random.Generator) -> float:
        """The least score that (n + 1)(1 - α) runs reach, each counted by its share of copies."""
        measurement, expected = self.measurement, self._expected(labelled.query)
        truth = np.concatenate([measurement.read(block.values) for block in labelled.blocks()])
        copies = int(np.clip(_VALUES // truth.size, 1, _NOISY_COPIES))
        noisy = truth + measurement.noise * rng.normal(size=(copies, *truth.shape))
        level = 1 - Fraction(alpha).limit_denominator(10**6)
        rank = math.ceil((len(labelled) + 1) * level * copies)
        return float(np.sort(_score(noisy, *expected), axis=None)[rank - 1])

    def table(self, query: cd.Query) -> pd.DataFrame:
        """For the one of these inputs that comes nearest to the measurement."""
        (centers, deviations), values = self._expected(query), self.measurement.values
        nearest = np.square((values - centers) / np.median(deviations, axis=0)).sum(1).argmin()
        center, deviation = centers[nearest], deviations[nearest]
        columns = {"measured": values, "prediction": center}
        columns["distance"] = (values - center) / deviation
        return pd.DataFrame(columns, self.measurement.labels)

    def _expected(self, query: cd.Query) -> tuple[cd.Array, cd.Array]:
        """Both `(N, M)`: the measured values that these inputs would give, and their deviation."""
        centers, deviations, read = [], [], self.measurement.read
        for own in self.surrogate.predictions(query):
            centers.append(read(own.center))
            spread = (
                np.zeros_like(centers[-1])
                if own.below is None
                else abs(read(np.add(*own.spreads) / 2))
            )
            deviations.append(np.hypot(self.least, spread))
        return np.concatenate(centers), np.concatenate(deviations)


def _score(values: cd.Array, center: cd.Array, deviation: cd.Array) -> cd.Array:
    squares = np.square((values - center) / deviation)
    each = (_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM) + np.log(deviation)
    return np.asarray(each.sum(axis=-1))
