"""Compares bands with the truth block by block, and keeps a few numbers for each function."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np

from cdeeponet.conformal import verdict
from cdeeponet.conformal.accuracy import Accuracy
from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.chance import coverage_range
from cdeeponet.conformal.lead_times import LeadTimeTally
from cdeeponet.conformal.metrics import Metrics
from cdeeponet.conformal.rule import Ends, Law
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.scoring import EPSILON
from cdeeponet.data.arrays import Array, nan_mean
from cdeeponet.data.blocks import SMALL, row_blocks
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.divergence import Plausible
from cdeeponet.data.domain import Domain
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.splitting import number_by_appearance
from cdeeponet.operators.interval_score import interval_score

_SAMPLE = 2**22
_VALUES = (1, 2)
"""The axes of a function's values."""


class Tally:
    """`tally[name]` is an array with a row for each function that has been added."""

    def __init__(self, scorer: Scorer, data: OperatorData, plausible: Plausible | None) -> None:
        self.scorer, self.data, self.plausible, self.done = scorer, data, plausible, 0
        self.figures: dict[str, list[Array]] = defaultdict(list)
        self.sample: list[tuple[Array, ...]] = []
        self.located: Any = 0
        self.accuracy = Accuracy(Domain.of(None) if scorer.functional else data.domain)
        self.lead_times = LeadTimeTally(data) if data.evolution and not scorer.functional else None

    def add(self, ends: Ends) -> None:
        """The bands of the next functions."""
        for rows in row_blocks(len(ends[0]), ends[0][0].size, self.data.block_size(SMALL)):
            center, lower, upper = (end[rows] for end in ends)
            self._add(
                self.data.block(slice(self.done, self.done + len(center))), center, lower, upper
            )
            self.done += len(center)

    def _add(self, data: OperatorData, center: Array, lower: Array, upper: Array) -> None:
        y, observed = self.scorer.truth(data)
        beyond = np.maximum(lower - y, y - upper)
        inside, widths = beyond <= 0, upper - lower
        # Neither on an end, where ties put values, nor in a band that has no end.
        strictly = beyond < -(1e-9 * widths + 32 * EPSILON * np.abs(center))
        # Norms are taken relative to the largest value, so that no square overflows.
        size = np.abs(y).max(axis=_VALUES, keepdims=True)
        size = np.where(size > 0, size, np.nan)
        with np.errstate(over="ignore"):
            errors = nan_mean(((center - y) / size) ** 2, _VALUES, observed)
            errors /= nan_mean((y / size) ** 2, _VALUES, observed)
        diverged = self.plausible.diverged(data) if self.plausible else np.zeros(len(data), bool)
        for name, figure in {
            "diverged": diverged,
            "kept": self._kept(inside, observed, data.domain),
            "kept strictly": self._kept(strictly, observed, data.domain),
            "by measure": self._by_measure(inside, observed, data.domain),
            "shares": nan_mean(inside, _VALUES, observed),
            "widths": nan_mean(widths, _VALUES, observed),
            "outside": nan_mean(beyond.clip(0), _VALUES, observed),
            "errors": np.sqrt(errors),
            "sizes": nan_mean(np.abs(center - y), 1, observed),
            "channels": nan_mean(inside, 1, observed),
            "channel widths": nan_mean(widths, 1, observed),
        }.items():
            self.figures[name].append(figure)
        if diverged.any():  # they would say nothing about the surrogate, and hide all else
            healthy = observed & ~diverged[:, None, None]
            self.accuracy.add(np.where(healthy, y, 0), healthy, center, data.domain)
        else:
            self.accuracy.add(y, observed, center, data.domain)
        if self.lead_times:
            self.lead_times.add(y, observed, center, inside, widths)
        self.located = self.located + np.stack([(inside & observed).sum(0), observed.sum(0)])
        if self.done * y[0].size < _SAMPLE:
            # In single precision, so that the padding of a constant band does not rank its values.
            self.sample.append((inside, widths.clip(max=1e38).astype(np.float32), observed))

    def _kept(self, inside: Array, observed: Array, domain: Domain) -> Array:
        """`(N, channels or 1)`: how far each function keeps the promise, in each channel that is
        promised apart, on average over its cells."""
        channels = 1 if self.scorer.guarantee.joint else inside.shape[2]
        misses = self.scorer.misses(inside, observed, domain)
        return 1 - nan_mean(misses.reshape(len(misses), -1, channels), 1)

    def _by_measure(self, inside: Array, observed: Array, domain: Domain) -> Array:
        """The share of each function's mesh on which it is inside; NaN without cells."""
        if self.scorer.functional or (sizes := domain.measure) is None:
            return np.full(len(inside), np.nan)
        sizes = sizes[..., None] * observed
        return nan_mean(inside * sizes, _VALUES, observed) / nan_mean(sizes, _VALUES, observed)

    def __getitem__(self, figure: str) -> Array:
        return np.concatenate(self.figures[figure])

    def metrics(self, band: Band, law: Law, by_group: dict[Any, Law], left_out: bool) -> Metrics:
        """`band` gives the level, the promise and the shape; it need not hold every function.
        `by_group` has the law of each group that was promised its own coverage."""
        kept, width = nan_mean(self["kept"], 1), float(self["widths"].mean())
        by_unit = _by_unit(kept, self.data.units)
        strictly = _by_unit(nan_mean(self["kept strictly"], 1), self.data.units)
        expected = coverage_range(by_unit, law)
        located = self.located[0] / np.where(self.located[1], self.located[1], np.nan)
        located = np.atleast_1d(located.reshape(band.center.shape[1:]))
        accuracy, widths = self.accuracy, nan_mean(self["channel widths"], 0)
        names = [band.names.channel(channel, len(widths)) for channel in range(len(widths))]
        words = [
            verdict.of_coverage(
                by_unit.mean(), strictly.mean(), len(by_unit), expected, law, band.alpha
            ),
            verdict.of_surrogate(
                names, accuracy.error, accuracy.error_of_mean, widths, accuracy.range
            ),
        ]
        if left_out:
            words[0] = verdict.of_leaving_out(len(kept))
        elif failing := self._failing_parts(by_group or {None: law}, names):
            words[0] = verdict.of_parts(by_unit.mean(), failing)
        lead_times = self.lead_times.figures(band.alpha) if self.lead_times else None
        if lead_times:
            words.append(lead_times.verdict)
        if self["diverged"].any():
            words.append(verdict.of_divergence(self.data.named(self["diverged"])))
        if band.unfamiliar:
            words.append(UNFAMILIAR)
        mesh = band.domain.first_mesh
        measure = mesh.measure_name if mesh and mesh.dimension else None
        return Metrics(
            coverage=float(self["shares"].mean()),
            function_coverage=float((self["shares"] == 1).mean()),
            width=width,
            interval_score=interval_score(width, float(self["outside"].mean()), band.alpha),
            relative_l2=float(nan_mean(self["errors"], 0)),
            alpha=band.alpha,
            functions=len(kept),
            promise=band.promise,
            promised_coverage=float(by_unit.mean()),
            expected_range=expected,
            verdict=" ".join(words),
            unfamiliar=band.unfamiliar,
            coverage_by_channel=nan_mean(self["channels"], 0).tolist(),
            coverage_by_width=_by_width(*map(np.concatenate, zip(*self.sample, strict=True))),
            coverage_by_group={
                group: float(kept[rows].mean())
                for group, rows in rows_by_group(self.data.groups).items()
                if group is not None
            },
            coverage_by_location=located.tolist() if band.domain.shared else None,
            channels=names,
            error_by_channel=accuracy.error.tolist(),
            error_of_mean_by_channel=accuracy.error_of_mean.tolist(),
            width_by_channel=widths.tolist(),
            range_by_channel=accuracy.range.tolist(),
            measure=measure,
            coverage_by_measure=float(nan_mean(self["by measure"], 0)) if measure else None,
            lead_times=lead_times,
            left_out=left_out,
            mixed_units=band.labels.separate and band.channels > 1,
        )

    def _failing_parts(self, laws: dict[Any, Law], channels: list[str]) -> dict[str, float]:
        """The coverage of each group and channel that falls short of its own promise.

        All are tested together at a level of 0.1%.
        """
        kept, found = self["kept"], {}
        parts = len(laws) * kept.shape[1]
        groups = rows_by_group(None if None in laws else self.data.groups)
        for group, channel in product(laws, range(kept.shape[1])) if parts > 1 else ():
            own = kept[groups[group], channel]
            units, own = self.data.units[groups[group]][~np.isnan(own)], own[~np.isnan(own)]
            if not len(own):
                continue
            by_unit = _by_unit(own, number_by_appearance(units))
            if by_unit.mean() < coverage_range(by_unit, laws[group], 0.001 / parts)[0] - 1e-12:
                names = [] if group is None else [f"group {group!r}"]
                names += [channels[channel]] if kept.shape[1] > 1 else []
                found[", ".join(names)] = float(by_unit.mean())
        return found


def _by_unit(values: Array, units: Array) -> Array:
    return np.bincount(units, values) / np.bincount(units)


def _by_width(inside: Array, widths: Array, observed: Array) -> list[float]:
    """Widths are ranked within each channel, whose units may differ."""
    totals = np.zeros((2, 4))
    for channel in np.flatnonzero(observed.any(axis=(0, 1))):
        seen = observed[..., channel]
        width = widths[..., channel][seen]
        quarter = np.searchsorted(np.sort(width)[(len(width) * np.arange(1, 4) - 1) // 4], width)
        totals += np.bincount(quarter, inside[..., channel][seen], 4), np.bincount(quarter, None, 4)
    return (totals[0] / np.where(totals[1] > 0, totals[1], np.nan)).tolist()
