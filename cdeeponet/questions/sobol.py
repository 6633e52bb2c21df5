"""Which parameters matter? Sobol indices of the surrogate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import cdeeponet as cd
from cdeeponet.questions import pictures
from cdeeponet.questions.population import Independent, are_stated, require_within_runs
from cdeeponet.questions.surrogate import Surrogate, require_enough

_FEWEST_RUNS = 5
_REPEATS = 8
"""Independent scramblings of the Sobol sequence, whose scatter gives the intervals."""
_MOST_POINTS, _FEWEST_POINTS, _VALUES, _MOST_VALUES = 2**11, 2**7, 2**23, 2**27
_CORRELATED = 0.2
_PROMISE = (
    "These are the surrogate's indices for independent parameters, and their 95% intervals cover "
    "only the error of sampling it. Nothing is guaranteed of the simulator's own: the missed share "
    "of its variance, measured on {} runs that did not train, may belong to any parameter."
)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    table: pd.DataFrame
    """For each output and parameter: the `first` and `total` index, each with a lower and an upper
    end, and the output's `missed` share of variance. Those of a field weigh each of its points by
    the variance there."""
    over_field: dict[str, cd.Array]
    """By parameter: its total index at each value, shaped like one run's outputs or functional."""
    promise: str
    domain: cd.Domain
    names: cd.Names

    def plot(self) -> Any:
        """A Matplotlib figure of the indices, and of how they vary over a field."""
        return pictures.of_sensitivity(self.table, self.over_field, self.domain, self.names)

    def __str__(self) -> str:
        return f"{self.table.to_string(index=False, float_format='{:.3f}'.format)}\n{self.promise}"


def sensitivity(
    calibrated: cd.Calibrated,
    runs: cd.OperatorData,
    inputs: Any = None,
    *,
    output: str | None = None,
    functional: Any = None,
    seed: int = 0,
) -> Sensitivity:
    """The share of each output's variance that a parameter causes alone, and in all.

    Args:
        runs: The model's own, or new ones. Those that did not train measure what it misses.
        inputs: As for `failure_probability`. Parameters that are not stated vary as in the runs.
            Runs or candidates whose parameters depend on each other are refused.
        output: The name of the one output to answer for; by default all.
        functional: As for `calibrate`; by default the model's.
        seed: For the draws of the inputs.
    """
    surrogate = Surrogate.of(calibrated, runs)
    runs, parameters = surrogate.runs, surrogate.parameters
    functional = calibrated.functional if functional is None else functional
    population = _population(calibrated, surrogate, inputs)
    errors = _squared_errors(surrogate, functional)
    names = surrogate.output_names()
    if callable(functional):
        names = [f"functional {number + 1}" for number in range(errors.shape[1])]
    channels = list(range(len(names)))
    if output is not None:
        channels = [runs.names.channel_called(output, len(names))]
    domain = runs.domain if functional is None else cd.Domain.of(None)
    rng, points = (
        np.random.default_rng(seed),
        _points(len(parameters.names), errors[:, channels].size),
    )

    def predicted(cube: cd.Array) -> cd.Array:
        return surrogate.centers(parameters.query(population.at(cube)), functional)[..., channels]

    repeats = [_indices(predicted, len(parameters.names), points, rng) for _ in range(_REPEATS)]
    indices, variances = map(np.stack, zip(*repeats, strict=True))
    weights = np.ones(1) if domain.measure is None else domain.measure.T
    variances = variances * weights
    whole = _share((indices * variances[:, None, None]).sum(3), variances.sum(1)[:, None, None])
    missed = (errors[:, channels] * weights).sum(0)
    missed = _share(missed, missed + variances.mean(0).sum(0))
    table = _table(whole, missed, parameters.names, [names[own] for own in channels])
    shape = (*domain.shape, *[len(channels)] * (len(channels) > 1))
    totals = indices[:, 1].mean(0).clip(0, 1).reshape(-1, *shape)
    over_field = dict(zip(parameters.names, totals, strict=True))
    promise = _PROMISE.format(len(surrogate.labelled))
    return Sensitivity(table, over_field, promise, domain, runs.names)


def _population(calibrated: cd.Calibrated, surrogate: Surrogate, inputs: Any) -> Independent:
    parameters = surrogate.parameters
    if inputs is None or are_stated(inputs):
        sample = parameters.known[~surrogate.runs.trains_only]
        population = Independent.stated(parameters, inputs or {}, Independent.like(sample))
        stated = set(map(parameters.called, inputs or {}))
        _require_independent(parameters.frame(sample).drop(columns=stated), "runs")
    else:
        sample = parameters.values(calibrated.schema.query(inputs, None))
        population = Independent.like(sample)
        _require_independent(parameters.frame(sample), "candidates")
    require_within_runs(parameters, population.evenly)
    return population


def _require_independent(sample: pd.DataFrame, what: str) -> None:
    if sample.shape[1] < 2:
        return
    correlations = pd.get_dummies(sample, drop_first=True).corr(method="spearman").abs()
    numbers = correlations.columns.isin(sample.columns)
    found = np.triu(correlations.fillna(0).to_numpy() * (numbers | numbers[:, None]), 1)
    if found.size and found.max() > max(_CORRELATED, 4.5 / len(sample) ** 0.5):
        first, second = correlations.columns[list(np.unravel_index(found.argmax(), found.shape))]
        raise cd.GuaranteeError(
            f"Sobol indices need independent parameters, but {first} and {second} have a "
            f"correlation of {found.max():.2f} in the {what}."
        )


def _squared_errors(surrogate: Surrogate, functional: Any) -> cd.Array:
    """`(P, C)`, in the mean over the labelled runs; NaN for a value that none of them has."""
    labelled = surrogate.labelled
    require_enough(len(labelled), _FEWEST_RUNS)
    truth = surrogate.reduced(np.where(labelled.observed, labelled.values, np.nan), functional)
    errors = np.ma.masked_invalid(surrogate.centers(labelled.query, functional) - truth)
    return np.asarray(np.square(errors).mean(axis=0).filled(np.nan))


def _points(parameters: int, values: int) -> int:
    """Of the Sobol sequence in each repeat. Each costs a prediction for each parameter, and two."""
    each = (parameters + 2) * values
    if _FEWEST_POINTS * each > _MOST_VALUES:
        raise cd.SettingsError(
            f"{values:,} values are too many for indices at each of them. Choose one output, or a "
            "functional."
        )
    return int(np.clip(2 ** int(np.log2(_VALUES / each)), _FEWEST_POINTS, _MOST_POINTS))


def _indices(
    predicted: Any, parameters: int, points: int, rng: np.random.Generator
) -> tuple[cd.Array, cd.Array]:
    """The first and total indices, `(2, parameters, P, C)`, and the `(P, C)` variance."""
    first, second = np.hsplit(stats.qmc.Sobol(2 * parameters, rng=rng).random(points), 2)
    mixed = [np.where(is_own, second, first) for is_own in np.eye(parameters, dtype=bool)]
    found = np.stack([predicted(cube) for cube in (first, second, *mixed)])
    shape, variance = found.shape[2:], found[:2].var(axis=(0, 1))
    varies = np.sqrt(variance) > 1e-12 * np.abs(found[0]).max(axis=0)
    # SciPy drops axes of length 1, and then fails on a lone index, so one row comes twice.
    values = found.reshape(len(found), points, -1).mT
    values = np.concatenate([values, values[:, :1]], axis=1)
    result = stats.sobol_indices(
        func={"f_A": values[0], "f_B": values[1], "f_AB": values[2:]}, n=points
    )
    indices = np.reshape([result.first_order, result.total_order], (2, -1, parameters))[:, :-1]
    return indices.mT.reshape(2, parameters, *shape) * varies, variance * varies


def _share(part: cd.Array, whole: cd.Array) -> cd.Array:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def _table(
    indices: cd.Array, missed: cd.Array, parameters: list[str], outputs: list[str]
) -> pd.DataFrame:
    """From `(repeats, 2, parameters, outputs)` indices."""
    means, reach = indices.mean(0), stats.t.ppf(0.975, _REPEATS - 1) * stats.sem(indices)
    columns = {
        "output": np.repeat(outputs, len(parameters)),
        "parameter": np.tile(parameters, len(outputs)),
    }
    for kind, mean, own in zip(("first", "total"), means, reach, strict=True):
        ends = {kind: mean, f"{kind}_lower": mean - own, f"{kind}_upper": mean + own}
        columns |= {name: values.T.ravel().clip(0, 1) for name, values in ends.items()}
    return pd.DataFrame(columns | {"missed": missed.repeat(len(parameters))})
