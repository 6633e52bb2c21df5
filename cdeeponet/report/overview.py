"""`Band.plot`: one figure."""

import textwrap
from typing import Any

import matplotlib as mpl
from matplotlib import pyplot
from matplotlib.figure import Figure

from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.errors import DataError
from cdeeponet.report import named_outputs
from cdeeponet.report.diagnostics import draw_domain, draw_novelty
from cdeeponet.report.page import STYLE
from cdeeponet.report.pictures import draw_function
from cdeeponet.report.plot_data import PlotData

_MOST_VALUES, _MOST_PANELS = 2**22, 12


def overview(band: Band, outputs: Any, function: int | None, channel: int) -> Figure:
    count = len(band.center)
    if function is not None and not -count <= function < count:
        raise DataError(f"There is no function {function} among {count}.")
    if named_outputs.has_single_numbers(band) and band.channels > 1 and function is None:
        return _all_outputs(band, outputs, channel)
    row = None if function is None else int(function) % count
    most = max(1, _MOST_VALUES // band.domain.size) if row is None else row + 1
    plot = PlotData.of(band, outputs, channel, most)
    examples = (
        plot.examples(band.ids)
        if row is None
        else {f"One function{plot.share(row, band.ids)}": row}
    )
    tall = 2 if band.domain.dimension > 1 and outputs is not None else 1
    heights: list[float] = [tall] * len(examples)
    if row is None:
        heights += [1, 0.7]
    with mpl.rc_context(STYLE):
        figure = pyplot.figure(figsize=(9, 0.5 + 2.8 * sum(heights)), layout="constrained")
        _title(figure, band)
        parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
        for part, (caption, rows) in zip(parts, examples.items(), strict=False):
            part.suptitle(caption, fontweight="bold", fontsize=10)
            draw_function(part, plot, rows)
        if row is None:
            draw_domain(parts[-2], plot)
            draw_novelty(parts[-1].subplots(), band.p_values, band.unfamiliar)
    return figure


def _all_outputs(band: Band, outputs: Any, first: int) -> Figure:
    """Outputs that are single numbers, from the one chosen on."""
    channels = range(first, max(first + 1, min(band.channels, first + _MOST_PANELS)))
    plots = [
        PlotData.of(band, outputs, channel, _MOST_VALUES // band.channels) for channel in channels
    ]
    with mpl.rc_context(STYLE):
        height = 1 + 2.3 * -(-len(plots) // named_outputs.ACROSS)
        figure = pyplot.figure(figsize=(9, height), layout="constrained")
        _title(figure, band)
        named_outputs.draw_outputs(figure, plots)
    return figure


def _title(figure: Figure, band: Band) -> None:
    words = f"{band.promise} {UNFAMILIAR}" if band.unfamiliar else band.promise
    figure.suptitle(textwrap.fill(words, 120), fontsize=9)
