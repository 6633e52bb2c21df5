"""Later inputs as things with names, from which a model takes what it needs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cdeeponet.data.categories import Column, Text, decoded
from cdeeponet.data.ids import Ids, require_same_runs
from cdeeponet.data.intake import is_frame, labelled_from
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.xarrays import is_xarray
from cdeeponet.errors import DataError

if TYPE_CHECKING:
    from cdeeponet.data.tables.runs import Runs

SOLE = ""
"""The name of an array that was passed alone."""


@dataclass
class Offer:
    """Each is fetched only when it is taken, so that what is not asked for does no harm."""

    source: str = "the inputs"
    arrays: dict[str, Callable[[], Labelled]] = field(default_factory=dict)
    columns: dict[str, Callable[[bool], Column]] = field(default_factory=dict)
    """One value for each run. The argument says whether text is expected."""
    units: dict[str, str] = field(default_factory=dict)
    ids: Ids | None = None
    headed: bool = True
    """Whether the columns have names of their own."""
    spare: set[str] = field(default_factory=set)
    """Names that may well have another use than as an input, such as a column of remarks."""
    coords: Any = None
    """The points of a long table."""

    @classmethod
    def of(
        cls, inputs: Any, grid_axes: Collection[str], runs_of: Callable[[Any], "Runs"]
    ) -> "Offer":
        """From an array, a data frame, a dict or an `xarray.Dataset`."""
        if isinstance(inputs, Offer):
            return inputs
        if is_frame(inputs):
            return cls.of_runs(runs_of(inputs))
        offer = cls()
        if is_xarray(inputs) and isinstance(inputs, Mapping):
            for name, array in inputs.items():
                offer.add_lazily(
                    str(name), partial(labelled_from, array, name, grid_axes), array.ndim
                )
            offer.spare = set(offer.arrays)
        elif isinstance(inputs, Mapping):
            for name, values in inputs.items():
                if is_frame(values):
                    offer.columns |= cls.of_runs(runs_of(values)).columns
                else:
                    offer.add(str(name), labelled_from(values, f"inputs[{name!r}]", grid_axes))
        else:
            offer.add(SOLE, labelled_from(inputs, "inputs", grid_axes))
        return offer

    @classmethod
    def of_runs(cls, runs: "Runs", names: Collection[str] | None = None) -> "Offer":
        """All columns of a table but its ids and coordinates, or just these."""
        from cdeeponet.data.tables.cells import Kind
        from cdeeponet.data.tables.id_column import is_named_like_id
        from cdeeponet.data.tables.selection import whole_function

        table, names = runs.table, runs.names if names is None else names

        def is_spare(name: str) -> bool:
            is_quantity = (
                table.kinds[name] is Kind.NUMBERS and table.columns[name].dtype.kind != "b"
            )
            return not is_quantity or is_named_like_id(name)

        functions = [name for name in names if name in runs.varying]
        return cls(
            source=table.source,
            arrays={name: partial(whole_function, runs, name) for name in functions},
            columns={
                name: partial(runs.parameter, name) for name in names if name not in functions
            },
            units=table.units,
            ids=runs.ids,
            headed=table.headed,
            spare=set(filter(is_spare, names)),
            coords=runs.pivot and runs.pivot.coords,
        )

    def add(self, name: str, labelled: Labelled) -> None:
        """An array with named columns offers those, and any other offers itself."""
        self._meet(labelled.ids, name)
        if not labelled.values.ndim:
            raise DataError(
                f"{name or 'inputs'} is a single number, but needs a row for each function."
            )
        if not labelled.labels.columns:
            self.add_lazily(
                name, lambda: labelled, 1 + (labelled.values.size > len(labelled.values))
            )
            return
        self.units = self.units | labelled.labels.units
        self.headed &= labelled.labels.binding
        for own, column in decoded(labelled).items():
            self.columns[own] = partial(_as_it_is, column)

    def add_lazily(self, name: str, fetch: Callable[[], Labelled], axes: int) -> None:
        def array() -> Labelled:
            found = fetch()
            self._meet(found.ids, name)
            return found

        def column(_: bool) -> Column:
            found = array()
            if unit := found.labels.units.get(""):
                self.units = self.units | {name: unit}
            return column_from(np.asarray(found.values).ravel())

        self.arrays[name] = array
        if axes == 1 and name != SOLE:
            self.columns[name] = column

    def _meet(self, ids: Ids | None, name: str) -> None:
        require_same_runs(self.ids, ids, name)
        self.ids = self.ids or ids

    def with_ids(self, labelled: Labelled) -> Labelled:
        return replace(labelled, ids=self.ids)


def column_from(values: Any) -> Column:
    """A vector of any type: numbers if it holds only those, and otherwise text."""
    if values.dtype.kind == "O" and not any(isinstance(own, str) for own in values):
        return values.astype(np.float64)
    return Text.of(values) if values.dtype.kind in "OSUT" else values


def _as_it_is(column: Column, _: bool) -> Column:
    return column
