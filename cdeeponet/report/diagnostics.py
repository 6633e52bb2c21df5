"""Pictures of many functions at once: coverage, width, training and unfamiliar inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import LogFormatter

from cdeeponet.conformal.metrics import Metrics
from cdeeponet.data.arrays import Array, nan_mean
from cdeeponet.report.mesh_pictures import Drawing
from cdeeponet.report.pictures import (
    BLUE,
    INK,
    RED,
    draw_map,
    mark_no_band,
    mark_no_band_on_map,
    panels,
)
from cdeeponet.report.plot_data import PlotData

_BINS, _POOLED = 20, 50


def draw_domain(figure: FigureBase, plot: PlotData) -> None:
    """The mean width, and with a truth the coverage, at each place."""
    shown = {f"mean width, {plot.label}": plot.width}
    if plot.truth is not None:
        shown["share of functions inside"] = plot.inside
    if plot.on_cells:
        _on_one_mesh(figure, plot, shown)
        return
    infinite = np.isinf(plot.upper - plot.lower).astype(float)
    points, (no_band, *means) = _by_place(plot, [infinite, *shown.values()])
    for axes, title, values in zip(panels(figure, len(shown)), shown, means, strict=True):
        covers = title.startswith("share")
        if points.shape[1] > 1:
            colours = "cividis" if covers else "Blues"
            sliced = draw_map(axes, plot, points, values, title, cmap=colours)
            mark_no_band_on_map(axes, points[sliced], no_band[sliced] > 0)
            continue
        order = np.argsort(points[:, 0])
        axes.plot(points[order, 0], values[order], ".-", color=BLUE, ms=3, lw=1)
        axes.axhline(1 - plot.band.alpha if covers else 0, color=INK, lw=0.8, ls="--")
        axes.set(title=title, xlabel=plot.axis(0))
        if no_band.any():
            mark_no_band(axes, points[no_band > 0, 0])
            axes.legend()


def _on_one_mesh(figure: FigureBase, plot: PlotData, shown: dict[str, Array]) -> None:
    """Runs with their own meshes are pooled at the nearest points of the first one's."""
    from scipy.spatial import KDTree  # slow to import

    rows = range(len(plot.center))
    runs = [plot.on_mesh(row, *(own[row] for own in shown.values())) for row in rows]
    mesh, when, _ = runs[0]
    fields = np.concatenate([fields for _, _, fields in runs], axis=1)
    if plot.band.domain.meshes and not plot.band.domain.meshes.shared_cells:
        points = np.concatenate([own.points for own, _, _ in runs])
        near = KDTree(points).query(mesh.points, list(range(1, min(len(rows), _POOLED) + 1)))[1]
        means, when = nan_mean(fields[:, near], 2), f"{when}, on the first shape"
    else:
        means = nan_mean(fields.reshape(len(shown), len(rows), -1), 1)
    drawing = Drawing.of(mesh, means[0])
    for panel, title, values in zip(drawing.panels(figure, len(shown)), shown, means, strict=True):
        style: dict[str, Any] = {"cmap": "Blues", "vmin": 0}
        if title.startswith("share"):
            lowest = np.fmin.reduce(values, initial=max(0, 1 - 3 * plot.band.alpha))
            style = {"cmap": "cividis", "vmin": lowest, "vmax": 1}
        drawing.draw(panel, values, {}, plot.space_axes, **style)
        panel.set_title(title + when)


def _by_place(plot: PlotData, fields: list[Array]) -> tuple[Array, list[Array]]:
    """Functions with their own points are pooled in cells of the first two coordinates."""
    if plot.band.domain.shared:
        return plot.points[0], [nan_mean(field, 0) for field in fields]
    points = plot.points[..., :2].reshape(plot.center.size, -1)
    bins = _BINS // points.shape[1]
    cells = np.minimum(
        (points - points.min(0)) / (np.ptp(points, axis=0) + 1e-300) * bins, bins - 1
    )
    cell = np.unique(cells.astype(int) @ bins ** np.arange(points.shape[1]), return_inverse=True)[1]

    def pooled(values: Array) -> Array:
        count = np.bincount(cell, ~np.isnan(values))
        return np.bincount(cell, np.nan_to_num(values)) / np.where(count, count, np.nan)

    return np.stack(list(map(pooled, points.T)), axis=1), [pooled(f.ravel()) for f in fields]


def draw_levels(axes: Axes, levels: Sequence[Metrics]) -> None:
    asked = np.array([1 - metrics.alpha for metrics in levels])
    low, high = np.transpose([metrics.expected_range for metrics in levels])
    axes.fill_between(asked, low, high, color=BLUE, alpha=0.25, label="99% sampling range")
    axes.plot(asked, asked, color=INK, lw=0.8, ls="--", label="asked")
    axes.plot(asked, [m.promised_coverage for m in levels], "o", color=BLUE, ms=4, label="measured")
    axes.set(xlabel="level, 1 − α", ylabel="coverage")
    axes.legend()


def draw_training(figure: FigureBase, curves: Sequence[tuple[str, Array]]) -> None:
    """A panel for each of the last stages, with the parts of one stage joined."""
    stages: dict[str, Array] = {}
    for label, curve in curves:
        earlier = stages.pop(label, np.zeros((0, 3)))
        stages[label] = np.vstack([earlier, curve + [earlier[:, 0].max(initial=0), 0, 0]])  # noqa: RUF005
    last = list(stages.items())[-4:]
    all_axes = panels(figure, len(last))
    for axes, (label, curve) in zip(all_axes, last, strict=False):
        axes.plot(curve[:, 0], curve[:, 1], color=INK, lw=1, label="training")
        axes.plot(curve[:, 0], curve[:, 2], color=BLUE, label="held out")
        losses = curve[:, 1:]
        scale = "log" if 0 < 10 * losses.min() < losses.max() else "linear"
        axes.set(title=label, xlabel="step", ylabel="loss", yscale=scale)
        if scale == "log":  # whose own labels are typeset as mathematics, which is off
            axes.yaxis.set_major_formatter(LogFormatter())
            axes.yaxis.set_minor_formatter(LogFormatter())
        axes.legend()
    for axes in all_axes[len(last) :]:
        axes.set_axis_off()


def draw_novelty(axes: Axes, p_values: Array, unfamiliar: bool) -> None:
    axes.hist(
        p_values, np.linspace(0, 1, 11).tolist(), color=RED if unfamiliar else BLUE, alpha=0.6
    )
    axes.axhline(
        len(p_values) / 10, color=INK, lw=0.8, ls="--", label="like the calibration inputs"
    )
    axes.set(xlabel="p-value of the input (small is unfamiliar)", ylabel="functions")
    axes.set_ylim(top=1.25 * axes.get_ylim()[1])  # room for the legend
    axes.legend(loc="upper right")
