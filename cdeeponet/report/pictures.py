"""Pictures of one function's band: curves in one dimension, maps in more."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.report.mesh_pictures import Drawing
from cdeeponet.report.plot_data import PlotData

BLUE, INK, RED, SAND = "#2166ac", "#1c2430", "#d6304b", "#e3c27d"
_HALF_WIDTH, _ERROR = "half-width of the band", "error (red: outside)"


def draw_band(
    figure: FigureBase, band: Band, data: OperatorData, rows: int | slice = 0, channel: int = 0
) -> None:
    """Draw one channel of one function of `data`; a slice of functions is pooled."""
    draw_function(figure, PlotData.of(band, data, channel), rows)


def draw_function(figure: FigureBase, plot: PlotData, rows: int | slice) -> None:
    truth = np.nan * plot.center if plot.truth is None else plot.truth
    fields = [part[rows].ravel() for part in (truth, plot.center, plot.lower, plot.upper)]
    if plot.on_cells and isinstance(rows, int):
        _on_mesh(figure, plot, rows, fields)
        return
    points = plot.points[rows].reshape(len(fields[0]), -1)
    if points.shape[1] > 1:
        _maps(figure, plot, points, *fields)
        return
    alone = plot.band.domain.shared and plot.band.domain.size == 1
    x = fields[1] if alone else points[:, 0]  # a single number is drawn against its prediction
    order = np.argsort(x)
    order = order[~np.isnan(fields[1][order])]
    joined = isinstance(rows, int) and len(order) > 1
    label = "prediction" if alone else plot.axis(0)
    _curve(figure, plot, label, x[order], joined, *(field[order] for field in fields))


def _curve(
    figure: FigureBase,
    plot: PlotData,
    label: str,
    x: Array,
    joined: bool,
    truth: Array,
    center: Array,
    lower: Array,
    upper: Array,
) -> None:
    missed = (truth < lower) | (truth > upper)
    # A good band is too thin to see beside the curve, so the second panel takes the centre away.
    first, second = panels(figure, 2)
    for axes, zero in zip((first, second), (0.0, center), strict=True):
        shade = axes.fill_between if joined else axes.vlines
        shade(x, lower - zero, upper - zero, color=BLUE, alpha=0.25, label="band")
        axes.plot(x, center - zero, "-" if joined else "_", color=BLUE, lw=1, label="prediction")
        if plot.truth is not None:
            axes.plot(x, truth - zero, "--" if joined else ".", c=INK, lw=1, ms=2, label="truth")
            axes.plot(x[missed], (truth - zero)[missed], ".", color=RED, ms=4, label="outside")
        if (unbounded := np.isinf(upper - lower)).any():
            mark_no_band(axes, x[unbounded])
        axes.set_xlabel(label)
    first.set_title(plot.label)
    first.legend()
    second.set_title("relative to the prediction")


def _maps_to_show(
    plot: PlotData, truth: Array, center: Array, lower: Array, upper: Array
) -> dict[str, tuple[Array, dict[str, Any]]]:
    """By title: the values, and a colour scale that like ones share."""
    half_width = np.where(np.isfinite(upper - lower), (upper - lower) / 2, np.nan)
    errors, both = np.abs(truth - center), np.r_[truth, center]
    level = {"vmin": np.fmin.reduce(both), "vmax": np.fmax.reduce(both)}
    size = {"vmin": 0, "vmax": np.fmax.reduce(np.r_[0, half_width, errors]), "cmap": "Blues"}
    shown: dict[str, tuple[Array, dict[str, Any]]] = {
        f"prediction of {plot.label}": (center, level),
        _HALF_WIDTH: (half_width, size),
    }
    if plot.truth is not None:
        shown |= {"truth": (truth, level), _ERROR: (errors, size)}
    return shown


def _on_mesh(figure: FigureBase, plot: PlotData, row: int, fields: list[Array]) -> None:
    mesh, when, (truth, center, lower, upper) = plot.on_mesh(row, *fields)
    drawing, shown = Drawing.of(mesh, center), _maps_to_show(plot, truth, center, lower, upper)
    unbounded = np.isinf(upper - lower)
    marks = {_HALF_WIDTH: {SAND: unbounded}, _ERROR: {RED: (truth < lower) | (truth > upper)}}
    for panel, title in zip(drawing.panels(figure, len(shown)), shown, strict=True):
        values, style = shown[title]
        drawing.draw(panel, values, marks.get(title, {}), plot.space_axes, **style)
        remark = " (sand: no band)" if title == _HALF_WIDTH and unbounded.any() else ""
        panel.set_title(f"{title}{remark}{when}")


def _maps(
    figure: FigureBase,
    plot: PlotData,
    points: Array,
    truth: Array,
    center: Array,
    lower: Array,
    upper: Array,
) -> None:
    shown = _maps_to_show(plot, truth, center, lower, upper)
    for axes, (title, (values, style)) in zip(
        panels(figure, len(shown)), shown.items(), strict=True
    ):
        sliced = draw_map(axes, plot, points, values, title, **style)
        if title == _HALF_WIDTH:
            mark_no_band_on_map(axes, points[sliced], np.isinf(upper - lower)[sliced])
    x, y = points[sliced & ((truth < lower) | (truth > upper)), :2].T
    axes.plot(x, y, ".", color=RED, ms=min(5, 80 / sliced.sum() ** 0.5))


def mark_no_band(axes: Axes, x: Array) -> None:
    """Over the whole height, since an infinite band cannot be drawn to scale."""
    height = axes.get_xaxis_transform()
    axes.vlines(x, 0, 1, transform=height, color=SAND, lw=3, zorder=0, label="no band")


def mark_no_band_on_map(axes: Axes, points: Array, unbounded: Array) -> None:
    """So that an infinite band does not look like a narrow one."""
    if unbounded.any():
        size = min(8, 130 / len(points) ** 0.5)
        axes.plot(*points[unbounded, :2].T, "x", color=SAND, ms=size)
        axes.set_title(f"{axes.get_title()} (crosses: no band)")


def draw_map(
    axes: Axes, plot: PlotData, points: Array, values: Array, title: str, **style: Any
) -> Array:
    """Over the first two coordinates, in the middle of a grid's others. Returns what is shown."""
    grid, shown = plot.band.domain.axes, np.ones(len(points), dtype=bool)
    if grid and len(points) == plot.band.domain.size:
        if plot.over_time:
            grid, title = (*grid[1:], grid[0]), f"{title}, at time {grid[0][len(grid[0]) // 2]:g}"
        for axis, nodes in enumerate(grid[2:], start=2):
            shown &= points[:, axis] == nodes[len(nodes) // 2]
        across, up = np.argsort(grid[0]), np.argsort(grid[1])
        field = values[shown].reshape(len(across), len(up))[across][:, up]
        image: Any = axes.pcolormesh(grid[0][across], grid[1][up], field.T, **style)
    else:
        if plot.over_time:
            time = plot.liveliest_time
            shown, title = points[:, -1] == time, f"{title}, at time {time:g}"
        image = axes.scatter(points[shown, 0], points[shown, 1], c=values[shown], s=12, **style)
    axes.set(title=title, xlabel=plot.axis(0), ylabel=plot.axis(1))
    axes.figure.colorbar(image, ax=axes)
    return shown


def panels(figure: FigureBase, count: int) -> list[Axes]:
    """Two in a row."""
    return list(figure.subplots(-(-count // 2), min(count, 2), squeeze=False).ravel())
