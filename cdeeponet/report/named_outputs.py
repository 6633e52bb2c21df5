"""Pictures of outputs that are single numbers: each against its truth, and all side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cdeeponet.conformal.band import Band
from cdeeponet.conformal.metrics import Metrics
from cdeeponet.data.arrays import evenly_spaced
from cdeeponet.report.pictures import BLUE, INK, RED, mark_no_band
from cdeeponet.report.plot_data import PlotData

ACROSS = 3
MOST_OUTPUTS = 60
_MOST_RUNS = 200
_LONGEST_LABEL = 34


def has_single_numbers(band: Band) -> bool:
    return band.domain.shared and band.domain.size == 1


def draw_outputs(figure: FigureBase, plots: Sequence[PlotData]) -> None:
    """A panel for each output."""
    rows, across = -(-len(plots) // ACROSS), min(ACROSS, len(plots))
    panels = figure.subplots(rows, across, squeeze=False).ravel()
    for axes, plot in zip(panels, plots, strict=False):
        _draw_output(axes, plot)
    for axes in panels[len(plots) :]:
        axes.set_axis_off()
    has_truth = plots[0].truth is not None
    figure.supxlabel("truth" if has_truth else "runs, in order of their predictions", fontsize=9)
    figure.supylabel("prediction and band", fontsize=9)


def _draw_output(axes: Axes, plot: PlotData) -> None:
    """A band that does not cross the diagonal has missed its truth."""
    rows = np.flatnonzero(~np.isnan(plot.center[:, 0]))
    rows = rows[evenly_spaced(len(rows), _MOST_RUNS)]
    center, lower, upper = (end[rows, 0] for end in (plot.center, plot.lower, plot.upper))
    if plot.truth is None:
        x, missed = np.argsort(np.argsort(center)), np.zeros(len(rows), dtype=bool)
    else:
        x, missed = plot.truth[rows, 0], plot.inside[rows, 0] == 0
        axes.plot(np.sort(x), np.sort(x), color=INK, lw=0.8, ls="--", zorder=3)
    for chosen, colour, opacity in ((~missed, BLUE, 0.35), (missed, RED, 0.8)):
        axes.vlines(x[chosen], lower[chosen], upper[chosen], color=colour, alpha=opacity, lw=1)
        axes.plot(x[chosen], center[chosen], ".", color=colour, ms=3)
    if (unbounded := np.isinf(upper - lower)).any():
        mark_no_band(axes, x[unbounded])
    axes.set_title(_shortened(plot.label) + ": no band" * bool(unbounded.any()))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(4))


def draw_comparison(figure: FigureBase, metrics: Metrics) -> None:
    """A row for each output: its error, its band's width and its coverage."""
    error, of_mean, width, extent, coverage = (
        np.array(own[:MOST_OUTPUTS])
        for own in (
            metrics.error_by_channel,
            metrics.error_of_mean_by_channel,
            metrics.width_by_channel,
            metrics.range_by_channel,
            metrics.coverage_by_channel,
        )
    )
    places = np.arange(len(error))
    errors, widths, coverages = panels = figure.subplots(1, 3, sharey=True)
    for axes, part, whole in ((errors, error, of_mean), (widths, width, extent)):
        shares = np.nan_to_num(part / np.where(whole > 0, whole, np.nan), posinf=2.0)
        axes.barh(places, shares.clip(max=2), color=np.where(shares < 0.9, BLUE, RED), height=0.6)
        axes.axvline(1, color=INK, lw=0.8, ls="--")
    errors.set_title("error, of that of the mean")
    widths.set_title("band's width, of the output's range")
    coverages.plot(coverage, places, "o", color=BLUE, ms=4)
    coverages.axvline(1 - metrics.alpha, color=INK, lw=0.8, ls="--")
    coverages.set_title("share of runs inside")
    errors.set_yticks(places, list(map(_shortened, metrics.channels[:MOST_OUTPUTS])))
    errors.set_ylim(len(places) - 0.5, -0.5)
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
