"""Whole pipelines through the public API: each keeps the sentence that it prints, or is refused.

If any one of a population's units may be the new one, the units are exchangeable. So leaving each
out in turn, and counting its misses, gives the exact probability that the sentence is about.
"""

import re
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet.data.arrays import Array
from cdeeponet.testing.populations import GRID, Pipeline, Population
from cdeeponet.testing.promises import Promise

_REFUSALS = (cd.GuaranteeError, cd.DataError)
Misses = dict[Any, Fraction]


def check_pipelines(
    examples: int = 100, seed: int = 0, score: str | cd.ScoreFunction | None = None
) -> Counter[str]:
    """Run `check_pipeline` on random combinations, and count how many were kept and refused.

    They cross guarantees with functionals, masks, own points, channels, groups, clusters, equal
    inputs, weights, updating, other coordinates, and saving and loading.
    """
    seeds = range(seed * examples, (seed + 1) * examples)
    return Counter(check_pipeline(Pipeline.draw(own), score) for own in seeds)


def check_pipeline(pipeline: Pipeline, score: str | cd.ScoreFunction | None = None) -> str:
    """Assert that its bands, and their answers about a limit, miss no more often than they say.

    Returns "kept", or "refused" if it gave no finite band at all.
    """
    check = _Check(Population(pipeline), score)
    with warnings.catch_warnings(action="ignore", category=cd.CdeeponetWarning):
        try:
            if pipeline.updating:
                check.updates()
            else:
                check.leave_each_out()
        except AssertionError as error:
            raise AssertionError(f"{error}\nin {pipeline}") from None
    return "kept" if check.finite_bands else "refused"


@dataclass(frozen=True)
class _Question:
    """Some functions at some points, with the truth there as `(N, P, C)`."""

    rows: Array
    x: Array
    coords: Array | None
    truth: Array
    observed: Array


class _Check:
    def __init__(self, population: Population, score: str | cd.ScoreFunction | None) -> None:
        self.population, self.pipeline, self.score = population, population.pipeline, score
        self.finite_bands = 0
        self.promise: Promise | None = None

    def leave_each_out(self) -> None:
        for units in self._readings():
            counts: dict[Any, list[tuple[Fraction, Fraction]]] = defaultdict(list)
            found = [self._left_out(units == unit, saved=not unit) for unit in np.unique(units)]
            if self.promise is None:
                continue
            for unit, bands in enumerate(found):
                row = int(np.argmax(units == unit))
                labels = self.population.labels(np.array([row]))
                group = labels["groups"][0] if self.promise.by_group else None
                weight = Fraction(labels["weights"][0] if self.promise.weighted else 1)
                for key, miss in _mean([self._misses(*pair) for pair in bands]).items():
                    counts[group, key].append((weight, weight * miss))
            for key, pairs in counts.items():
                total, missed = map(sum, zip(*pairs, strict=True))
                assert missed <= (1 - self.promise.level) * total * (1 + Fraction(1, 10**12)), (
                    f"{float(missed):g} of {float(total):g} miss in {key}, against {self.promise}"
                )

    def updates(self) -> None:
        """The record in the sentence must be that of the bands issued, in batches of any size."""
        rng, everyone = np.random.default_rng(0), np.arange(len(self.population))
        calibrated, misses = self._calibrated(everyone[::2], saved=False), []
        if calibrated is None:
            return
        try:
            for step, size in enumerate([1, 5, 1, 2, len(everyone), 3]):
                data = self.population.data(rows := rng.permutation(everyone)[:size])
                question = self._question(rows, np.arange(len(GRID)))
                if (band := self._band(calibrated, question)) is None:
                    return
                for row in range(size):
                    found = self._misses(question, band, [row])
                    misses += [miss for key, miss in found.items() if key != "limit"]
                calibrated = calibrated.update(data, self.pipeline.alpha)
                if step == 2 and self.pipeline.saving:
                    calibrated = self._reopened(calibrated)
            sentence = calibrated.predict(data.inputs, data.coords, self.pipeline.alpha).promise
        except _REFUSALS:
            self.finite_bands = 0
            return
        record = re.search(r"so far ([\d.]+)%", sentence)
        covered = 100 * float(1 - sum(misses) / len(misses))
        assert record and abs(float(record[1]) - covered) <= 0.0501, (
            f"The bands that were issued covered {covered:.1f}%, but it says: {sentence}"
        )

    def _readings(self) -> list[Array]:
        """The units of which any one may be the new one."""
        population, said = self.population, self.pipeline.equal_inputs
        if said == "replicates":
            # Predictions at each function's own points differ, so they show no replicates.
            hidden = self.pipeline.operator == "predictions" and self.pipeline.own_points
            return [population.draws if hidden else population.designs]
        if said == "unsaid" and self.pipeline.operator != "predictions":
            return [population.draws, population.designs]
        return [population.draws]

    def _left_out(self, new: Array, saved: bool) -> list[tuple[_Question, cd.Band | None]]:
        calibrated = self._calibrated(np.flatnonzero(~new), saved and self.pipeline.saving)
        return [
            (question, self._band(calibrated, question) if calibrated else None)
            for question in self._questions(np.flatnonzero(new))
        ]

    def _calibrated(self, rows: Array, saved: bool) -> cd.Calibrated | None:
        name = self.pipeline.guarantee
        try:
            calibrated = cd.calibrate(
                self.population.operator,
                self.population.data(rows),
                self.score,
                cd.FractionOfPoints(0.75) if name == "fraction" else name,
                functional=self.pipeline.functional,
            )
        except _REFUSALS:
            return None
        return self._reopened(calibrated) if saved else calibrated

    def _reopened(self, calibrated: cd.Calibrated) -> cd.Calibrated:
        with tempfile.TemporaryDirectory() as folder:
            calibrated.save(path := Path(folder, "model.zarr.zip"))
            reopened = cd.load(path, self.population.model)
        for question in self._questions(np.arange(len(self.population))):
            bands = [self._band(own, question) for own in (calibrated, reopened)]
            before, after = (b and (b.promise, b.lower.tolist(), b.upper.tolist()) for b in bands)
            assert str(before) == str(after), "Saving and loading changed the band."
        return reopened

    def _questions(self, rows: Array) -> Iterator[_Question]:
        pipeline, every = self.pipeline, np.arange(len(GRID))
        own = pipeline.own_points
        if pipeline.asked == "fewer" and own and not pipeline.mask:
            # Either half is as likely to be asked for, since the points were drawn at random.
            yield from (self._question(rows, half) for half in (every[:4], every[4:]))
        elif pipeline.asked == "fewer" and not own:
            yield self._question(rows, every[[7, 5, 3, 1]], moved=True)
        elif pipeline.asked == "one point" and not own:
            yield self._question(rows, every[-1:], moved=True)
        elif pipeline.asked == "one point":
            yield self._elsewhere(rows, np.array([0.95]))
        elif pipeline.asked == "between" and not own:
            yield self._elsewhere(rows, (GRID[1:] + GRID[:-1]) / 2)
        elif pipeline.asked == "outside":
            yield self._elsewhere(rows, np.linspace(1.5, 2, len(GRID)))
        else:
            yield self._question(rows, every)

    def _question(self, rows: Array, points: Array, moved: bool = False) -> _Question:
        population = self.population
        x, observed, errors = (
            values[rows][:, points]
            for values in (population.x, population.observed, population.errors)
        )
        coords = GRID[points] if moved else None
        if self.pipeline.own_points:
            coords = population.coords(x, observed)
        return _Question(rows, x, coords, population.truth(rows, x, errors), observed)

    def _elsewhere(self, rows: Array, coords: Array) -> _Question:
        """Each function errs there as it does at its last point."""
        x, errors = np.tile(coords, (len(rows), 1)), self.population.errors[rows][:, -1:]
        truth = self.population.truth(rows, x, errors)
        return _Question(rows, x, coords, truth, np.ones(truth.shape, dtype=bool))

    def _band(self, calibrated: cd.Calibrated, question: _Question) -> cd.Band | None:
        population, rows = self.population, question.rows
        more = population.labels(rows)
        if self.pipeline.mask and (self.pipeline.says_mask or self.pipeline.updating):
            more["mask"] = question.observed
        try:
            inputs = population.arguments(rows, question.x)
            band = calibrated.predict(inputs, question.coords, self.pipeline.alpha, **more)
        except _REFUSALS:
            return None
        assert (band.lower <= band.upper).all(), "The band's ends cross."
        self.finite_bands += bool(np.isfinite(band.width).any())
        self.promise = Promise.read(band.promise)
        return band

    def _misses(
        self, question: _Question, band: cd.Band | None, rows: list[int] | None = None
    ) -> Misses:
        """On average over the functions. Where there is no band, nothing is missed."""
        promise = self.promise if band is None else Promise.read(band.promise)
        assert promise is not None
        found = []
        for row in rows or range(len(question.rows)):
            observed = question.observed[row]
            target = promise.target(question.x[row], question.truth[row], observed)
            lower, upper = np.full_like(target, -np.inf), np.full_like(target, np.inf)
            if band is not None:
                lower, upper = (end[row].reshape(target.shape) for end in (band.lower, band.upper))
            found.append(promise.misses(target, lower, upper))
            if promise.functional is None and (band is None or band.mask is None):
                padding = self.pipeline.own_points and self.pipeline.mask == "ragged"
                target = np.where(observed | (not padding), question.truth[row], np.nan)
            if not np.isnan(target[:, 0]).all():
                found[-1]["limit"] = _wrong_answer(band, row, target[:, 0])
        return _mean(found)


def _wrong_answer(band: cd.Band | None, row: int, values: Array) -> Fraction:
    """Whether `exceeds` errs in the first channel, for a limit just under or over the peak."""
    if band is None:
        return Fraction(0)
    peak = np.nanmax(values)
    try:
        under, over = (np.ravel(band.exceeds(peak + gap)[row])[0] for gap in (-1e-9, 1e-9))
    except cd.GuaranteeError:
        return Fraction(0)
    return Fraction(bool(under == "no" or over == "yes"))


def _mean(found: list[Misses]) -> Misses:
    """Of each key, over those that have it."""
    keys = {key for own in found for key in own}
    values = {key: [own[key] for own in found if key in own] for key in keys}
    return {key: sum(own, Fraction(0)) / len(own) for key, own in values.items()}
