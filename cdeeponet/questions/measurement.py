"""Measured values, with their noise and the places at which they were taken."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.interpolate import BarycentricInterpolator
from scipy.spatial import KDTree

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet.questions.surrogate import place_of_column


@dataclass(frozen=True, eq=False)
class Measurement:
    values: cd.Array
    """`(M,)`."""
    noise: cd.Array
    """`(M,)`: the standard deviation of each."""
    reading: Any
    """A sparse `(M, P · C)` matrix, from a run's outputs to the values."""
    labels: list[str]

    @classmethod
    def of(cls, measured: Any, noise: Any, coords: Any, runs: cd.OperatorData) -> "Measurement":
        if isinstance(measured, Mapping | pd.DataFrame | pd.Series) and _has_names(measured):
            measured, coords = _by_name(measured, coords, runs)
        weights = _weights_of_nodes(coords, runs.domain)
        shape = weights.shape[0], runs.channels
        values = _in_shape(measured, shape, runs.domain.shape if coords is None else (), "measured")
        is_measured = ~np.isnan(values)
        if np.isinf(values).any() or not is_measured.any():
            raise cd.DataError("The measurement needs finite values, and NaN where there is none.")
        reading = sparse.kron(weights, sparse.eye_array(runs.channels), format="csr")
        labels = [
            runs.names.channel(channel, runs.channels) + f" at point {point + 1}" * (shape[0] > 1)
            for point, channel in np.argwhere(is_measured).tolist()
        ]
        deviations = _deviations(noise, shape, runs)[is_measured]
        if len(lacking := np.flatnonzero(~(np.isfinite(deviations) & (deviations >= 0)))):
            raise cd.DataError(f"{labels[lacking[0]]} needs a noise: a standard deviation, or 0.")
        return cls(values[is_measured], deviations, reading[is_measured.ravel()], labels)

    def read(self, outputs: cd.Array) -> cd.Array:
        """From `(N, P, C)` to `(N, M)`."""
        return np.asarray(self.reading @ outputs.reshape(len(outputs), -1).T).T

    @property
    def interpolates(self) -> bool:
        return bool(((self.reading.data > 1e-6) & (self.reading.data < 1 - 1e-6)).any())


def _has_names(measured: Any) -> bool:
    return all(isinstance(name, str) for name in measured.keys())  # noqa: SIM118


def _by_name(measured: Any, coords: Any, runs: cd.OperatorData) -> tuple[cd.Array, Any]:
    """From the columns of the runs' own table, or from coordinates beside outputs."""
    unused = toolkit.Finder(runs.names.unused)
    columns = {k: _numbers(own, k).ravel() for k, own in measured.items() if not unused.get(k)}
    if len({len(own) for own in columns.values()}) > 1:
        raise cd.DataError("The columns of the measurement must have one length.")
    axes = [toolkit.Finder(columns).get(name) for name in runs.names.coords]
    if coords is None and axes and None not in axes:
        coords = np.column_stack([columns.pop(str(name)) for name in axes])
    if not columns:
        raise cd.DataError("The measurement has no column of outputs.")
    rows = len(next(iter(columns.values())))
    places: Any = [place_of_column(runs, name) for name in columns]
    if coords is None and None not in places:
        if rows > 1:
            raise cd.DataError(f"One measurement is one row, but there are {rows}.")
        values = np.full((runs.domain.size, runs.channels), np.nan)
        for place, own in zip(places, columns.values(), strict=True):
            values[place] = own[0]
        return values, None
    values = np.full((rows, runs.channels), np.nan)
    for name, own in columns.items():
        values[:, runs.names.channel_called(name, runs.channels)] = own
    return values, coords


def _deviations(noise: Any, shape: tuple[int, int], runs: cd.OperatorData) -> cd.Array:
    if isinstance(noise, Mapping | pd.Series) and _has_names(noise):
        found = np.full(shape, np.nan)
        for name, own in noise.items():
            column = _numbers(own, "noise").ravel()
            if len(column) not in (1, shape[0]):
                raise cd.DataError(f"The noise of {name} needs one value, or one for each point.")
            if shape[0] == runs.domain.size and (place := place_of_column(runs, name)):
                found[place] = column[0]
            else:
                found[:, runs.names.channel_called(name, runs.channels)] = column
        return found
    if (given := _numbers(noise, "noise")).size == 1:
        return np.full(shape, given.item())
    return _in_shape(given, shape, runs.domain.shape, "noise")


def _in_shape(values: Any, shape: tuple[int, int], grid: tuple[int, ...], name: str) -> cd.Array:
    given = _numbers(values, name)
    accepted = [shape, (*grid, shape[1])]
    if given.size != np.prod(shape) or given.squeeze().shape not in [
        tuple(size for size in own if size > 1) for own in accepted
    ]:
        raise cd.DataError(
            f"{name} has shape {given.shape}, but one measurement of {shape[1]} outputs at "
            f"{shape[0]} points has the shape {shape}. For other points, give their coords."
        )
    return given.reshape(shape)


def _numbers(values: Any, name: str) -> cd.Array:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise cd.DataError(f"{name} must hold numbers.") from None


def _weights_of_nodes(coords: Any, grid: cd.Domain) -> Any:
    """Sparse `(points, P)`. A grid is read between its nodes, and other points only at them."""
    if coords is None:
        return sparse.eye_array(grid.size)
    points, (low, high) = cd.Domain.of(coords).points[0], grid.box
    if points.shape[1] != grid.dimension:
        raise cd.DataError(f"coords has {points.shape[1]} dimensions, not {grid.dimension}.")
    room = 1e-6 * (high - low)
    if (outside := ((points < low - room) | (points > high + room)).any(axis=1)).any():
        raise cd.DataError(f"The point {points[outside][0]} is outside the calibrated domain.")
    distances, nearest = KDTree(grid.points[0]).query(points)
    if (distances <= np.linalg.norm(room)).all():
        return sparse.eye_array(grid.size, format="csr")[nearest]
    if grid.axes is None or min(map(len, grid.axes)) < 2:
        raise cd.DataError(
            f"Off a grid, each measured point must be one of the model's, but "
            f"{points[distances.argmax()]} is {distances.max():.3g} from the nearest."
        )
    places, weights = np.zeros((len(points), 1), dtype=int), np.ones((len(points), 1))
    for axis, x in zip(grid.axes, points.T, strict=True):
        nodes, factors = _stencil(axis.astype(np.float64), x)
        places = (places[..., None] * len(axis) + nodes[:, None]).reshape(len(points), -1)
        weights = (weights[..., None] * factors[:, None]).reshape(len(points), -1)
    rows = np.arange(len(points)).repeat(places.shape[1])
    return sparse.csr_array((weights.ravel(), (rows, places.ravel())), (len(points), grid.size))


def _stencil(axis: cd.Array, x: cd.Array) -> tuple[cd.Array, cd.Array]:
    """Up to four neighbouring nodes of each x, with their Lagrange weights."""
    order, count = axis.argsort(), min(4, len(axis))
    first = (np.searchsorted(axis[order], x) - 2).clip(0, len(axis) - count)
    nodes = order[first[:, None] + np.arange(count)]
    rows = zip(axis[nodes], x, strict=True)
    return nodes, np.array([BarycentricInterpolator(own, np.eye(count))(at) for own, at in rows])
