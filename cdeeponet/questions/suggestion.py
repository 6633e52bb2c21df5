"""What should I run next? A batch of inputs, in a table that keeps the guarantee."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import cdeeponet as cd
from cdeeponet import studies, toolkit
from cdeeponet.questions import design, pictures
from cdeeponet.questions.parameters import Parameters
from cdeeponet.questions.population import Independent, are_stated, require_within_runs
from cdeeponet.questions.surrogate import on_the_grid

_CANDIDATES, _MOST_RUNS, _FEWEST_RUNS, _LARGEST_BATCH = 1024, 2000, 5, 256
_SUGGESTED, _INFORMED = "suggested", "informed the choice"


@dataclass(frozen=True, eq=False)
class Suggestion:
    inputs: pd.DataFrame
    """The runs to make, the most useful first."""
    table: pd.DataFrame
    """The runs so far and then these, with empty outputs to fill in, and the column `trains_only`.
    It has the outputs if they are columns of a table, and otherwise only the inputs."""
    random_runs_help_more: bool
    """Whether as many random runs, which may calibrate, should narrow the bands more."""
    advice: str
    promise: str

    def plot(self) -> Any:
        """A Matplotlib figure of the suggested runs among the others."""
        return pictures.of_suggestion(self.table[self.inputs.columns], len(self.inputs))

    def __str__(self) -> str:
        inputs = self.inputs.to_string(index=False, float_format="{:.4g}".format)
        return f"{inputs}\n{self.advice}\n{self.promise}"


def suggest(
    calibrated: cd.Calibrated,
    runs: cd.OperatorData,
    inputs: Any,
    count: int = 10,
    *,
    alpha: float = 0.05,
    seed: int = 0,
) -> Suggestion:
    """The runs that should narrow the bands most, on average over the inputs.

    Some runs are kept for calibration, and play no part in the choice. All others are marked
    `trains_only`, since the chosen runs depend on them.

    Args:
        runs: All runs so far, with the marks of any earlier suggestion.
        inputs: As for `failure_probability`. Of many candidates, 1024 are considered.
        count: How many to suggest, up to 256.
        alpha: The smallest miss rate that will be asked for. It sets how many runs are kept.
        seed: For the candidates, and for the runs that are kept.
    """
    runs = on_the_grid(calibrated, runs)
    if runs.groups is not None or runs.clusters is not None:
        raise cd.SettingsError("Runs can be suggested only for a study without groups or clusters.")
    if not (isinstance(count, int | np.integer) and 1 <= count <= _LARGEST_BATCH):
        raise cd.SettingsError(f"count must be from 1 to {_LARGEST_BATCH}; got {count!r}.")
    if len(runs) > _MOST_RUNS:
        raise cd.SettingsError(f"Runs can be suggested for a study of up to {_MOST_RUNS} runs.")
    parameters, rng = Parameters.of(runs), np.random.default_rng([seed, *b"suggest"])
    is_kept = _kept_for_calibration(calibrated, runs, count, alpha, rng)
    candidates = _candidates(calibrated, parameters, inputs, rng)
    if len(candidates) < count:
        raise cd.SettingsError(
            f"Only {len(candidates)} of these inputs are new, but count is {count}."
        )
    unknown = design.uncertainties(runs[~is_kept], parameters.query(candidates), seed)
    chosen = design.choose(unknown, count)
    kept = len(np.unique(runs.units[is_kept]))
    if_chosen = design.share_left(unknown, chosen)
    if_random = design.share_left(unknown, rng.permutation(len(candidates))[:count].tolist())
    if_random *= _cost_of_calibration(kept + count, alpha) / _cost_of_calibration(kept, alpha)
    advice = (
        f"As a rough forecast, these runs narrow the bands by {1 - if_chosen:.0%}, and as many "
        f"random ones by {1 - if_random:.0%}."
    )
    if if_random < if_chosen:
        advice += f" More random runs would help more: only {kept} runs calibrate."
    promise = (
        "Nothing guarantees that these runs narrow the bands. The bands keep their promise if the "
        f"column trains_only stays: only the {int(is_kept.sum())} runs without a mark played no "
        "part in the choice, and may calibrate, as may any that you add at random."
    )
    lacking = [name for name in runs.names.unused if name != toolkit.TRAINS_ONLY]
    if lacking := ["the runs that failed"] * runs.names.finished_only + lacking:
        advice += f" Keep your own table too, since this one lacks {', '.join(lacking)}."
    table = _table(runs, parameters.frame(np.r_[parameters.known, candidates[chosen]]), is_kept)
    new = parameters.frame(candidates[chosen])
    return Suggestion(new, table, if_random < if_chosen, advice, promise)


def _kept_for_calibration(
    calibrated: cd.Calibrated,
    runs: cd.OperatorData,
    count: int,
    alpha: float,
    rng: np.random.Generator,
) -> cd.Array:
    """As many as would calibrate once the batch is in, drawn from those without a mark. The
    model's own calibration runs come first, so that it can still be asked with the new table."""
    allotment, units = toolkit.Allotment(alpha, None, False, False), len(runs.representatives)
    free = np.setdiff1d(runs.units, runs.units[runs.trains_only])
    fewest = allotment.fewest_in_calibration
    if len(free) < fewest or units < fewest + _FEWEST_RUNS:
        raise cd.GuaranteeError(
            f"Too few labelled runs: alpha={alpha} needs {fewest} independent ones without a mark "
            f"to calibrate, and {_FEWEST_RUNS} more to choose by, but there are {len(free)} and "
            f"{units} in all. Add runs that are drawn at random."
        )
    wanted = allotment.calibration_units(units + count)
    if units - wanted < _FEWEST_RUNS or wanted > units / 2:
        wanted = allotment.calibration_units(units)
    free, unseen = rng.permutation(free), np.empty(0)
    with suppress(cd.GuaranteeError):  # as after CV+
        unseen = runs.units[np.isin(runs.places, toolkit.held_out(calibrated, runs)[1].places)]
    order = np.argsort(~np.isin(free, unseen), kind="stable")
    return np.isin(runs.units, free[order][:wanted])


def _candidates(
    calibrated: cd.Calibrated,
    parameters: Parameters,
    inputs: Any,
    rng: np.random.Generator,
) -> cd.Array:
    """Different from each other and from the runs, and spread like the inputs."""
    if are_stated(inputs):
        population = Independent.stated(parameters, inputs)
        found = population.at(stats.qmc.Sobol(len(parameters.names), rng=rng).random(_CANDIDATES))
    else:
        found = parameters.values(calibrated.schema.query(inputs, None))
    require_within_runs(parameters, found)
    is_new = ~np.isin(parameters.query(found).fingerprints, parameters.runs.query.fingerprints)
    return rng.permutation(np.unique(found[is_new], axis=0))[:_CANDIDATES]


def _cost_of_calibration(count: int, alpha: float) -> float:
    """The expected interval score with so many calibration runs, if the scores are exponential.
    Runs that add nothing to the rank can be left out."""
    costs = []
    for size in range(cd.plan(alpha), count + 1):
        beyond = size + 1 - studies.rank(size, alpha)
        threshold = np.sum(1 / np.arange(beyond, size + 1))
        costs.append(threshold + beyond / (size + 1) / alpha)
    return float(min(costs))


def _table(runs: cd.OperatorData, inputs: pd.DataFrame, is_kept: cd.Array) -> pd.DataFrame:
    count, columns = len(inputs) - len(runs), list(runs.output_labels.columns)
    if not columns and runs.domain.size == 1:
        columns = [runs.names.channel(own, runs.channels) for own in range(runs.channels)]
    parts = [inputs]
    if columns:
        values = np.where(runs.observed, runs.values, np.nan).reshape(len(runs), -1)
        parts.append(pd.DataFrame(values, columns=columns))
    table = pd.concat(parts, axis=1)
    if runs.names.ids and runs.ids is not None:
        table.insert(0, runs.names.ids, [*runs.ids, *_further_ids(runs.ids, count)])
    informed = _INFORMED + f"; {toolkit.FINISHED_ONLY}" * runs.names.finished_only
    table[toolkit.TRAINS_ONLY] = [*np.where(is_kept, "", informed), *[_SUGGESTED] * count]
    return table


def _further_ids(ids: cd.Array, count: int) -> list[Any]:
    if ids.dtype.kind in "iuf":
        return list(ids.max() + np.arange(1, count + 1))
    names = (f"suggested-{number}" for number in range(1, len(ids) + count + 1))
    taken = set(ids.tolist())
    return [name for name in names if name not in taken][:count]
