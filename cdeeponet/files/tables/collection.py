"""Several tables in one place, a workbook or a folder: which has the inputs, and which outputs."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import numpy as np

from cdeeponet.data.matching import Finder, folded, listed
from cdeeponet.data.tables.id_column import id_columns
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import CdeeponetError, DataError, unknown
from cdeeponet.files.formats import is_prose

_INPUTS = re.compile(r"design|param|input|\bdoe\b")


@dataclass
class Collection:
    path: Path
    kind: str
    """What its members are: "sheet" or "file"."""
    members: list[str]
    read: Callable[[str], Table]
    unused: dict[str, str] = field(default_factory=dict)
    """Why each member that was passed over has no use."""

    def tables(self, roles: Sequence[str], chosen: Sequence[str]) -> list[Table]:
        """One table for all roles, or the inputs' and the outputs'.

        `chosen` names a member for each role, or one for both.
        """
        if chosen:
            return [self.read(self._spelled(name)) for name in chosen]
        if len(self.members) == 1:
            return [self.read(self.members[0])]
        if len(found := self._readable) == 1:
            return list(found.values())
        named = [name for name in found if _INPUTS.search(folded(name).replace("_", " "))]
        if len(named) != 1:
            raise self._ambiguous(list(found))
        design = found[named[0]]
        if "outputs" not in roles:
            return [design]
        results = self._results(design, {n: own for n, own in found.items() if own is not design})
        return [design, results] if "inputs" in roles else [results]

    @cached_property
    def _readable(self) -> dict[str, Table]:
        """A sheet of notes is passed over, but a file that should be a table must be one."""
        found = {}
        for name in self.members:
            try:
                if is_prose(name):
                    self.unused[name] = "no table"
                else:
                    found[name] = self.read(name)
            except CdeeponetError as error:
                if "no rows of numbers" not in str(error) and "is empty" not in str(error):
                    raise
                self.unused[name] = "no table"
        if not found:
            raise DataError(f"{self.path} has no {self.kind} with a table of numbers.")
        return found

    def _results(self, design: Table, others: dict[str, Table]) -> Table:
        """Those that have ids as the design does, or as many rows, side by side."""
        fitting = {}
        for name, table in others.items():
            by_rows = len(table) <= len(design) <= table.length
            if by_rows or (id_columns(design) and id_columns(table)):
                fitting[name] = table
            else:
                self.unused[name] = f"a length of {len(table)}, where the inputs have {len(design)}"
        if not fitting:
            raise self._ambiguous(list(others))
        return self._side_by_side(fitting) if len(fitting) > 1 else next(iter(fitting.values()))

    def _side_by_side(self, tables: dict[str, Table]) -> Table:
        """Columns of one name are told apart by what differs in the names of their tables."""
        first = next(iter(tables.values()))
        ids = id_columns(first)[:1]
        for table in tables.values():
            same_ids = all(
                n in table.columns and table.columns[n].equals(first.columns[n]) for n in ids
            )
            if not (same_ids and table.headed and np.array_equal(table.rows, first.rows)):
                raise self._ambiguous(list(tables))
        stems = [Path(name).stem if self.kind == "file" else name for name in tables]
        same = takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))
        common = re.sub(r"\d+$", "", "".join(own[0] for own in same))
        common = "" if common in stems else common
        counts = Counter(name for table in tables.values() for name in table.columns)
        merged = replace(
            first, source=f"{self.path}: {listed(list(tables))}", columns={}, kinds={}, units={}
        )
        for stem, table in zip(stems, tables.values(), strict=True):
            for name, column in table.columns.items():
                new = (
                    f"{stem.removeprefix(common)} {name}"
                    if counts[name] > 1 and name not in ids
                    else name
                )
                merged.columns[new], merged.kinds[new] = column, table.kinds[name]
                merged.units.update({new: table.units[name]} if name in table.units else {})
        return merged

    def _spelled(self, name: str) -> str:
        if (found := Finder(self.members).get(name)) is None:
            raise DataError(f"{self.path}: {unknown(self.kind, name, self.members)}")
        return found

    def _ambiguous(self, names: list[str]) -> DataError:
        advice = "Give the file of the inputs, and then that of the outputs."
        if self.kind == "sheet":
            advice = "Name one, or the inputs' and then the outputs', with sheets= or --sheets."
        return DataError(
            f"Cannot tell which {self.kind} of {self.path} to read, among {listed(names)}. {advice}"
        )
