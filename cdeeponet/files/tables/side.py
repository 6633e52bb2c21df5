"""A table in the role of the inputs, of the outputs, or of both."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.ids import Ids
from cdeeponet.data.intake import LabelledInputs
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.matching import numbered
from cdeeponet.data.offer import Offer
from cdeeponet.data.tables import selection
from cdeeponet.data.tables.functions import series_of
from cdeeponet.data.tables.later import runs_like
from cdeeponet.data.tables.runs import Runs
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import DataError
from cdeeponet.files.options import Options
from cdeeponet.files.side import Outputs, Side
from cdeeponet.files.tables import turning
from cdeeponet.files.tables.column_roles import ColumnRoles
from cdeeponet.files.tables.keys import NamedColumns, flat


class TableSide(Side):
    def __init__(self, table: Table, options: Options, plays: tuple[str, ...]) -> None:
        super().__init__(table.source, options, plays)
        self.table = table
        self.shared_id: str | None = None
        """A column that the other table has too, and that labels the runs."""

    @cached_property
    def named(self) -> NamedColumns:
        """Not to be used before the table is turned and the options are complete."""
        return NamedColumns(self.table, self.options, self.plays)

    @cached_property
    def runs(self) -> Runs:
        options, named = self.options, self.named
        ids = next(iter(named.present(options.ids)), self.shared_id)
        coords, outputs = named.present(options.coords), flat(named.outputs)
        taken = [name for name in (*named.labels, *named.data, *named.mask) if name != ids]
        if options.schema and not coords:
            return runs_like(options.schema, self.table, ids, taken)
        if coords and named.inputs and not outputs:
            outputs = [name for name in self.table.columns if name not in (*taken, *coords)]
        return Runs.of(self.table, ids, coords, taken, outputs)

    @cached_property
    def roles(self) -> ColumnRoles:
        return ColumnRoles(self.runs, self.named)

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def ids(self) -> Ids | None:
        return self.runs.ids

    @property
    def places(self) -> tuple[Array, int]:
        return super().places if self.is_long else (self.table.rows, self.table.length)

    @property
    def is_long(self) -> bool:
        return self.runs.pivot is not None

    def ends(self, role: str) -> tuple[int, int]:
        return len(self.table), len(self.table.columns) - turning.has_side_heading(self.table)

    def turn(self, count: int | None) -> None:
        role = self.plays[-1]
        if self.stays(role, self.ends(role), count if len(self.plays) == 1 else None):
            self.runs_first.append(role)
        else:
            self.table = turning.turned(self.table)

    def may_have_runs_last(self, other: Side) -> bool:
        chosen = self.options.outputs or self.options.coords
        if self.plays != ("outputs",) or chosen or self.ids or self.is_long:
            return False
        ours, theirs = self.ends("outputs"), other.ends("inputs")
        counts_differ = not ours[0] <= theirs[0] <= self.table.length
        return turning.first_column_is_axis(self.table) or (counts_differ and ours[1] == theirs[1])

    def has(self, key: str) -> bool:
        return NamedColumns(self.table, self.options, self.plays).has(key)

    def label(self, key: str) -> Array:
        name = self.named.column(key)
        if name in self.runs.varying:
            raise DataError(f"{name} changes within a run in {self.name}.")
        return np.array(self.runs.one_row_each.labels(name).tolist())

    def marked_as_failed(self) -> Array:
        return self._runs_with([status.failed for status in self.roles.status.values()])

    def lacks_failed_runs(self) -> bool:
        return any(status.finished_only for status in self.roles.status.values())

    def marked_to_train(self) -> Array:
        marks = (status.trains_only for status in self.roles.status.values())
        return self._runs_with([flags for flags in marks if flags is not None])

    def _runs_with(self, marks: list[Array]) -> Array:
        """Whether any of these flags holds for each run; in a long table, for any of its rows."""
        found, pivot = np.zeros(len(self), dtype=bool), self.runs.pivot
        for flags in marks:
            found |= (
                flags if pivot is None else (pivot(flags) == 1).reshape(len(self), -1).any(axis=1)
            )
        return found

    @property
    def input_keys(self) -> tuple[str, ...]:
        return tuple(self.roles.inputs)

    def inputs(self, rows: Rows) -> LabelledInputs:
        runs = self.runs.take(rows)
        found = {key: selection.as_input(runs, own) for key, own in self.roles.inputs.items()}
        return found if len(found) > 1 else next(iter(found.values()))

    def offer(self, rows: Rows) -> Offer:
        roles = self.roles
        others = {*self.named.labels, *self.named.mask, *roles.status}
        others.update(roles.outputs if "outputs" in self.plays else ())
        free = [
            name
            for name in self.runs.names
            if name not in others or roles.is_input_of_the_model(name)
        ]
        self.used.update(self.table.columns)  # the model itself says which of them it leaves
        return Offer.of_runs(self.runs.take(rows), flat(self.named.inputs) or free)

    def outputs(self) -> Outputs:
        axis, names = self.options.channel_axis, self.roles.outputs
        if axis not in (None, 0, 1, -1):
            raise DataError(f"channel_axis is {axis}, but a table has only axis 1.")
        as_function = None if axis is None else axis == 0
        apart = None if self.is_long else self.coords_from_file((len(names),))
        labelled, coords = selection.as_outputs(
            self.runs, names, as_function if apart is None else True
        )
        axes = labelled.labels.axes
        has_ticks = bool(axes) and axes[0].ticks is not None
        located = apart is not None or self.is_long or has_ticks or labelled.labels.separate
        coords = coords if apart is None else apart
        return Outputs(labelled, coords, self.mask(), self._title, self.runs.coords, located)

    def mask(self) -> Labelled | None:
        """Its numbered columns go with the outputs of the same numbers."""
        if not (names := self.named.mask):
            return None
        outputs = self.roles.outputs if "outputs" in self.plays else []
        if not outputs and self.options.schema:
            outputs = list(self.options.schema.outputs.columns)
        if len(names) == 1 and len(outputs) > 1:  # one flag for all that a row holds
            names = names * len(outputs)
        by_number = {part.number: name for name in names if (part := numbered(name))}
        numbers = [part.number for name in outputs if (part := numbered(name))]
        if sorted(numbers) == sorted(by_number) and len(numbers) == len(names):
            names = [by_number[number] for number in numbers]
        flags = selection.as_outputs(self.runs, names, True)[0]
        return replace(flags, values=np.nan_to_num(flags.values), labels=Labels())

    def coords_for_bands(self) -> Any:
        schema = self.options.schema
        return self.coords_from_file(schema.grid.shape if schema and schema.grid else ())

    def unused(self) -> dict[str, str]:
        runs, roles = self.runs, self.roles
        used = {
            *self.used,
            *runs.id_columns[:1],
            *runs.coords,
            *self.named.labels,
            *self.named.mask,
        }
        if "outputs" in self.plays:
            used.update(roles.outputs)
        if "inputs" in self.plays and not self.options.schema:
            used.update(flat(roles.inputs))
        return {name: roles.why_unused(name) for name in self.table.columns if name not in used}

    def listing(self) -> dict[str, str]:
        table, found = self.table, {}
        if not table.headed:
            return {"no header": f"{len(table)} rows of {len(table.columns)} columns"}
        series = {own[0]: own for own in series_of(list(table.columns)).values()}
        within = {name for own in series.values() for name in own[1:]}
        for name in (name for name in table.columns if name not in within):
            units = f", in {table.units[name]}" if name in table.units else ""
            title = f"{name} to {series[name][-1]}" if name in series else name
            count = f"{len(series[name])} columns of " if name in series else ""
            found[title] = f"{count}{table.kinds[name].name.lower()}{units}"
        return found

    @property
    def _title(self) -> str | None:
        """What the outputs are called together, if they have one name."""
        keys = list(self.named.outputs) or (self.roles.outputs if self.is_long else [])
        if len(keys) == 1:
            return keys[0]
        return None if self.table.headed else self.named.whole
