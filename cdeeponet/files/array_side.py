"""What each array of a file is used for."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.domain import Domain
from cdeeponet.data.ids import Ids
from cdeeponet.data.intake import LabelledInputs
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.meshes.stacking import is_stacked, unstacked
from cdeeponet.data.names import grid_of, is_channel_axis
from cdeeponet.data.offer import SOLE, Offer
from cdeeponet.data.rearrangement import Rearrangement
from cdeeponet.data.xarrays import is_named_like_runs
from cdeeponet.errors import DataError
from cdeeponet.files import coordinates, roles
from cdeeponet.files.array_mesh import ArrayMesh
from cdeeponet.files.channels import as_channels, with_axis_last
from cdeeponet.files.contents import Contents
from cdeeponet.files.options import Options
from cdeeponet.files.side import Outputs, Side


class ArraySide(Side):
    def __init__(self, file: Contents, options: Options, plays: tuple[str, ...]) -> None:
        super().__init__(str(file.path), options, plays)
        self.file = file
        self._turned: set[str] = set()
        self._read: dict[tuple[str, bool], Labelled] = {}

    @cached_property
    def _keys(self) -> dict[str, tuple[str, ...]]:
        """By role."""
        file, options = self.file, self.options
        found = {role: file.keys(getattr(options, role)) for role in self.plays}
        if schema := options.schema:
            found = {
                role: own or roles.of_model(file, role, schema, options.runs_last)
                for role, own in found.items()
            }
        others = [key for key in (options.mask, *options.labels.values()) if key]
        others += self._mesh.keys if self._mesh else ()
        if len(found) == 2:
            inputs, outputs = roles.pair(file, found["inputs"], found["outputs"], others)
            return {"inputs": inputs, "outputs": outputs}
        return {role: own or (roles.only(file, role, others),) for role, own in found.items()}

    @cached_property
    def _mesh(self) -> ArrayMesh | None:
        """Beside inputs that come apart, it is sought only with the outputs or for bands."""
        if self.plays == ("inputs",) and self.options.outputs_path is not None:
            return None
        return ArrayMesh.find(self.file, self.options)

    @property
    def input_keys(self) -> tuple[str, ...]:
        return self._keys["inputs"]

    def __len__(self) -> int:
        return max(len(self._labelled(key).values) for key in self._keys[self.plays[-1]])

    @cached_property
    def ids(self) -> Ids | None:
        if (key := self.options.ids) and self.has(key):
            if len(np.unique(values := self.label(key))) < len(values):
                raise DataError(f"{self.name}: the ids in {key} repeat.")
            return Ids(values, key)
        of_axis = self._labelled(self._keys[self.plays[-1]][0]).ids
        if of_axis and not of_axis.is_count:
            return of_axis
        return self._ids_in_a_vector() or of_axis

    def _ids_in_a_vector(self) -> Ids | None:
        """One that is named like runs, has no other role, and holds different names or numbers."""
        taken = {*self._in_use, *self.file.called(*filter(None, self.options.labels.values()))}
        for key in self.file.variables:
            name = key.rpartition("/")[2]
            if key in taken or not is_named_like_runs(name) or not self.file.is_vector(key):
                continue
            values = self.file.in_memory(key).ravel()
            kind = values.dtype.kind
            whole = kind in "iuU" or (kind == "f" and not (values % 1).any())
            if whole and len(self) == len(values) == len(np.unique(values)):
                self.used.add(key)
                return Ids(values.astype(int) if values.dtype.kind == "f" else values, name)
        return None

    def ends(self, role: str) -> tuple[int, int]:
        shape = max(map(self.file.shape, self._keys[role]), key=len)
        return shape[0], shape[-1]

    def turn(self, count: int | None) -> None:
        for role, keys in self._keys.items():
            for key in keys:
                shape, known_as = self.file.shape(key), role if len(keys) == 1 else key.lower()
                if self.stays(known_as, (shape[0], shape[-1]), count):
                    self.runs_first.append(known_as)
                else:
                    self._turned.add(key)

    def has_nodes_first(self, other: Side) -> bool:
        shape = self.file.shape(self._keys["outputs"][0])
        runs = other.ends("inputs")
        return bool(self._mesh and shape[0] == self._mesh.count not in runs and shape[-1] in runs)

    def may_have_runs_last(self, other: Side) -> bool:
        """MATLAB's habit: the last axes agree, and the first ones differ or fit a coordinate."""
        key = self._keys["outputs"][0]
        shape, (first, last) = self.file.shape(key), other.ends("inputs")
        joined = self is not other and self.ids and other.ids
        if len(shape) < 2 or self.file.variables[key].runs_named or joined:
            return False
        if first != shape[0]:
            other_ends_agree = shape[-1] in (first, last) or last == shape[0]
            return other_ends_agree and self._run_axis(key) == 0
        sizes = set(roles.axis_sizes(self.file, self._in_use).values())
        return last == shape[-1] and shape[0] in sizes and not sizes & {*shape[1:]}

    def has(self, key: str) -> bool:
        return bool(self.file.called(key))

    def label(self, key: str) -> Array:
        self.used.add(self.file.spelled(key))
        values = self.file.in_memory(key)
        return values.ravel() if self.file.is_vector(self.file.spelled(key)) else values

    def inputs(self, rows: Rows) -> LabelledInputs:
        found = {key: self._input(key, rows) for key in self.input_keys}
        return found if len(found) > 1 else found[self.input_keys[0]]

    def offer(self, rows: Rows) -> Offer:
        offer, schema = Offer(self.name), self.options.schema
        assert schema is not None
        for key in self.input_keys:
            known = [name for name in schema.input_names if key in self.file.called(name)]
            alone = len(self.input_keys) == 1 and not known
            offer.add(SOLE if alone else known[0] if known else key, self._input(key, rows))
        return offer

    def outputs(self) -> Outputs:
        keys = self._keys["outputs"]
        parts = {key: self._labelled(key) for key in keys}
        if len(keys) > 1 and self._channel_axis:
            raise DataError("Several outputs must be single channels of one shape.")
        if len(keys) > 1:
            labelled = as_channels(parts)
        else:
            labelled = with_axis_last(parts[keys[0]], self._channel_axis)
        has_channels = len(keys) > 1 or bool(self._channel_axis)
        shape = labelled.values.shape[1 : -1 if has_channels else None]
        if has_channels and not shape:
            labelled = replace(labelled, labels=replace(labelled.labels, separate=True))
        coords, coord_keys = self._coords(labelled, shape)
        if _holds_stacked_fields(shape, coords):
            labelled = Labelled(unstacked(labelled.values, coords), ids=labelled.ids)
        located = coords is not None
        if has_channels and shape and not located:
            coords = grid_of([None] * len(shape), shape)
        units = {
            key: own
            for key in coord_keys
            if key in self.file.variables and (own := self.file.variables[key].units)
        }
        return Outputs(
            labelled, coords, self.mask(), ",".join(keys), coord_keys, located or not shape, units
        )

    def mask(self) -> Labelled | None:
        """An array called `mask` is one, unless it has another role."""
        named = self.file.keys(self.options.mask) if self.options.mask else ()
        if not named and "outputs" in self.plays:
            named = tuple(key for key in self.file.called("mask") if key not in self._in_use)
        if not named:
            return None
        self.used.add(key := named[0])
        like = self._keys.get("outputs", self._keys[self.plays[0]])[0]
        if like in self._turned and self.file.shape(key)[-1] == len(self):
            self._turned.add(key)
        labelled, axis = self._labelled(key), self.options.channel_axis
        if "outputs" in self.plays:
            axis = self._channel_axis * (labelled.values.ndim == len(self.file.shape(like)))
        elif self.options.schema and axis:
            axis *= labelled.values.shape[axis:][:1] == self.options.schema.channel_axis
        return with_axis_last(labelled, axis or 0)

    def coords_for_bands(self) -> Any:
        schema = self.options.schema
        assert schema is not None
        if self._mesh:
            return self._mesh.space(len(self))
        shape = schema.grid.shape if schema.grid else (schema.points,)
        if (apart := self.coords_from_file(shape, len(self))) is not None:
            return apart
        keys = self._given_coords or tuple(self.file.called("coords")[:1])
        if not keys:
            return None
        arrays = [self.file.in_memory(key) for key in keys]
        dims = dict.fromkeys(dim for key in keys for dim in self.file.variables[key].dims)
        axes = {axis.name: axis for key in keys for axis in self.file.axes(key)}
        given, own = Labels(tuple(axes.values())), Labels(schema.outputs.axes[: len(shape)])
        if len(dims) == len(shape) and Rearrangement.is_possible(given, own):
            return None  # the model's own points, in whatever order
        coords = coordinates.fitted(arrays, shape, len(self), self._times(shape))
        schema.require_inputs_in_order(Domain.of(coords))
        return coords

    def unused(self) -> dict[str, str]:
        used = {*self.used, *self._in_use, *(self._mesh.keys if self._mesh else ())}
        axes = [(key, dim) for key in used for dim in self.file.variables[key].dims]
        used.update(own for key, dim in axes for own in self.file.coordinates(key, dim))
        return {key: "" for key in (*self.file.variables, *self.file.unread) if key not in used}

    def listing(self) -> dict[str, str]:
        return self.file.described()

    @property
    def _in_use(self) -> set[str]:
        return {key for keys in self._keys.values() for key in keys}

    def _run_axis(self, key: str) -> int:
        """The last if it is turned. Named outputs follow the inputs, where they share one axis."""
        variable = self.file.variables[key]
        if key in self._turned and not variable.runs_named:
            return len(self.file.shape(key)) - 1
        theirs = self.file.variables[self.input_keys[0]].dims if "inputs" in self.plays else ()
        if not (variable.dims and theirs) or theirs[0] not in variable.dims[1:] or self._turned:
            return 0
        if variable.dims[0] in theirs:
            raise DataError(
                f"Either {theirs[0]} or {variable.dims[0]} may count the runs in {self.name}. Call "
                "that axis `run`, or save it first in every array."
            )
        return variable.dims.index(theirs[0])

    def _labelled(self, key: str) -> Labelled:
        """Each is read once."""
        turned = key in self._turned
        if (key, turned) not in self._read:
            self._read[key, turned] = self.file.labelled(key, self._run_axis(key), flat=turned)
        return self._read[key, turned]

    def _input(self, key: str, rows: Rows) -> Labelled:
        labelled = self._labelled(key)
        if len(self.input_keys) > 1 and labelled.values.shape == (1, len(self)):
            labelled = Labelled(labelled.values.T)  # MATLAB keeps a parameter as a row
        labelled = replace(labelled, ids=self.ids)
        return labelled if isinstance(rows, slice) else labelled.take(rows)

    @cached_property
    def _channel_axis(self) -> int:
        """0 for none, or for a last axis that the coordinates leave over."""
        options, key = self.options, self._keys["outputs"][0]
        labelled = self._labelled(key)
        shape, axes = labelled.values.shape, labelled.labels.axes
        if options.channel_axis is not None:
            if not -len(shape) < options.channel_axis < len(shape):
                raise DataError(
                    f"channel_axis is {options.channel_axis}, but the shape is {shape}."
                )
            return options.channel_axis % len(shape)
        if len(self._keys["outputs"]) > 1:
            return 0
        if named := [place for place, axis in enumerate(axes, start=1) if is_channel_axis(axis)]:
            return named[-1]
        if len(shape) < 3 or axes:
            return 0
        if 1 in (shape[1], shape[-1]):
            return len(shape) - 1 if shape[-1] == 1 else self._lone_axis(shape)
        short = shape[1] <= 4 < min(shape[2:]) and not (options.runs_last or options.coords)
        if short and not self._coord_keys(shape[1:]):
            raise DataError(
                f"Axis 1 of the outputs {shape} may hold channels. Pass channel_axis=1 or "
                "--channel-axis 1 if so, and 0 in its place if it is an axis of the grid."
            )
        return 0

    def _lone_axis(self, shape: tuple[int, ...]) -> int:
        """Axis 1, of length 1, is a channel where there are coordinates for the others alone."""
        keys = self._coord_keys(shape[2:])
        return int(bool(keys) and all(np.prod(self.file.shape(key)) > 1 for key in keys))

    @cached_property
    def _given_coords(self) -> tuple[str, ...]:
        """As the user names them, or as the model's own file did."""
        options = self.options
        if options.coords:
            return () if self.coords_from_file(()) is not None else self.file.keys(options.coords)
        known = options.schema.names.coords if options.schema else ()
        has_all = all(len(self.file.called(key)) == 1 for key in known)
        return self.file.keys(known) if has_all else ()

    def _coord_keys(self, shape: tuple[int, ...]) -> tuple[str, ...]:
        return self._given_coords or roles.find_coords(self.file, shape, self._in_use)

    def _coords(self, outputs: Labelled, shape: tuple[int, ...]) -> tuple[Any, tuple[str, ...]]:
        """With their keys. None where there are none."""
        if not shape:
            return None, ()
        if self._mesh:
            space, times = self._mesh.space(len(self)), self._times(shape)
            return space if times is None else (times, space), self._mesh.node_keys
        if (apart := self.coords_from_file(shape, len(self))) is not None:
            return apart, ()
        axes = outputs.labels.axes[: len(shape)]
        dims = tuple(axis.name for axis in axes if axis.name)
        ticks = [None if axis.has_text else axis.ticks for axis in axes]
        chosen = self.options.coords or set(self._given_coords) - {*self.file.called(*dims)}
        if not chosen and any(own is not None for own in ticks):
            return grid_of(ticks, shape), dims
        if not (keys := self._coord_keys(shape)):
            grid = self.options.schema and self.options.schema.grid
            return grid.coords if grid and grid.mesh else None, dims
        self.used.update(keys)
        arrays = [self.file.in_memory(key) for key in keys]
        for place, array in enumerate(arrays) if self._turned else ():
            if array.ndim > 1 and array.shape[-1] == len(self) != array.shape[0]:
                arrays[place] = np.moveaxis(array, -1, 0)
        return coordinates.fitted(arrays, shape, len(self), self._times(shape)), keys

    def _times(self, shape: tuple[int, ...]) -> Array | None:
        """A vector that is named like times and fits the first axis."""
        for key in self.file.called("t", "time", "times") if len(shape) > 1 else ():
            fits = self.file.is_vector(key) and max(self.file.shape(key)) == shape[0]
            if fits and key not in self._in_use:
                self.used.add(key)
                return self.file.in_memory(key).ravel()
        return None


def _holds_stacked_fields(shape: tuple[int, ...], coords: Any) -> bool:
    """For scattered points without cells."""
    is_scattered = isinstance(coords, np.ndarray) and coords.ndim == 2
    return is_scattered and len(shape) == 1 and is_stacked(shape[0], len(coords))
