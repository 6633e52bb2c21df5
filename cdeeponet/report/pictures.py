"""Pictures of a band around known outputs: curves in one dimension, maps in more."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from cdeeponet.conformal.band import Band
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData

BLUE, INK, RED = "#2166ac", "#1c2430", "#d6304b"


def draw_band(
    figure: FigureBase, band: Band, data: OperatorData, rows: int | slice = 0, channel: int = 0
) -> None:
    """Draw one channel of one function of `data`; a slice of functions is pooled."""
    shape = data.observed.shape
    observed = data.observed[rows, :, channel].ravel()
    fields = [
        np.where(observed, array.reshape(shape)[rows, :, channel].ravel(), np.nan)
        for array in (data.values, band.center, band.lower, band.upper)
    ]
    points = np.broadcast_to(data.domain.points, (*shape[:2], data.domain.dimension))[rows]
    points = points.reshape(len(observed), -1)
    if data.domain.dimension == 1:
        order = np.argsort(points[:, 0])
        order = order[observed[order]]
        joined = isinstance(rows, int) and len(order) > 1
        _curve(figure, data, points[order, 0], joined, *(field[order] for field in fields))
    else:
        _maps(figure, data, points, *fields)


def _axis_name(data: OperatorData, axis: int) -> str:
    names = data.names.coords
    return names[axis] if len(names) == data.domain.dimension else f"coordinate {axis + 1}"


def _curve(
    figure: FigureBase,
    data: OperatorData,
    x: Array,
    joined: bool,
    truth: Array,
    center: Array,
    lower: Array,
    upper: Array,
) -> None:
    missed = (truth < lower) | (truth > upper)
    # A good band is too thin to see beside the curve, so the right panel takes the centre away.
    left, right = figure.subplots(1, 2)
    for axes, zero in zip((left, right), (0.0, center), strict=True):
        shade = axes.fill_between if joined else axes.vlines
        shade(x, lower - zero, upper - zero, color=BLUE, alpha=0.25, label="band")
        axes.plot(x, center - zero, "-" if joined else "_", color=BLUE, lw=1, label="prediction")
        axes.plot(x, truth - zero, "--" if joined else ".", color=INK, lw=1, ms=2, label="truth")
        axes.plot(x[missed], (truth - zero)[missed], ".", color=RED, ms=4, label="outside")
        axes.set_xlabel(_axis_name(data, 0))
    left.set_title(data.names.outputs)
    left.legend()
    right.set_title("relative to the prediction")


def _maps(
    figure: FigureBase,
    data: OperatorData,
    points: Array,
    truth: Array,
    center: Array,
    lower: Array,
    upper: Array,
) -> None:
    grid = data.domain.axes
    shown = np.ones(len(points), dtype=bool)
    for axis, values in enumerate(grid[2:] if grid else (), start=2):  # the middle slice
        shown &= points[:, axis] == values[len(values) // 2]
    x, y = points[shown, :2].T
    half_width = np.where(np.isfinite(upper - lower), (upper - lower) / 2, np.nan)
    level = {"vmin": np.nanmin(truth), "vmax": np.nanmax(truth)}
    error = {"vmin": 0, "vmax": np.nanmax([half_width, np.abs(truth - center)]), "cmap": "Blues"}
    panels: dict[str, tuple[Array, dict[str, Any]]] = {
        f"{data.names.outputs}: truth": (truth, level),
        "prediction": (center, level),
        "half-width of the band": (half_width, error),
        "error (dots: outside)": (np.abs(truth - center), error),
    }
    all_axes: list[Axes] = list(figure.subplots(1, 4, sharey=True))
    for index, (title, (values, style)) in enumerate(panels.items()):
        axes = all_axes[index]
        if grid:
            across, up = np.argsort(grid[0]), np.argsort(grid[1])
            field = values[shown].reshape(len(across), len(up))[across][:, up]
            image: Any = axes.pcolormesh(grid[0][across], grid[1][up], field.T, **style)
        else:
            image = axes.scatter(x, y, c=values, s=12, **style)
        axes.set(title=title, xlabel=_axis_name(data, 0))
        if index % 2:
            figure.colorbar(image, ax=axes)
    missed = ((truth < lower) | (truth > upper))[shown]
    all_axes[3].plot(x[missed], y[missed], ".", color=RED, ms=min(5, 150 / len(x) ** 0.5))
    all_axes[0].set_ylabel(_axis_name(data, 1))
