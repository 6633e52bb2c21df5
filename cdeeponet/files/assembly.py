"""Puts the arrays of a file together as functions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.names import Names, grid_of, is_channel_axis
from cdeeponet.data.query import Inputs
from cdeeponet.data.stored import blocks_of, derived
from cdeeponet.errors import DataError, warn
from cdeeponet.files import roles
from cdeeponet.files.contents import Contents, Keys
from cdeeponet.files.regrouping import regroup
from cdeeponet.files.text_files import ROW_LABELS
from cdeeponet.files.variable import TableOptions

_LABELS = ("groups", "clusters", "weights")


@dataclass(frozen=True)
class Assembly:
    """The arguments of `read`. A path may also be `Contents` that are open already."""

    path: Any
    outputs_path: Any = None
    inputs: Keys = None
    outputs: Keys = None
    coords: Keys = None
    mask: str | None = None
    groups: str | None = None
    clusters: str | None = None
    equal_inputs: str | None = None
    weights: str | None = None
    part: str | None = None
    channel_axis: int | None = None
    runs_last: bool | None = None
    header: bool | None = None
    decimal: str | None = None
    low_fidelity: OperatorData | None = None
    grid: Domain | None = None
    """Stands in for coordinates that the file lacks, if it fits."""

    @cached_property
    def source(self) -> Contents:
        return self._open(self.path, self.inputs or self.outputs)

    @cached_property
    def target(self) -> Contents:
        return self._open(self.outputs_path, self.outputs) if self.outputs_path else self.source

    def contents(self, path: Any) -> Contents:
        options = TableOptions(self.header, self.decimal, self.runs_last)
        return path if isinstance(path, Contents) else Contents(path, options)

    def by_part(self) -> list["Assembly"]:
        """One for each part of a file that is split already, or else one."""
        file = self.contents(self.path)
        parts = [] if self.part else file.parts(_listed(self.inputs or self.outputs))
        return [replace(self, path=file, part=part) for part in parts] or [replace(self, path=file)]

    def data(self) -> OperatorData:
        source, target = self.source, self.target
        inputs, outputs = source.keys(self.inputs), target.keys(self.outputs)
        if target is source:
            inputs, outputs = roles.pair(source, inputs, outputs)
        else:
            inputs = inputs or (roles.only(source, "inputs"),)
            outputs = outputs or (roles.only(target, "outputs"),)
            _require_same_rows(source, target)
        try:
            return self._data(inputs, outputs)
        except DataError as error:
            files = source.path if target is source else f"{source.path} and {target.path}"
            keys = f"inputs {', '.join(inputs)}; outputs {', '.join(outputs)}"
            raise DataError(f"{files} ({keys}): {error}") from None

    def input_arrays(self, keys: tuple[str, ...]) -> Inputs:
        arrays = {key: self._rows(self.source, key) for key in keys}
        if len(keys) > 1:  # MATLAB keeps a parameter with one value for each run as a row
            n = max(map(len, arrays.values()))
            return {key: a.T if a.shape == (1, n) else a for key, a in arrays.items()}
        return arrays[keys[0]]

    def label(self, key: str | None) -> Any:
        if key is None:
            return None
        return (self.target if self.target.called(key) else self.source).in_memory(key)

    def coming_mask(self, key: str, channel_axis: tuple[int, ...]) -> Any:
        """The mask in a file without outputs, with runs first and any channels last."""
        key = self.source.spelled(key)
        shape, axis = self.source.shape(key), self.channel_axis or 0
        has_channels = abs(axis) < len(shape) and shape[axis:][:1] == channel_axis
        return self._arranged((key,), axis if has_channels else 0)

    def _open(self, path: Any, keys: Keys) -> Contents:
        return self.contents(path).part(self.part, _listed(keys))

    def _rows(self, file: Contents, key: str) -> Any:
        if self.runs_last and not file.is_vector(key):
            return np.moveaxis(file.in_memory(key), -1, 0)
        return file.in_memory(key).ravel() if self.runs_last else file[key]

    def _data(self, input_keys: tuple[str, ...], keys: tuple[str, ...]) -> OperatorData:
        target, used = self.target, {*input_keys, *keys}
        shapes = self.source.shape(input_keys[0]), target.shape(keys[0])
        if self.runs_last is None and (
            target.variables[keys[0]].axis_down or roles.runs_seem_last(target, *shapes, used)
        ):
            raise DataError(
                f"By their first axes these are {shapes[0][0]} and {shapes[1][0]} functions, but "
                f"the last axes of {shapes[0]} and {shapes[1]} may count the runs. Pass "
                "runs_last=True or --runs-last if so, and runs_last=False or --runs-first if not."
            )
        inputs, axis = self.input_arrays(input_keys), self._channel_axis(keys, used)
        values = self._arranged(keys, axis)
        mask_keys = target.keys(self.mask) or tuple(target.called("mask"))
        same = bool(mask_keys) and target.shape(mask_keys[0]) == shapes[1]
        mask = self._arranged(mask_keys[:1], axis if same else 0) if mask_keys else None
        shape = values.shape[1 : -1 if axis or len(keys) > 1 else None]
        coords, coord_keys = self._coords(keys, axis, shape, used)
        labels = {name: self.label(getattr(self, name)) for name in _LABELS}
        by_point = isinstance(coords, np.ndarray) and coords.ndim < 3 and len(coords) == len(values)
        if by_point and len(coords) not in values.shape[1:]:
            values = np.asarray(values) if mask is None else np.where(mask, values, np.nan)
            inputs, coords, values, labels = regroup(inputs, coords, values, labels)
            mask = ~np.isnan(values) if np.isnan(values).any() else None
        parts = {"low_fidelity": self.low_fidelity, "equal_inputs": self.equal_inputs, **labels}
        try:
            data = OperatorData(inputs, coords, values, mask=mask, **parts)
        except DataError:
            if mask is not None or not (missing := _missing(values)):
                raise
            mask = derived(lambda part: ~np.isnan(part), [values])
            data = OperatorData(inputs, coords, values, mask=mask, **parts)
            warn(f"{missing} values of {', '.join(keys)} in {target.path} are missing, and masked.")
        data.names = self._names(input_keys, keys, coord_keys, axis)
        return data

    def _channel_axis(self, keys: tuple[str, ...], used: set[str]) -> int:
        """0 for none, or for a last axis that the coordinates leave over."""
        target, shape = self.target, self.target.shape(keys[0])
        if self.channel_axis is not None:
            if not -len(shape) < self.channel_axis < len(shape):
                raise DataError(f"channel_axis is {self.channel_axis}, but the shape is {shape}.")
            return self.channel_axis % len(shape)
        dims = target.variables[keys[0]].dims
        for axis, dim in enumerate(dims[1:], start=1):
            if is_channel_axis(dim, target[dim] if dim in target.variables else None):
                return axis
        short = len(shape) > 2 and 1 < shape[1] <= 4 < min(shape[2:]) and not self.runs_last
        if short and not (dims or self.coords or roles.find_coords(target, shape[1:], used)):
            raise DataError(
                f"Axis 1 of the outputs {shape} may hold channels. Pass channel_axis=1 or "
                "--channel-axis 1 if so, and 0 in its place if it is an axis of the grid."
            )
        return 0

    def _arranged(self, keys: tuple[str, ...], axis: int) -> Any:
        """With runs first and channels last."""
        arrays = [self._rows(self.target, key) for key in keys]
        if len(keys) == 1:
            return derived(lambda a: np.moveaxis(a, axis, -1), arrays) if axis else arrays[0]
        if axis or len({array.shape for array in arrays}) > 1:
            raise DataError("Several outputs must be single channels of one shape.")
        return derived(lambda *parts: np.stack(parts, axis=-1), arrays)

    def _coords(
        self, keys: tuple[str, ...], axis: int, shape: tuple[int, ...], used: set[str]
    ) -> tuple[Any, tuple[str, ...]]:
        target, variable = self.target, self.target.variables[keys[0]]
        dims = tuple(dim for place, dim in enumerate(variable.dims) if place not in (0, axis))
        folder = keys[0][: keys[0].rfind("/") + 1]
        found = [next((k for k in (folder + d, d) if k in target.variables), None) for d in dims]
        if not self.coords and any(found) and not self.runs_last:
            return grid_of([key and target.in_memory(key) for key in found], shape), dims  # type: ignore[misc]
        if chosen := target.keys(self.coords) or roles.find_coords(target, shape, used):
            return roles.coords_of(target, chosen, shape), chosen
        if variable.axis is not None:
            return variable.axis, ()
        if self.grid and self.grid.coords is not None and self.grid.shape in (shape, shape[:-1]):
            return self.grid.coords, ()
        channels = axis or len(keys) > 1
        return grid_of([None] * len(shape), shape) if channels else None, dims

    def _names(
        self, inputs: tuple[str, ...], keys: tuple[str, ...], coords: tuple[str, ...], axis: int
    ) -> Names:
        variables, channels = self.target.variables, keys if len(keys) > 1 else ()
        if axis and (dims := variables[keys[0]].dims) and dims[axis] in variables:
            channels = tuple(map(str, self.target[dims[axis]]))
        known = [key for key in (*keys, *coords) if key in variables]
        names = Names(inputs, ",".join(keys), coords, self.groups, self.clusters, self.weights)
        return replace(
            names,
            channels=channels,
            mask=self.mask,
            units={key: str(unit) for key in known if (unit := variables[key].units)},
            columns=(self.source.variables[inputs[0]].columns, variables[keys[0]].columns),
            reading={"channel_axis": self.channel_axis, "runs_last": self.runs_last},
        )


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys or ())


def _missing(values: Any) -> int:
    blocks = blocks_of(values) if values.dtype.kind == "f" else ()
    return sum(int(np.isnan(values[rows]).sum()) for rows in blocks)


def _require_same_rows(source: Contents, target: Contents) -> None:
    if ROW_LABELS in source.variables and ROW_LABELS in target.variables:
        ours, theirs = (file[ROW_LABELS].tolist() for file in (source, target))
        if ours != theirs and set(ours) == set(theirs):
            raise DataError(
                f"{source.path} and {target.path} list their runs in different orders. Sort both "
                "by their first column."
            )
