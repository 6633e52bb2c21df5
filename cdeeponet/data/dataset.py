"""The one validated data type."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows, require_finite
from cdeeponet.data.blocks import LARGE, row_blocks
from cdeeponet.data.checks import as_mask, as_sensors, check_outputs
from cdeeponet.data.domain import Coords, Domain
from cdeeponet.data.evolution import Evolution
from cdeeponet.data.fidelity import cheap_fingerprints, resampled
from cdeeponet.data.ids import named_runs, require_same_runs
from cdeeponet.data.intake import inputs_from, labelled_from, outputs_from, require_runs_of
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.labels import TRAINS_ONLY, as_flags, as_labels, as_weights
from cdeeponet.data.meshes.intake import NO_PARAMETERS
from cdeeponet.data.meshes.runs import Runs, in_one_layout
from cdeeponet.data.names import coords_in, names_in
from cdeeponet.data.output_alignment import OutputAlignment, in_order_of
from cdeeponet.data.query import Inputs, Query
from cdeeponet.data.repeats import (
    IF_TIES,
    REPLICATES,
    TIES,
    Repeats,
    as_reading,
    one_of_each,
    typical_size,
)
from cdeeponet.data.schema import Schema
from cdeeponet.data.splitting import number_by_appearance, split_in_time, split_rows_but
from cdeeponet.data.stored import (
    blocks_of,
    on_disk,
    require_all_finite,
    settled,
    view,
)
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError, SettingsError


class OperatorData:
    """Pairs of input and output functions.

    Args:
        inputs: `(N, ...)`, a data frame, or a dict of those. Text is a category.
        coords: None for a regular unit grid over every axis of `outputs` after the first,
            `(P,)` or `(P, d)` shared by all functions, a tuple of axis vectors for a tensor
            grid, or `(N, P, d)` for each function. `()` for outputs that are single numbers.
            For meshes: their nodes or a `Mesh`, a list with each run's own, or `(times, those)`.
        outputs: `(N, ...)`, or a data frame. One axis beyond the coordinates is its channels.
            A list, where each run has its own mesh.
        cells: Of the mesh whose nodes are `coords`, as for `Mesh`; or a list with each run's own.
            A mesh of a run's own is part of its input. `inputs` may then be None, and may hold
            lists of values at the nodes or cells.
        mask: True where an output was observed, shaped like `outputs` with or without channels.
        sensors: Where the inputs were sampled, in the shared forms of `coords`, if that is not
            the output grid. A dict for a dict of inputs.
        groups: A label for each function. Calibration then gives a guarantee for each group.
        clusters: A label for each function. Those that share a run or a site are one unit.
        equal_inputs: "replicates" if functions with equal inputs are runs of one design, or
            "ties" if they are independent draws. By default a band holds under both readings.
        weights: For covariate shift: how much likelier each input is among the functions to come.
        low_fidelity: Cheaper runs of the same operator, on any grid. They only ever train.
        trains_only: True for each function that was not drawn at random, or that was looked at
            to choose others. These never calibrate, and nor does the rest of their cluster.

    Arrays may come from NumPy, torch, xarray, zarr or h5py. Large ones on disk stay there. The
    names of columns and axes are kept, and a model matches later inputs with them.
    """

    def __init__(
        self,
        inputs: Any,
        coords: Any,
        outputs: Any,
        *,
        cells: Any = None,
        mask: Any = None,
        sensors: Any = None,
        groups: Any = None,
        clusters: Any = None,
        equal_inputs: str | None = None,
        weights: Any = None,
        low_fidelity: "OperatorData | None" = None,
        trains_only: Any = None,
    ) -> None:
        title = _name_of(outputs)
        inputs, coords, outputs, mask = in_one_layout(Runs(inputs, coords, outputs, mask), cells)
        as_function = None if coords is None else not (isinstance(coords, tuple) and not coords)
        given, implied = outputs_from(outputs, as_function)
        self._outputs, self.output_labels = given.values, given.labels
        if coords is None:
            coords = coords_in(given.labels, self.shape[1:]) if implied is None else implied
        domain = Domain.of(coords, self.shape[1:])
        self.query = Query.of(inputs_from(inputs), domain)
        check_outputs(self._outputs, self.query)
        require_same_runs(self.query.ids, given.ids, "the outputs")
        if self.channel_axis and not domain.shape and not given.labels.separate:
            self.output_labels = replace(given.labels, separate=True)
        ids = self.query.ids = self.query.ids or given.ids
        self.names = replace(
            names_in(given.labels, title, len(domain.shape)),
            inputs=tuple(filter(None, [_name_of(inputs)])),
            ids=ids.name if ids and ids.name else None,
        )
        require_runs_of(ids, mask=mask, groups=groups, clusters=clusters, weights=weights)
        self.notes: dict[str, str] = {}
        """For data from `read`: what each column or array was used for, and what was left out."""
        if mask is not None:
            mask = in_order_of(labelled_from(mask, "mask"), given.labels)
        if mask is None and isinstance(outputs, np.ma.MaskedArray):
            mask = ~np.ma.getmaskarray(outputs)
        self._mask = None if mask is None else as_mask(mask, self.shape, domain)
        require_all_finite(self._outputs, "outputs", self._mask, "Mark missing values with mask=.")
        if not (domain.shared or domain.meshes):
            used = self.observed.any(axis=2, keepdims=True)
            require_finite(np.asarray(self.coords), "coords", used)
        self.sensors = as_sensors(sensors, self.query)
        self.groups = as_labels(groups, len(self), "groups")
        self.clusters = as_labels(clusters, len(self), "clusters")
        self.equal_inputs = as_reading(equal_inputs)
        self._repeats, self._rows = Repeats(self.query, self.clusters), np.arange(len(self))
        self.dealt_together = 0
        """If `split` kept equal inputs together to make this part: how many draws a typical draw
        was dealt out with, itself included. Such a part is no plain sample of ties."""
        self.weights = as_weights(weights, len(self))
        marked = as_flags(trains_only, len(self), TRAINS_ONLY)
        self.trains_only = np.isin(self.draws, self.draws[marked]) if marked.any() else marked
        self.evolution: Evolution | None = None
        """For data from `trajectories`."""
        self.low_fidelity = None if low_fidelity is None else _low_fidelity(low_fidelity, self)

    @property
    def inputs(self) -> Inputs:
        """As they were given. An array from a table or from xarray remembers its labels.

        Fields on meshes that each run has of its own are not among them, but in `coords`.
        """
        if NO_PARAMETERS in self.query.shapes:
            return None
        return self.query.with_text(labelled=True)

    @property
    def outputs(self) -> Any:
        """As they were given. A list comes as one array, with NaN after each run's values."""
        self._outputs = settled(self._outputs)
        return Labelled(self._outputs, self.output_labels).carried()

    @property
    def ids(self) -> Array | None:
        """What each function is called, if the data says."""
        return self.query.ids.values if self.query.ids else None

    @property
    def mask(self) -> Any:
        """True where an output was observed, or None if all were."""
        self._mask = None if self._mask is None else settled(self._mask)
        return self._mask

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the outputs."""
        return self._outputs.shape

    @property
    def on_disk(self) -> bool:
        """Whether any of its arrays is read from a disk as it is needed."""
        return self.query.on_disk or on_disk(self._outputs)

    @property
    def masked(self) -> bool:
        """Whether any value is unobserved."""
        mask = self._mask
        return mask is not None and not all(mask[rows].all() for rows in blocks_of(mask))

    @property
    def coords(self) -> Coords:
        """As they were given."""
        return self.domain.coords

    @property
    def domain(self) -> Domain:
        """The coordinates in one layout."""
        return self.query.domain

    @property
    def channel_axis(self) -> tuple[int, ...]:
        """`(C,)`, or `()` when the outputs have no axis of channels."""
        return self.shape[1 + len(self.domain.shape) :]

    @property
    def channels(self) -> int:
        """`C`, which is 1 for outputs without an axis of channels."""
        return prod(self.channel_axis)

    @property
    def values(self) -> Array:
        """The outputs as float64 `(N, P, C)`, with 0 where nothing was observed. Read only."""
        values = np.asarray(self.outputs).reshape(len(self), self.domain.size, -1)
        if self._mask is not None:
            values = np.where(self.observed, values, 0)
        elif values.dtype == np.float64:
            values.flags.writeable = False  # a view of the user's own array
        return values.astype(np.float64, copy=False)

    @property
    def observed(self) -> Array:
        """The mask as `(N, P, C)`."""
        shape = (len(self), self.domain.size, self.channels)
        if self._mask is None:
            return np.broadcast_to(True, shape)
        return np.asarray(self.mask).reshape(shape)

    @cached_property
    def units(self) -> Array:
        """Which independent unit each function belongs to, numbered from 0.

        A cluster is one unit, and so are functions with equal inputs unless those are ties.
        A part of a data set has the units that its functions had in the whole.
        """
        if self.equal_inputs == TIES:
            return self.draws
        return number_by_appearance(self._repeats.designs[self._rows])

    @property
    def draws(self) -> Array:
        """The units if equal inputs are ties: clusters, or else single functions."""
        if self.clusters is None:
            return np.arange(len(self))
        return number_by_appearance(self.clusters)

    @property
    def has_replicates(self) -> bool:
        """Whether equal inputs join any functions into one unit."""
        return bool(self.units.max() < self.draws.max())

    @property
    def tied(self) -> Array:
        """Whether each function is one of several independent draws of its input."""
        if self.equal_inputs == REPLICATES:
            return np.zeros(len(self), dtype=bool)
        flags = self._repeats.counts > 1 if self.equal_inputs == TIES else self._repeats.common
        return flags[self._rows]

    @property
    def row_fingerprints(self) -> Array:
        """`(2, N)` hashes that tell functions with equal inputs apart: by their rows in the
        whole data set, and by their rows in this part of it."""
        own = Repeats(self.query, None).row_fingerprints
        return np.stack([self._repeats.row_fingerprints[self._rows], own])

    @property
    def repeated(self) -> Array:
        """Whether each function's input occurs more than once in the whole data set."""
        return self._repeats.counts[self._rows] > 1

    @property
    def places(self) -> Array:
        """The row of each function in the whole data set."""
        return self._rows

    def named(self, flags: Array) -> str:
        """Some functions in words: by their ids, or by their rows in the whole data set."""
        ids = self.query.ids
        return named_runs(ids, np.flatnonzero(flags) if ids else np.sort(self._rows[flags]))

    def assuming(self, equal_inputs: str | None) -> "OperatorData":
        """The same functions with this reading of equal inputs, unless they have one already.

        A part that was `dealt_together` stays as it is.
        """
        if self.equal_inputs or not equal_inputs or self.dealt_together:
            return self
        part = copy.copy(self)
        part.__dict__.pop("units", None)
        part.equal_inputs = equal_inputs
        return part

    @property
    def representatives(self) -> Array:
        """The first row of each unit."""
        return np.unique(self.units, return_index=True)[1]

    def sensor_axes(self, name: str) -> tuple[Array, ...] | None:
        """The grid that an input was sampled on: as stated, or the outputs', or a unit grid."""
        given = self.sensors if isinstance(self.sensors, Mapping) else {"inputs": self.sensors}
        shape = self.query.shapes[name]
        if given.get(name) is not None:
            return Domain.of(given[name]).axes
        if self.domain.axes and shape[: len(self.domain.shape)] == self.domain.shape:
            return self.domain.axes
        return Domain.of(None, shape).axes if shape else None

    def inputs_at_sensors_of(self, other: "OperatorData") -> dict[str, Array]:
        """Each input by name, interpolated to where the other's was sampled."""
        return resampled(self.query.named, self, other)

    def require_channels(self, channels: int) -> None:
        """Raises `DataError` unless the outputs have so many channels."""
        if self.channels != channels:
            raise DataError(
                f"The model gives {channels} channels, but the outputs have {self.channels}."
            )

    def __len__(self) -> int:
        return len(self._outputs)

    def __getitem__(self, rows: Rows | int | list[int]) -> "OperatorData":
        """The functions at a slice, at indices or under a boolean mask."""
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        part = self._take(rows)
        if self.low_fidelity is not None:
            # A cheap run of a function that is left out would leak it into training.
            left_out = np.setdiff1d(self.query.fingerprints, self.query.fingerprints[rows])
            kept = ~np.isin(cheap_fingerprints(self, self.low_fidelity), left_out)
            if not kept.all():
                part.low_fidelity = self.low_fidelity[kept] if kept.any() else None
        return part

    def block(self, rows: Rows = slice(None)) -> "OperatorData":
        """Some functions, read into memory, without their low-fidelity runs."""
        part = self._take(rows)
        part.query, part._outputs = part.query.loaded(), np.asarray(part._outputs)
        part._mask, part.low_fidelity = None if self._mask is None else np.asarray(part._mask), None
        return part

    def blocks(self) -> Iterator["OperatorData"]:
        """All functions in order, read into memory a block at a time."""
        return map(self.block, row_blocks(len(self), self.row_size, LARGE))

    @property
    def row_size(self) -> int:
        """How many values one function's outputs take up in memory, with any mesh of its own."""
        return self.domain.size * self.channels + self.domain.mesh_size

    def block_size(self, in_memory: int) -> int:
        """How many values to take at a time: `in_memory`, or what suits reading from a disk."""
        return LARGE if self.on_disk else in_memory

    def with_values(self, values: Array) -> "OperatorData":
        """The same functions in memory, with these `(N, P, C)` values as their outputs."""
        part = self.block()
        part._outputs = values.reshape(self.shape)
        return part

    def observed_only_at(self, points: Array) -> "OperatorData":
        """The same functions in memory, with a mask that hides all but these of the `P` points."""
        part, is_kept = self.block(), np.isin(np.arange(self.domain.size), points)
        part._mask = (part.observed & is_kept[:, None]).reshape(self.shape)
        return part

    def aligned_to(self, schema: Schema | None) -> "OperatorData":
        """The same functions as a model with this schema takes and gives them.

        Raises `DataError` for a name, a category or a unit that cannot be matched.
        """
        if schema is None:
            return self
        schema = schema.at_horizon_of(self)
        schema.require_same_units(self.names)
        moves = OutputAlignment.of(Labelled(self._outputs, self.output_labels), self.domain, schema)
        if (domain := schema.domain_for(moves.domain)) is not moves.domain:
            moves = replace(moves, domain=domain)
        part, query = copy.copy(self), schema.aligned_query(self.query, self.output_labels)
        if self.names.coords:
            schema.require_inputs_in_order(moves.domain)
        if query is not self.query:  # fingerprints follow the order of the columns
            whole = self._repeats
            part._repeats = Repeats(schema.aligned_query(whole.query), whole.clusters)
        part.query = query if moves.domain is self.domain else query.at(moves.domain)
        part._outputs, part.output_labels = moves.values(self._outputs), moves.labels
        part._mask = None if self._mask is None else moves.values(self._mask)
        part.names = schema.names_for(self, moves)
        if self.low_fidelity is not None:
            part.low_fidelity = _low_fidelity(self.low_fidelity, part)
        return part

    def _take(self, rows: Rows) -> "OperatorData":
        part = copy.copy(self)
        part.__dict__.pop("units", None)
        part._rows = self._rows[rows]
        part.query, part._outputs = self.query.take(rows), view(self._outputs, rows)
        part._mask = None if self._mask is None else view(self._mask, rows)
        for name in ("groups", "clusters", "weights", "trains_only"):
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[rows])
        if not len(part):
            raise DataError("The selection holds no function.")
        return part

    def split(
        self, *sizes: float, seed: int = 0, shuffle: bool = True
    ) -> tuple["OperatorData", ...]:
        """Disjoint parts of whole functions, given as fractions or counts.

        Clusters and replicates stay whole, which makes counts approximate. Ties are dealt out
        singly, and by default so are the functions of an input that is far more common than the
        others, since a part without it would not be like new draws. `shuffle=False` cuts in the
        order of the rows. Nothing is copied, and data on disk keeps its order. Windows of one
        record always stay in order, and one is left out between two parts. Functions that are
        marked `trains_only` join the first part, and the sizes count the others.
        """
        if self.evolution and self.evolution.window:
            return tuple(self[rows] for rows in split_in_time(self._rows, sizes))
        units = self.units
        if self.equal_inputs is None:
            units = number_by_appearance(self._repeats.designs_but_common[self._rows])
        by_input = bool(units.max() < self.draws.max())
        try:
            found = split_rows_but(self.trains_only, units, sizes, seed, shuffle)
        except SettingsError as error:
            raise SettingsError(f"{error} {IF_TIES}") if by_input else error from None
        parts = tuple(self[np.sort(rows) if self.on_disk else rows] for rows in found)
        if by_input:
            together = int(typical_size(units[one_of_each(self.draws)]))
            for part in parts:
                part.dealt_together = max(together, self.dealt_together)
        return parts

    def scatter(self, points: int, rng: np.random.Generator) -> "OperatorData":
        """Each function at its own random choice of `points` of its points."""
        n, size = len(self), self.domain.size
        if self.domain.meshes:
            raise DataError("Runs with their own meshes need all their points.")
        if points > size:
            raise DataError(f"Asked for {points} points of each function, but it has {size}.")
        rows = np.arange(n)[:, None]
        chosen = np.sort([rng.choice(size, points, replace=False) for _ in range(n)])
        coords = np.broadcast_to(self.domain.points, (n, size, self.domain.dimension))
        shape = (n, points, *self.channel_axis)
        part = self[:]
        part.query = self.query.at(Domain.of(coords[rows, chosen]))
        part.output_labels, part.evolution = Labels(), None
        part._outputs = np.asarray(self.outputs).reshape(n, size, -1)[rows, chosen].reshape(shape)
        part._mask = None if self._mask is None else self.observed[rows, chosen].reshape(shape)
        if self.low_fidelity is not None:
            part.low_fidelity = self.low_fidelity.scatter(points, rng)
        return part

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name} {shape}" for name, shape in self.query.shapes.items())
        where = "a shared grid" if self.domain.shared else "their own points"
        if self.domain.first_mesh:
            where = "a shared mesh" if self.domain.shared else "their own meshes"
        return (
            f"OperatorData({len(self)} functions: {inputs} -> outputs {self.shape[1:]} on {where})"
        )


def require_data(data: Any, name: str) -> None:
    if not isinstance(data, OperatorData):
        raise DataError(f"{name} must be an OperatorData; got {type(data).__name__}.")


def _name_of(array: Any) -> str | None:
    """That of an `xarray.DataArray`."""
    name = getattr(array, "name", None) if is_xarray(array) else None
    return str(name) if name else None


def _low_fidelity(low: OperatorData, high: OperatorData) -> OperatorData:
    """With its columns and axes in the order of the accurate runs'. Its sensors may be others."""
    require_data(low, "low_fidelity")
    if high.query.labels or high.output_labels:
        low = low.aligned_to(Schema.of(high).at_sensors_of(low.query))
    found, expected = (
        (list(data.query.shapes), data.domain.dimension, data.channels) for data in (low, high)
    )
    if found != expected:
        raise DataError(
            f"low_fidelity has (inputs, dimensions, channels) {found}, but the data has {expected}."
        )
    return low
