"""What a model takes and gives. It is made from the training data, and stored with the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from cdeeponet.data.alignment import Alignment
from cdeeponet.data.checks import as_mask
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import DRIVING, Evolution
from cdeeponet.data.intake import as_frame, is_frame, labelled_from
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.labels import TRAINS_ONLY
from cdeeponet.data.matching import Finder, same_units, series_among
from cdeeponet.data.meshes.layout import MeshLayout, on_mesh_of
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.names import Names
from cdeeponet.data.offer import Offer
from cdeeponet.data.output_alignment import OutputAlignment, in_order_of
from cdeeponet.data.query import SINGLE, Query, Shapes
from cdeeponet.data.rearrangement import Rearrangement, places_of_points
from cdeeponet.data.stored import Values, as_values
from cdeeponet.errors import DataError, FileError

if TYPE_CHECKING:
    from cdeeponet.data.dataset import OperatorData
    from cdeeponet.data.tables.runs import Runs

_MOST_POINTS = 2**28


@dataclass(frozen=True, eq=False)
class Schema:
    """Every later input and output is aligned to it here, whichever door it came through."""

    shapes: Shapes
    inputs: dict[str, Labels]
    """For each input that has any."""
    outputs: Labels
    grid: Domain | None
    """None where each function had its own points."""
    channel_axis: tuple[int, ...]
    names: Names
    points: int
    masked: bool
    equal_inputs: str | None
    precise: bool
    """As in `Query`."""
    meshes: MeshLayout | None = None
    """Where each function had its own mesh."""
    evolution: Evolution | None = None

    @classmethod
    def of(cls, data: "OperatorData") -> "Schema":
        return cls(
            data.query.shapes,
            data.query.labels,
            data.output_labels,
            data.domain if data.domain.shared else None,
            data.channel_axis,
            data.names,
            data.domain.size,
            data.masked,
            data.equal_inputs,
            data.query.precise,
            MeshLayout.of(data.domain),
            data.evolution,
        )

    @classmethod
    def of_inputs(cls, query: Query) -> "Schema":
        """For a model of which only the training inputs are known."""
        return cls(
            query.shapes, query.labels, Labels(), None, (), Names(), 0, False, None, query.precise
        )

    @property
    def channels(self) -> int:
        return prod(self.channel_axis)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*(self.grid.shape if self.grid else (self.points,)), *self.channel_axis)

    @property
    def mesh_kind(self) -> dict[str, Any] | None:
        """The `Mesh.kind` of the functions' meshes, if they are on any."""
        if self.meshes:
            return self.meshes.kind
        return self.grid.mesh.kind if self.grid and self.grid.mesh else None

    def at_horizon_of(self, data: "OperatorData") -> "Schema":
        """For later trajectories, whose driving signal is as long as they are."""
        if self.evolution is None:
            return self
        self.evolution.require_like(data.evolution)
        ours, theirs = self.shapes.get(DRIVING), data.query.shapes.get(DRIVING)
        if not (ours and theirs):
            return self
        return replace(self, shapes=self.shapes | {DRIVING: (theirs[0], *ours[1:])})

    def domain_for(self, domain: Domain) -> Domain:
        """That of later data. Raises `DataError` for meshes that the model cannot take."""
        if self.meshes:
            self.meshes.require_fitting(domain)
        elif self.grid and self.grid.mesh and domain is not self.grid:
            found = on_mesh_of(self.grid, domain)
            if domain.first_mesh and found.shape != domain.shape:
                raise DataError(
                    f"These outputs have the shape {domain.shape} on their mesh, but the model's "
                    f"have {found.shape}."
                )
            return found if found.shape == domain.shape else domain
        return domain

    @cached_property
    def grid_axes(self) -> set[str]:
        """The names of all axes that do not count runs."""
        return {axis.name for own in (*self.inputs.values(), self.outputs) for axis in own.axes}

    @cached_property
    def input_names(self) -> list[str]:
        """Of its inputs, and of their columns."""
        columns = (name for own in self.inputs.values() for name in own.columns)
        return [*(key for key in self.shapes if key != SINGLE), *columns]

    @cached_property
    def input_finder(self) -> Finder:
        return Finder(self.input_names)

    def query(self, inputs: Any, coords: Any) -> Query:
        """Later inputs in the model's own order. Coordinates default to its grid."""
        if self.meshes:
            inputs, coords = self.meshes.taken_from(inputs, coords)
        elif coords is not None and self.grid and self.grid.mesh:
            coords = on_mesh_of(self.grid, Domain.of(coords))
        if self.input_names:
            inputs = as_frame(inputs)
        if is_frame(inputs):
            inputs = Offer.of_runs(self._runs_in_frame(inputs))
        if coords is None and isinstance(inputs, Offer):
            coords = inputs.coords
        domain = self.grid if coords is None else Domain.of(coords)
        if domain is None:
            raise DataError(
                "Each calibration function had its own points, so there is no default grid: "
                "pass coords."
            )
        found, grid_moved = self.aligned_inputs(inputs)
        if grid_moved and self.grid and self.grid.axes and not self.grid.same_grid(domain):
            raise DataError(
                "The axes of these inputs have another order or direction than the model's, so "
                "coords could be read in either. Leave it out for a band on the model's grid."
            )
        return Query.of(found, domain, self.precise)

    def aligned_inputs(self, inputs: Any) -> tuple[Labelled | dict[str, Labelled], bool]:
        """Also whether the axes of any had to move."""
        single = list(self.shapes) == [SINGLE]
        is_plain = type(inputs) is np.ndarray and inputs.dtype.kind == "f"
        if single and is_plain and inputs.shape[1:] == self.shapes[SINGLE]:  # much quicker
            return Labelled(inputs, self.inputs.get(SINGLE, Labels())), False
        offer = Offer.of(inputs, self.grid_axes, self._runs_in_frame)
        alignment = Alignment(offer, only_input=len(self.shapes) == 1)
        found = {}
        for key, shape in self.shapes.items():
            keys = (*self.names.inputs[:1], key) if single else (key,)
            labels = self.inputs.get(key, Labels())
            found[key] = Labelled(alignment.take(keys, shape, labels), labels)
        alignment.require_all_taken(self._other_names, self.names.unused, self._takes_whole_tables)
        found = {key: offer.with_ids(own) for key, own in found.items()}
        return found[SINGLE] if single else found, alignment.grid_moved

    def aligned_query(self, query: Query, outputs: Labels | None = None) -> Query:
        """The very same query if it needs no change. `outputs` are the labels that go with it."""
        same_shapes = query.shapes == self.shapes
        labelled_alike = query.labels is self.inputs or not (query.labels and self.inputs)
        if same_shapes and labelled_alike and query.precise == self.precise:
            return query if query.labels or not self.inputs else query.with_labels(self.inputs)
        inputs, grid_moved = self.aligned_inputs(query.labelled)
        along = outputs and {axis.name for axis in outputs.axes if axis.name} & self.grid_axes
        if grid_moved and along and not self.outputs.axes:
            raise DataError(
                "The axes of these inputs have another order or direction than the model's, and "
                "nothing says which its outputs have. Put both in the order of its training data."
            )
        found = Query.of(inputs, query.domain, self.precise)
        return found.with_labels(self.inputs or (query.labels if same_shapes else {}))

    def require_inputs_in_order(self, domain: Domain) -> None:
        """For the coordinates in a file. If they are the model's in another order, an input that
        has their shape may or may not follow them, and without labels nothing tells."""
        grid = self.grid
        if not (grid and domain.shared) or grid.same_grid(domain):
            return
        for key, shape in self.shapes.items():
            labels = self.inputs.get(key, Labels())
            placed = labels.columns or any(axis.is_located for axis in labels.axes)
            on_grid = not placed and any(size > 1 and size in shape for size in grid.shape)
            if on_grid and len(places_of_points(domain.points[0], grid.points[0])):
                raise DataError(
                    f"The coordinates are the model's in another order, and the input of shape "
                    f"{shape} may follow either. Save the file in the order of the training file."
                )

    def require_same_units(self, names: Names) -> None:
        """Of the coordinates of later data."""
        for axis in set(names.coords) & set(self.names.coords):
            ours, theirs = self.names.units.get(axis), names.units.get(axis)
            if not same_units(ours, theirs):
                hint = " Read the file with like=model." if " since " in str(ours) else ""
                raise DataError(f"{axis} is in {theirs}, but the model has it in {ours}.{hint}")

    def names_for(self, data: "OperatorData", outputs: OutputAlignment) -> Names:
        """Those of later data, once it is aligned."""
        ours, theirs = self.names, data.names
        if theirs == Names() and outputs.labels is self.outputs:
            return replace(ours, finished_only=False)
        if data.query.shapes != self.shapes:
            theirs = replace(theirs, inputs=ours.inputs)
        if not outputs.as_in_schema:
            return theirs
        units, unused = theirs.units | ours.units, (*ours.unused, *theirs.unused)
        theirs = replace(theirs, units=units, unused=tuple(dict.fromkeys(unused)))
        return replace(theirs, channels=ours.channels, coords=ours.coords)

    def at_sensors_of(self, query: Query) -> "Schema":
        """For cheap runs: their parameters must match, but they may sample functions elsewhere."""
        if query.shapes.keys() != self.shapes.keys():
            return self
        shapes, inputs = dict(self.shapes), dict(self.inputs)
        for key, shape in query.shapes.items():
            ours, theirs = self.inputs.get(key, Labels()), query.labels.get(key, Labels())
            if not ours.separate and not Rearrangement.is_possible(theirs, ours):
                shapes[key], inputs[key] = shape, theirs
        return replace(self, shapes=shapes, inputs=inputs)

    def outputs_at(self, domain: Domain) -> Labels:
        """The labels of outputs at these points: the schema's own on its grid, and else none."""
        on_grid = self.outputs and self.grid and self.grid.same_grid(domain)
        return self.outputs if on_grid else Labels()

    def label_in(self, inputs: Any, role: str, given: Any) -> Any:
        """Groups, clusters or weights as given; or from the column of a data frame that they name,
        or that held them in the model's own table."""
        key = getattr(self.names, role) if given is None else given
        if not (isinstance(key, str) and is_frame(inputs)):
            return given
        columns = {str(name): name for name in inputs.columns}
        found = Finder(columns).get(key)
        return given if found is None else np.array(list(inputs[columns[found]]))

    def mask(self, values: Any, query: Query) -> Values:
        """Shaped like the outputs for `query`, from a mask for each function or one for all."""
        given = labelled_from(values, "mask", self.grid_axes)
        values = as_values(in_order_of(given, self.outputs_at(query.domain)), "mask")
        one = (*query.domain.shape, *self.channel_axis)
        shape = (len(query), *one)
        for_each = values.shape in (shape, (len(query), *query.domain.shape))
        if not for_each and given.labels.axes and len(values) == 1:  # from xarray
            values = values[0]
        if not for_each and values.shape in (one, query.domain.shape):
            values = np.broadcast_to(values, (len(query), *values.shape))
        return as_mask(values, shape, query.domain)

    def _runs_in_frame(self, frame: Any) -> "Runs":
        from cdeeponet.data.tables.later import runs_like
        from cdeeponet.data.tables.table import Table

        return runs_like(self, Table.of_frame(frame).with_empty_rows())

    @property
    def _takes_whole_tables(self) -> bool:
        """Whether a further column is a mistake. Headers that do not bind say nothing of the
        others in their table, unless they can only have been all of it."""
        if all(own.binding for own in self.inputs.values()):
            return True
        columns = self.inputs.get(SINGLE, Labels()).columns
        return len(columns) > 1 and list(series_among(columns).values()) != [list(columns)]

    @property
    def _other_names(self) -> list[str]:
        names = self.names
        roles = (names.outputs, names.groups, names.clusters, names.weights, names.mask, names.ids)
        return [
            *self.outputs.columns,
            *names.channels,
            *names.coords,
            *filter(None, roles),
            TRAINS_ONLY,
        ]

    def state(self) -> dict[str, Any]:
        return {
            "shapes": list(self.shapes.items()),
            "inputs": [(key, labels.state()) for key, labels in self.inputs.items()],
            "outputs": self.outputs.state(),
            "grid": self.grid and _grid_state(self.grid),
            "meshes": self.meshes and self.meshes.state(),
            "evolution": self.evolution and self.evolution.state(),
            "channel_axis": self.channel_axis,
            "names": self.names.state(),
            "points": self.points,
            "masked": self.masked,
            "equal_inputs": self.equal_inputs,
            "precise": self.precise,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Schema":
        return cls(
            dict(state["shapes"]),
            {key: Labels.restore(labels) for key, labels in state["inputs"]},
            Labels.restore(state["outputs"]),
            state["grid"] and _restore_grid(state["grid"]),
            state["channel_axis"],
            Names.restore(state["names"]),
            state["points"],
            state["masked"],
            state["equal_inputs"],
            state["precise"],
            state["meshes"] and MeshLayout.restore(state["meshes"]),
            state["evolution"] and Evolution.restore(state["evolution"]),
        )


def _grid_state(grid: Domain) -> dict[str, Any]:
    if grid.mesh:
        return {"coords": grid.times, "shape": grid.shape, "mesh": grid.mesh.state()}
    return {"coords": grid.coords, "shape": grid.shape, "mesh": None}


def _restore_grid(state: dict[str, Any]) -> Domain:
    coords = state["coords"]
    if state["mesh"]:
        mesh = Mesh.restore(state["mesh"])
        coords = mesh if coords is None else (coords, mesh)
    _require_few_points(coords, state["shape"])
    return Domain.of(coords, state["shape"])


def _require_few_points(coords: Any, shape: tuple[int, ...]) -> None:
    """A few numbers in a file can describe a tensor grid of any size."""
    points = prod(map(len, coords)) if isinstance(coords, tuple) else prod(shape)
    if points > _MOST_POINTS:
        raise FileError(
            f"This model file has {points:,} points, but the limit is {_MOST_POINTS:,}."
        )
