"""How a band did on functions whose outputs are known."""

import math
from dataclasses import dataclass
from typing import Any

from cdeeponet.conformal.lead_times import LeadTimes


@dataclass(frozen=True, repr=False)
class Metrics:
    """The first five are averaged over a function's observed values, and then over functions."""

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
    """The coverage that the promise is about, with each cluster or design counted once."""
    expected_range: tuple[float, float]
    """Where sampling puts `promised_coverage` 99 times in 100. Tied scores can raise it."""
    verdict: str
    """In words: whether the promise was kept, and whether the surrogate is any good."""
    unfamiliar: bool
    coverage_by_channel: list[float]
    coverage_by_width: list[float]
    """In the narrowest quarter of the values, and so on; of the first four million values."""
    coverage_by_group: dict[str, float]
    """Of the promise."""
    coverage_by_location: list[Any] | None
    """Shaped like one output, on a shared grid."""
    channels: list[str]
    """The name of each output, for the lists by channel."""
    error_by_channel: list[float]
    """The root mean square of center - output."""
    error_of_mean_by_channel: list[float]
    """The same for predicting the mean of the test functions at each point: their deviation."""
    width_by_channel: list[float]
    range_by_channel: list[float]
    """The largest test value less the smallest."""
    mixed_units: bool = False
    """Whether the outputs are several single numbers, so that only their own figures tell."""
    left_out: bool = False
    """Whether the functions are calibration functions, each left out in turn, and no test set."""
    measure: str | None = None
    """On a mesh with cells: "length", "area" or "volume"."""
    coverage_by_measure: float | None = None
    """The share of that on which the values are inside the band."""
    lead_times: LeadTimes | None = None
    """For trajectories."""

    def as_dict(self) -> dict[str, Any]:
        """Plain JSON values; what is not finite becomes None."""
        return dict(_plain(vars(self)))

    def __repr__(self) -> str:
        headline = [f"  {name:<24} {value}" for name, value in self.rows().items()]
        outputs = self.output_rows()
        cells = [list(outputs[0]), *(list(row.values()) for row in outputs)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join([self.promise, *headline, "", *table, self.verdict])

    def rows(self) -> dict[str, str]:
        """The headline figures, for people."""
        pooled = {
            "Mean width": f"{self.width:.3g}",
            "Interval score": f"{self.interval_score:.3g}",
            "Relative L2 error": f"{self.relative_l2:.3g}",
        }
        by_measure = {}
        if self.measure:
            by_measure[f"{self.measure.capitalize()} inside"] = f"{self.coverage_by_measure:.1%}"
        return {
            "Functions left out" if self.left_out else "Test functions": f"{self.functions}",
            "Values inside": f"{self.coverage:.1%}",
            **by_measure,
            "Functions wholly inside": f"{self.function_coverage:.1%}",
            **{
                f"Promise kept in {group!r}": f"{coverage:.1%}"
                for group, coverage in self.coverage_by_group.items()
            },
        } | ({} if self.mixed_units else pooled)

    def output_rows(self) -> list[dict[str, str]]:
        """The figures of each output, for people."""
        return [
            {
                "Output": name,
                "Inside": f"{self.coverage_by_channel[channel]:.1%}",
                "RMS error": f"{self.error_by_channel[channel]:.3g}",
                "Predicting the mean": f"{self.error_of_mean_by_channel[channel]:.3g}",
                "Band's width": f"{self.width_by_channel[channel]:.3g}",
                "Output's range": f"{self.range_by_channel[channel]:.3g}",
            }
            for channel, name in enumerate(self.channels)
        ]


def _plain(value: Any) -> Any:
    if isinstance(value, LeadTimes):
        return _plain(vars(value) | {"useful_until": value.useful_until})
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
