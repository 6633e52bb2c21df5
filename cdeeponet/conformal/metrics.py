"""How a band did on functions whose outputs are known."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData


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

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON values; what is not finite becomes None."""
        return {name: _plain(value) for name, value in asdict(self).items()}

    def __str__(self) -> str:
        return "\n".join([self.promise, *(f"  {k:<24}{v}" for k, v in self.rows().items())])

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


def measure(band: Band, data: OperatorData) -> Metrics:
    y, observed = data.values, data.observed
    center, lower, upper = (a.reshape(y.shape) for a in (band.center, band.lower, band.upper))
    outside = np.maximum(np.maximum(lower - y, y - upper), 0)

    def mean(values: Array) -> Array:
        return values.mean(axis=(1, 2), where=observed)

    # Norms are taken relative to the largest value, so that no square overflows.
    unit = np.abs(y).max(axis=(1, 2), keepdims=True)
    nonzero, unit = unit.ravel() > 0, np.where(unit > 0, unit, 1)
    errors = np.sqrt(mean(((center - y) / unit) ** 2)[nonzero] / mean((y / unit) ** 2)[nonzero])
    shares, width = mean(outside == 0), float(mean(upper - lower).mean())
    return Metrics(
        coverage=float(shares.mean()),
        function_coverage=float((shares == 1).mean()),
        width=width,
        interval_score=width + 2 / band.alpha * float(mean(outside).mean()),
        relative_l2=float(errors.mean()) if len(errors) else math.nan,
        alpha=band.alpha,
        functions=len(data),
        promise=band.promise,
    )


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
