"""How a band did on functions whose outputs are known."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.chance import coverage_range
from cdeeponet.conformal.rule import Ends, Law
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array, chunks
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group

_SAMPLE = 2**22


@dataclass(frozen=True, repr=False)
class Metrics:
    """Each figure is averaged over a function's observed values, and then over functions."""

    coverage: float
    """The share of values inside the band."""
    function_coverage: float
    """The share of functions that are wholly inside."""
    width: float
    interval_score: float
    """width + (2/α) · distance outside. Lower is better, and missing widely does not pay."""
    relative_l2: float
    """‖center - output‖ / ‖output‖, over the functions that are not zero."""
    alpha: float
    functions: int
    promise: str
    promised_coverage: float
    """The coverage that the promise is about, with each cluster counted once."""
    expected_range: tuple[float, float]
    """Where sampling puts `promised_coverage` 99 times in 100. Tied scores can raise it."""
    verdict: str
    unfamiliar: bool
    coverage_by_channel: list[float]
    coverage_by_width: list[float]
    """In the narrowest quarter of the values, and so on; of the first four million values."""
    coverage_by_group: dict[str, float]
    """Of the promise."""
    coverage_by_location: list[Any] | None
    """Shaped like one output, on a shared grid."""

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON values; what is not finite becomes None."""
        return dict(_plain(vars(self)))

    def __repr__(self) -> str:
        rows = (f"  {name:<25}{value}" for name, value in self.rows().items())
        return "\n".join([self.promise, *rows, self.verdict])

    def rows(self) -> dict[str, str]:
        """The headline figures, for people."""
        return {
            "Test functions": f"{self.functions}",
            "Values inside": f"{self.coverage:.1%}",
            "Functions wholly inside": f"{self.function_coverage:.1%}",
            "Mean width": f"{self.width:.3g}",
            "Interval score": f"{self.interval_score:.3g}",
            "Relative L2 error": f"{self.relative_l2:.3g}",
        }


class Tally:
    """Compares bands with the truth block by block, and keeps a few numbers for each function."""

    def __init__(self, scorer: Scorer, data: OperatorData) -> None:
        self.scorer, self.data, self.done = scorer, data, 0
        self.figures: dict[str, list[Array]] = defaultdict(list)
        self.sample: list[tuple[Array, ...]] = []
        self.located: Any = 0

    def add(self, ends: Ends) -> None:
        for rows in chunks(len(ends[0]), ends[0][0].size, 2**20 if self.data.on_disk else 2**17):
            center, lower, upper = (end[rows] for end in ends)
            self._add(
                self.data.block(slice(self.done, self.done + len(center))), center, lower, upper
            )
            self.done += len(center)

    def _add(self, data: OperatorData, center: Array, lower: Array, upper: Array) -> None:
        y, observed = self.scorer.truth(data)
        outside = np.maximum(np.maximum(lower - y, y - upper), 0)
        inside, widths = outside == 0, upper - lower
        # Reducing the misses as if they were scores says whether the promise was kept.
        missed = self.scorer.guarantee.reduce(np.where(observed, ~inside, np.float32("nan")))
        self.binary = missed[0].size == 1
        # Norms are taken relative to the largest value, so that no square overflows.
        size = np.abs(y).max(axis=(1, 2), keepdims=True)
        size = np.where(size > 0, size, np.nan)
        with np.errstate(over="ignore"):
            errors = _mean(((center - y) / size) ** 2, observed) / _mean((y / size) ** 2, observed)
        for name, figure in {
            "kept": _mean(_mean(missed == 0, ~np.isnan(missed), 1), None, 1),
            "shares": _mean(inside, observed),
            "widths": _mean(widths, observed),
            "outside": _mean(outside, observed),
            "errors": np.sqrt(errors),
            "sizes": _mean(np.abs(center - y), observed, 1),
            "channels": _mean(inside, observed, 1),
        }.items():
            self.figures[name].append(figure)
        self.located = self.located + np.stack([(inside & observed).sum(0), observed.sum(0)])
        if self.done * y[0].size < _SAMPLE:
            # In single precision, so that the padding of a constant band does not rank its values.
            self.sample.append((inside, widths.clip(max=1e38).astype(np.float32), observed))

    def __getitem__(self, figure: str) -> Array:
        return np.concatenate(self.figures[figure])

    def metrics(self, band: Band, law: Law) -> Metrics:
        """`band` gives the level, the promise and the shape; it need not hold every function."""
        units, kept, width = self.data.units, self["kept"], float(self["widths"].mean())
        by_unit = np.bincount(units, kept) / np.bincount(units)
        expected = coverage_range(by_unit, law, self.binary and len(kept) == len(by_unit))
        located = self.located[0] / np.where(self.located[1], self.located[1], np.nan)
        located = np.atleast_1d(located.reshape(band.center.shape[1:]))
        return Metrics(
            coverage=float(self["shares"].mean()),
            function_coverage=float((self["shares"] == 1).mean()),
            width=width,
            interval_score=width + 2 / band.alpha * float(self["outside"].mean()),
            relative_l2=float(_mean(self["errors"], None, 0)),
            alpha=band.alpha,
            functions=len(kept),
            promise=band.promise,
            promised_coverage=float(by_unit.mean()),
            expected_range=expected,
            verdict=_verdict(by_unit.mean(), expected) + f" {UNFAMILIAR}" * band.unfamiliar,
            unfamiliar=band.unfamiliar,
            coverage_by_channel=_mean(self["channels"], None, 0).tolist(),
            coverage_by_width=_by_width(*map(np.concatenate, zip(*self.sample, strict=True))),
            coverage_by_group={
                group: float(kept[rows].mean())
                for group, rows in rows_by_group(self.data.groups).items()
                if group is not None
            },
            coverage_by_location=located.tolist() if band.domain.shared else None,
        )


def _mean(values: Array, where: Any, axis: int | tuple[int, ...] = (1, 2)) -> Array:
    """Over `where`, by default what is not NaN; NaN where that is nothing."""
    where = ~np.isnan(values) if where is None else where
    with np.errstate(invalid="ignore"):
        return values.sum(axis, where=where) / where.sum(axis)


def _by_width(inside: Array, widths: Array, observed: Array) -> list[float]:
    """Widths are ranked within each channel, whose units may differ."""
    totals = np.zeros((2, 4))
    for channel in np.flatnonzero(observed.any(axis=(0, 1))):
        seen = observed[..., channel]
        width = widths[..., channel][seen]
        quarter = np.searchsorted(np.sort(width)[(len(width) * np.arange(1, 4) - 1) // 4], width)
        totals += np.bincount(quarter, inside[..., channel][seen], 4), np.bincount(quarter, None, 4)
    return (totals[0] / np.where(totals[1] > 0, totals[1], np.nan)).tolist()


def _verdict(coverage: float, expected: tuple[float, float]) -> str:
    chance = "chance allows {:.1%} to {:.1%}".format(*expected)
    if coverage < expected[0] - 1e-12:
        return (
            f"Coverage of {coverage:.1%} is below what chance explains ({chance}): these "
            "functions are probably not drawn like the calibration functions."
        )
    return f"Coverage of {coverage:.1%} is consistent with the promise ({chance})."


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
