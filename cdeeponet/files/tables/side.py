"""What each column of a table is used for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.ids import Ids
from cdeeponet.data.intake import LabelledInputs
from cdeeponet.data.labelled import Labels
from cdeeponet.data.matching import Finder, folded, listed, series_among
from cdeeponet.data.offer import Offer
from cdeeponet.data.tables import selection
from cdeeponet.data.tables.cells import Kind
from cdeeponet.data.tables.functions import series_of
from cdeeponet.data.tables.runs import Runs
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import DataError, unknown
from cdeeponet.files import roles
from cdeeponet.files.options import Keys, Options, joined_keys
from cdeeponet.files.side import Outputs, Side
from cdeeponet.files.tables import turning

_FAILURES = re.compile(
    r"fail\w*|error|crash\w*|abort\w*|diverged|time ?out|timed out|killed|not converged"
)
_LONGEST_LIST_OF_PARAMETERS = 8
Groups = dict[str, list[str]]
"""Columns by the key that names them."""


class TableSide(Side):
    def __init__(self, table: Table, options: Options, plays: tuple[str, ...]) -> None:
        super().__init__(table.source, options, plays)
        self.table = table
        self.shared_id: str | None = None
        """A column that the other table has too, and that labels the runs."""
        self.passed_over: dict[str, str] = {}
        """Why some columns are not to be used."""

    def ends(self, role: str) -> tuple[int, int]:
        return len(self.table), len(self.table.columns) - turning.has_side_heading(self.table)

    def turn(self, count: int | None) -> None:
        role = self.plays[-1]
        if self.stays(role, self.ends(role), count if len(self.plays) == 1 else None):
            self.runs_first.append(role)
        else:
            self.table = turning.turned(self.table)

    def may_have_runs_last(self, other: Side) -> bool:
        if self.plays != ("outputs",) or self.options.outputs or self.options.coords:
            return False
        if turning.first_column_is_axis(self.table) and self.runs.ids is None:
            return self.runs.pivot is None
        ours, theirs = self.ends("outputs"), other.ends("inputs")
        counts_differ = not ours[0] <= theirs[0] <= self.table.length
        return self.runs.ids is None and counts_differ and ours[1] == theirs[1]

    @cached_property
    def runs(self) -> Runs:
        options, table = self.options, self.table
        ids = self._column(options.ids) if options.ids and self.has(options.ids) else self.shared_id
        labels = [self._column(key) for key in options.labels.values() if key and self.has(key)]
        coords = [name for own in self._groups(options.coords, "coords").values() for name in own]
        if options.schema and not coords:
            return options.schema.runs_in(table, ids, (*labels, *_flat(self._named_inputs)))
        outputs = _flat(self._named_outputs)
        taken = [*labels, *_flat(self._named_inputs), *outputs, *self._mask_columns]
        if coords and not outputs and self._named_inputs:
            outputs = [name for name in table.columns if name not in (*taken, *coords)]
        return Runs.of(table, ids, coords, [name for name in taken if name != ids], outputs)

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def ids(self) -> Ids | None:
        return self.runs.ids

    @property
    def places(self) -> tuple[Array, int]:
        return super().places if self.runs.pivot else (self.table.rows, self.table.length)

    @property
    def is_long(self) -> bool:
        return self.runs.pivot is not None

    def has(self, key: str) -> bool:
        return self.table.finder.get(key) is not None or self._series.get(key) is not None

    def label(self, key: str) -> Array:
        name = self._column(key)
        if name in self.runs.varying:
            raise DataError(f"{name} changes within a run in {self.name}.")
        return np.array(self.runs.one_row_each.labels(name).tolist())

    def marked_as_failed(self) -> Array:
        """By a column such as `status`, or a false one such as `converged`."""
        failed = np.zeros(len(self), dtype=bool)
        for name in self._status_columns:
            column = self.runs.one_row_each.columns[name]
            if column.dtype.kind in "biuf":
                failed |= (column == 0).to_numpy()
            else:
                words = [
                    own for own in column.dropna().unique() if _FAILURES.fullmatch(folded(own))
                ]
                failed |= column.isin(words).to_numpy()
        return failed

    def inputs(self, rows: Rows) -> LabelledInputs:
        runs = self.runs.take(rows)
        found = {key: selection.as_input(runs, own) for key, own in self._inputs.items()}
        return found if len(found) > 1 else next(iter(found.values()))

    @property
    def input_keys(self) -> tuple[str, ...]:
        return tuple(self._inputs)

    def offer(self, rows: Rows) -> Offer:
        others = {*self._labels, *self._status_columns, *self._mask_columns}
        if "outputs" in self.plays:
            others.update(self._outputs)
        names = _flat(self._named_inputs) or [
            n for n in self.runs.names if n not in others or self._is_models(n)
        ]
        self.used.update(self.table.columns)  # the model says which of them it leaves
        return Offer.of_runs(self.runs.take(rows), names)

    def outputs(self) -> Outputs:
        options, runs, names = self.options, self.runs, self._outputs
        if options.channel_axis not in (None, 0, 1, -1):
            raise DataError(f"channel_axis is {options.channel_axis}, but a table has only axis 1.")
        as_function = None if options.channel_axis is None else not options.channel_axis
        apart = self.coords_from_file((len(names),)) if runs.pivot is None else None
        labelled, coords = selection.as_outputs(
            runs, names, as_function or apart is not None or as_function
        )
        keys = list(self._named_outputs) or (names if runs.pivot else [])
        located = apart is not None or bool(
            runs.pivot or (labelled.labels.axes and labelled.labels.axes[0].ticks is not None)
        )
        return Outputs(
            labelled,
            coords if apart is None else apart,
            self.mask(),
            keys[0] if len(keys) == 1 else None if self.table.headed else self._stem,
            runs.coords,
            located or labelled.labels.separate,
        )

    def mask(self) -> Any:
        if not (names := self._mask_columns):
            return None
        flags = selection.as_outputs(self.runs, names, True)[0]
        return replace(flags, values=np.nan_to_num(flags.values), labels=Labels())

    def coords_for_bands(self) -> Any:
        schema = self.options.schema
        return self.coords_from_file(schema.grid.shape if schema and schema.grid else ())

    def unused(self) -> dict[str, str]:
        used = {
            *self.used,
            *self.runs.id_columns,
            *self.runs.coords,
            *self._labels,
            *self._mask_columns,
        }
        used.update(self._outputs if "outputs" in self.plays else ())
        used.update(
            _flat(self._inputs) if "inputs" in self.plays and not self.options.schema else ()
        )
        why = selection.why_no_input if "inputs" in self.plays else selection.why_no_output
        chosen = all(getattr(self.options, role) or self.options.schema for role in self.plays)
        reasons = dict.fromkeys(self._status_columns, "says which runs failed") | self.passed_over
        return {
            name: ""
            if chosen
            else reasons.get(name) or why(self.runs, name) or "beside the numbered outputs"
            for name in self.table.columns
            if name not in used
        }

    def listing(self) -> dict[str, str]:
        table = self.table
        if not table.headed:
            return {
                self._stem: f"{len(table)} rows of {len(table.columns)} columns, without a header"
            }
        found = {}
        series = {own[0]: own for own in series_of(list(table.columns)).values()}
        within = {name for own in series.values() for name in own[1:]}
        for name in (name for name in table.columns if name not in within):
            units = f", in {table.units[name]}" if name in table.units else ""
            title = f"{name} to {series[name][-1]}" if name in series else name
            count = f"{len(series[name])} columns of " if name in series else ""
            found[title] = f"{count}{table.kinds[name].name.lower()}{units}"
        return found

    @property
    def _stem(self) -> str:
        return Path(self.name).stem if Path(self.name).suffix else self.plays[0]

    @cached_property
    def _series_by_stem(self) -> Groups:
        return series_among(name for name in self.table.columns if name not in self.table.unnamed)

    @cached_property
    def _series(self) -> Finder:
        return Finder(self._series_by_stem)

    def _column(self, key: str) -> str:
        if (name := self.table.finder.get(key)) is None:
            raise DataError(f"{self.name}: {unknown('column', key, self.table.columns)}")
        return name

    def _groups(self, keys: Keys, role: str) -> Groups:
        """A key is a header, or the stem of numbered ones. The name of the file means all."""
        found = {}
        for key in joined_keys(keys, self.has) if role in (*self.plays, "coords") else ():
            if role == "coords" and not self.has(key):  # it is the other side's, or a file
                continue
            if not self.table.finder.get(key) and (stem := self._series.get(key)):
                found[stem] = self._series_by_stem[stem]
            elif self.has(key) or folded(key) != folded(self._stem):
                found[self._column(key)] = [self._column(key)]
        return found

    @cached_property
    def _named_inputs(self) -> Groups:
        return self._groups(self.options.inputs, "inputs")

    @cached_property
    def _named_outputs(self) -> Groups:
        found = self._groups(self.options.outputs, "outputs")
        if both := set(_flat(found)) & set(_flat(self._named_inputs)):
            raise DataError(f"{both.pop()!r} is given as both the inputs and the outputs.")
        return found

    @property
    def _labels(self) -> list[str]:
        return [self._column(key) for key in self.options.labels.values() if key and self.has(key)]

    @cached_property
    def _mask_columns(self) -> list[str]:
        key = self.options.mask or "mask"
        if not self.has(key) or ("outputs" not in self.plays and not self.options.mask):
            return []
        names = _flat(self._groups(key, "coords"))
        named = {*_flat(self._named_inputs), *_flat(self._named_outputs)}
        return [] if named & set(names) or (len(names) == 1 and not self.options.mask) else names

    @cached_property
    def _status_columns(self) -> list[str]:
        """Text, or true and false under a name such as `converged`."""
        named = {*_flat(self._named_inputs), *_flat(self._named_outputs)}
        found = []
        for name, column in self.table.columns.items():
            if name not in named and selection.STATUS.fullmatch(folded(name)):
                is_flag = folded(name).startswith(("conv", "succ")) and column.isin([0, 1]).all()
                found += [name] if is_flag or self.table.kinds[name] is Kind.CATEGORIES else []
        return found

    def _is_models(self, name: str) -> bool:
        schema = self.options.schema
        return bool(schema and schema.input_finder.get(name))

    def _free(self, why_not: Any, *others: Sequence[str]) -> list[str]:
        """The columns that can serve, and have no use yet."""
        taken = {*self._mask_columns, *self._status_columns, *self.passed_over}.union(*others)
        return [
            name for name in self.runs.names if name not in taken and not why_not(self.runs, name)
        ]

    @cached_property
    def _outputs(self) -> list[str]:
        if named := self._named_outputs:
            return _flat(named)
        if found := self._outputs_of_the_model():
            return found
        free = self._free(selection.why_no_output, self._labels, _flat(self._named_inputs))
        if self.options.schema and len(self.plays) == 2:
            free = [name for name in free if not self._is_models(name)]
        elif len(self.plays) == 2:
            free = self._outputs_beside_inputs(free)
        if not free:
            raise self._ambiguous()
        return free

    def _outputs_of_the_model(self) -> list[str]:
        if not (schema := self.options.schema):
            return []
        for keys in (schema.outputs.columns, schema.names.channels, [schema.names.outputs]):
            if keys and all(map(self.has, keys)):
                return _flat(self._groups(keys, "outputs"))
        return []

    def _outputs_beside_inputs(self, free: list[str]) -> list[str]:
        """In a table that holds both. None where more than one reading fits."""
        if self.runs.pivot is not None:
            pair = roles.pair_among(free)
            if pair and not self._named_inputs:
                return [name for name in free if name != pair[0]]
            return free if len(free) < len(self.runs.names) else []
        if self._named_inputs:
            functions = list(series_of(free).values())
            return functions[0] if len(functions) == 1 else free
        series = series_among(free)
        named = series | {name: [name] for name in free if name not in _flat(series)}
        pair = roles.pair_among(named)
        if pair and len(named[pair[0]]) > 1:
            found = named[pair[1]]
        else:
            found = next((series[k] for k in series_of(free) if folded(k) in roles.OUTPUTS), [])
        # A column beyond them may well be another result.
        at_an_end = free[-1] in found or free[: len(found)] == found
        return found if at_an_end or (pair and len(named) == 2) else []

    @cached_property
    def _inputs(self) -> Groups:
        if self._named_inputs:
            return self._named_inputs
        both, runs = len(self.plays) == 2, self.runs
        group = self.options.groups and self.table.finder.get(self.options.groups)
        labels = [name for name in self._labels if name != group]
        free = self._free(selection.why_no_input, labels, self._outputs if both else ())
        series = series_of(free) if both else {}
        free = [name for name in free if name != group or not series]
        if not free:
            raise self._ambiguous()
        functions = {name: [name] for name in free if name in runs.varying}
        functions |= {k: own for k, own in series.items() if len(own) > _LONGEST_LIST_OF_PARAMETERS}
        if functions:
            within = set(_flat(functions))
            return functions | {name: [name] for name in free if name not in within}
        stems = [stem for stem, own in series_among(free).items() if own == free and both]
        return {stems[0] if stems else self._stem: free}

    def _ambiguous(self) -> DataError:
        if not self.table.headed and len(self.plays) == 2:
            return DataError(
                f"{self.name} has no header. Give two files: the inputs, then the outputs."
            )
        options = " and ".join(f"--{role}" for role in self.plays)
        return DataError(
            f"Cannot tell which columns of {self.name} hold the {self.plays[-1]}. It has "
            f"{listed(list(self.table.columns), 40)}. Name them with {self.plays[-1]}= in Python "
            f"or {options} on the command line."
        )


def _flat(groups: Groups) -> list[str]:
    return [name for own in groups.values() for name in own]
