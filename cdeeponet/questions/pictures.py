"""A picture for each question."""

from collections.abc import Callable, Iterator
from functools import wraps
from itertools import combinations
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure, FigureBase

import cdeeponet as cd
from cdeeponet.studies import STYLE

_BLUE, _GREY, _RED = "#2166ac", "#aab2bd", "#d6304b"
_MOST_BARS, _MOST_MAPS, _MOST_IN_A_CORNER, _MOST_DOTS = 6, 4, 12, 2000


def _styled(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    @wraps(draw)
    def styled(*arguments: Any) -> Figure:
        with mpl.rc_context(STYLE):
            return draw(*arguments)

    return styled


@_styled
def of_sensitivity(
    table: pd.DataFrame, over_field: dict[str, cd.Array], domain: cd.Domain, names: cd.Names
) -> Figure:
    outputs = list(table.groupby("output", sort=False))
    height = 1.5 + 0.3 * len(over_field)
    if len(outputs) > _MOST_BARS:
        figure = Figure((3 + 0.3 * len(outputs), 2 + height), layout="constrained")
        _matrix(figure, table, list(over_field))
        return figure
    is_field = domain.size > 1
    size = max(7, 3.2 * len(outputs)), height + 3 * is_field
    figure = Figure(size, layout="constrained")
    parts = figure.subfigures(1 + is_field, squeeze=False)[:, 0]
    panels = parts[0].subplots(1, len(outputs), sharey=True, squeeze=False)[0]
    for axes, (output, rows) in zip(panels, outputs, strict=True):
        places = np.arange(len(rows))
        for kind, shift, colour in (("total", -0.2, _BLUE), ("first", 0.2, _GREY)):
            axes.barh(places + shift, rows[kind], 0.4, color=colour, label=kind)
            axes.hlines(places + shift, rows[f"{kind}_lower"], rows[f"{kind}_upper"], "black")
        axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel="Sobol index")
        axes.set_title(f"{output}: {rows['missed'].iloc[0]:.1%} missed")
        axes.set_yticks(places, rows["parameter"])
    panels[0].legend()
    if is_field:
        output, rows = outputs[0]
        strongest = rows.sort_values("total", ascending=False)["parameter"]
        fields = {name: over_field[name].reshape(domain.size, -1)[:, 0] for name in strongest}
        _over_field(parts[1], fields, domain, names)
        parts[1].suptitle(f"Total index over {output}")
    return figure


def _matrix(figure: Figure, table: pd.DataFrame, parameters: list[str]) -> None:
    axes, each = figure.subplots(), table.iloc[:: len(parameters)]
    totals = table["total"].to_numpy().reshape(-1, len(parameters)).T
    shown = axes.imshow(np.r_[totals, [each["missed"]]], "Blues", vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(each)), each["output"], rotation=90)
    axes.set_yticks(range(len(parameters) + 1), [*parameters, "(missed)"])
    axes.grid(False)
    figure.colorbar(shown, label="total Sobol index")


def _over_field(
    figure: FigureBase, fields: dict[str, cd.Array], domain: cd.Domain, names: cd.Names
) -> None:
    """Curves along a line. Otherwise maps over the two coordinates with the most values."""
    points = domain.points[0]
    if domain.dimension == 1:
        axes, order = figure.subplots(), points[:, 0].argsort()
        for name, values in list(fields.items())[:10]:
            axes.plot(points[order, 0], values[order], label=name)
        axes.set(xlabel=names.axis(0, 1), ylim=(0, 1.02))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        return
    across, up = sorted(np.argsort([-len(np.unique(own)) for own in points.T])[:2])
    places = pd.DataFrame(fields).groupby([points[:, across], points[:, up]]).mean()
    x, y = places.index.to_frame().to_numpy().T
    panels = figure.subplots(1, min(len(fields), _MOST_MAPS), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, fields, strict=False):
        if domain.axes:
            shown = axes.pcolormesh(
                np.unique(x), np.unique(y), places[name].unstack().T, vmin=0, vmax=1
            )
        else:
            shown = axes.scatter(x, y, 4 + 12_000 / len(x), places[name], vmin=0, vmax=1, lw=0)
        axes.set(title=name, xlabel=names.axis(across, domain.dimension))
    panels[0].set_ylabel(names.axis(up, domain.dimension))
    figure.colorbar(shown, ax=panels)


@_styled
def of_failure(
    estimate: float,
    interval: tuple[float, float],
    alone: tuple[float, float],
    margins: pd.DataFrame,
) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.hlines([1, 0], *zip(interval, alone, strict=True), colors=[_BLUE, _GREY], linewidth=8)
    left.plot([estimate, (margins["simulator"] > 0).mean()], [1, 0], "k|", markersize=18)
    left.set_yticks([1, 0], ["with the surrogate", "runs alone"])
    left.set(xlabel="probability of failure", ylim=(-0.7, 1.7))
    wrong = (margins["surrogate"] > 0) != (margins["simulator"] > 0)
    right.scatter(margins["surrogate"], margins["simulator"], 10, np.where(wrong, _RED, _BLUE))
    right.axhline(0, color=_GREY)
    right.axvline(0, color=_GREY)
    right.set(xlabel="beyond the limit, by the surrogate", ylabel="by the simulator")
    right.set_title(f"They disagree on {wrong.sum()} of {len(wrong)} labelled runs")
    return figure


@_styled
def of_set(samples: pd.DataFrame, searched: pd.DataFrame) -> Figure:
    """Of many parameters, those that the measurement narrows most."""
    samples, searched = samples[:_MOST_DOTS], searched.loc[:, searched.nunique() > 1]
    numbers = searched.select_dtypes("number").columns
    narrowing = (samples[numbers].std() / searched[numbers].std()).sort_values()
    shown = [name for name in searched if name not in narrowing.index[_MOST_IN_A_CORNER:]]
    figure, panels = _corner(shown)
    for axes, name in zip(panels.diagonal(), shown, strict=True):
        counts = axes.inset_axes((0, 0, 1, 1), sharex=axes, yticks=[])
        counts.hist(samples[name], bins=20, color=_BLUE)
        counts.tick_params(labelbottom=False)
        axes.tick_params(left=False, labelleft=False)
        if name in numbers:
            axes.set_xlim(searched[name].min(), searched[name].max())
    for axes, across, up in _pairs(panels, shown):
        axes.scatter(samples[across], samples[up], 2, _BLUE, alpha=0.3, lw=0)
        if up in numbers:
            axes.set_ylim(searched[up].min(), searched[up].max())
    figure.suptitle("Inputs that explain the measurement")
    return figure


@_styled
def of_mismatch(best_fit: pd.DataFrame) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes, worst = figure.subplots(), best_fit["distance"].sort_values(key=abs)[-15:]
    axes.barh(worst.index, worst, color=_RED)
    axes.set_title("No input explains the measurement")
    axes.set_xlabel("measurement less the best fit, in deviations")
    return figure


@_styled
def of_suggestion(inputs: pd.DataFrame, count: int) -> Figure:
    """The last so many rows are the suggested ones."""
    shown = list(inputs)[:_MOST_IN_A_CORNER]
    figure, panels = _corner(shown)
    for axes, name in zip(panels.diagonal(), shown, strict=True):
        counts = axes.inset_axes((0, 0, 1, 1), sharex=axes, yticks=[])
        parts = [inputs[name][:-count], inputs[name][-count:]]
        counts.hist(parts, bins=12, stacked=True, color=[_GREY, _RED])
        counts.tick_params(labelbottom=False)
        axes.tick_params(left=False, labelleft=False)
    for axes, across, up in _pairs(panels, shown):
        for rows, colour in ((slice(-count), _GREY), (slice(-count, None), _RED)):
            axes.scatter(inputs[across][rows], inputs[up][rows], 12, colour, lw=0)
    figure.suptitle("Suggested runs (red) among the runs so far")
    return figure


def _corner(names: list[str]) -> tuple[Figure, Any]:
    """The panels on and below the diagonal, labelled along the edges."""
    side = max(4, 1 + 1.25 * len(names))
    figure = Figure((side, side), layout="constrained")
    panels = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        if column > row:
            axes.remove()
        axes.tick_params(labelleft=not column)
        axes.tick_params(axis="x", labelrotation=45)
    for place, name in enumerate(names):
        panels[-1, place].set_xlabel(name)
        panels[place, 0].set_ylabel(name if place else "")
    return figure, panels


def _pairs(panels: Any, names: list[str]) -> Iterator[tuple[Any, str, str]]:
    for (column, across), (row, up) in combinations(enumerate(names), 2):
        yield panels[row, column], across, up
