"""How a band did on functions whose outputs are known."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.chance import coverage_range
from cdeeponet.conformal.rule import Law
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group


@dataclass(frozen=True)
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
    """In the narrowest quarter of the values, and so on to the widest."""
    coverage_by_group: dict[str, float]
    """Of the promise."""
    coverage_by_location: list[Any] | None = field(repr=False)
    """Shaped like one output, on a shared grid."""

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON values; what is not finite becomes None."""
        return dict(_plain(vars(self)))

    def __str__(self) -> str:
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


def measure(band: Band, data: OperatorData, scorer: Scorer, law: Law) -> Metrics:
    y, observed = scorer.truth(data)
    center, lower, upper = (a.reshape(y.shape) for a in (band.center, band.lower, band.upper))
    outside = np.maximum(np.maximum(lower - y, y - upper), 0)
    inside, widths = outside == 0, upper - lower

    # Reducing the misses as if they were scores says whether the promise was kept.
    missed = scorer.guarantee.reduce(np.where(observed, ~inside, np.float32("nan")))
    kept = _mean(_mean(missed == 0, ~np.isnan(missed), 1), None, 1)
    by_unit = np.bincount(data.units, kept) / np.bincount(data.units)
    expected = coverage_range(by_unit, law, binary=missed.size == len(by_unit))

    # Norms are taken relative to the largest value, so that no square overflows.
    size = np.abs(y).max(axis=(1, 2), keepdims=True)
    size = np.where(size > 0, size, np.nan)
    errors = np.sqrt(_mean(((center - y) / size) ** 2, observed) / _mean((y / size) ** 2, observed))

    shares, width = _mean(inside, observed), float(_mean(widths, observed).mean())
    located = _mean(inside, observed, 0).reshape(band.center.shape[1:])
    return Metrics(
        coverage=float(shares.mean()),
        function_coverage=float((shares == 1).mean()),
        width=width,
        interval_score=width + 2 / band.alpha * float(_mean(outside, observed).mean()),
        relative_l2=float(_mean(errors, None, 0)),
        alpha=band.alpha,
        functions=len(data),
        promise=band.promise,
        promised_coverage=float(by_unit.mean()),
        expected_range=expected,
        verdict=_verdict(by_unit.mean(), expected) + f" {UNFAMILIAR}" * band.unfamiliar,
        unfamiliar=band.unfamiliar,
        coverage_by_channel=_mean(_mean(inside, observed, 1), None, 0).tolist(),
        coverage_by_width=_by_width(inside, widths, observed),
        coverage_by_group={
            group: float(kept[rows].mean())
            for group, rows in rows_by_group(data.groups).items()
            if group is not None
        },
        coverage_by_location=np.atleast_1d(located).tolist() if band.domain.shared else None,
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
        # In single precision, so that the padding of a constant band does not rank its values.
        width = widths[..., channel][seen].clip(max=1e38).astype(np.float32)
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
