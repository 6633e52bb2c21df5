"""The columns of a table that the options of `read` name."""

from functools import cached_property
from pathlib import Path

from cdeeponet.data.matching import Finder, folded, series_among
from cdeeponet.data.tables.table import Table
from cdeeponet.errors import DataError, unknown
from cdeeponet.files.options import Keys, Options, joined_keys

Groups = dict[str, list[str]]
"""Columns by the key that names them."""


def flat(groups: Groups) -> list[str]:
    return [name for own in groups.values() for name in own]


class NamedColumns:
    """A key is a header, or the stem of numbered headers. The name of the file means all."""

    def __init__(self, table: Table, options: Options, plays: tuple[str, ...]) -> None:
        self.table, self.options, self.plays = table, options, plays
        self._series = series_among(name for name in table.columns if name not in table.unnamed)
        self._stems = Finder(self._series)
        self.whole = Path(table.source).stem if Path(table.source).suffix else plays[0]
        """The key of all columns together."""

    def has(self, key: str) -> bool:
        return self.table.finder.get(key) is not None or self._stems.get(key) is not None

    def column(self, key: str) -> str:
        if (name := self.table.finder.get(key)) is None:
            raise DataError(f"{self.table.source}: {unknown('column', key, self.table.columns)}")
        return name

    def groups(self, keys: Keys) -> Groups:
        found = {}
        for key in joined_keys(keys, self.has):
            if not self.table.finder.get(key) and (stem := self._stems.get(key)):
                found[stem] = self._series[stem]
            elif self.has(key) or folded(key) != folded(self.whole):
                found[self.column(key)] = [self.column(key)]
        return found

    def present(self, keys: Keys) -> list[str]:
        """The columns of those keys that it has. The others are the other table's, or files."""
        return flat(self.groups([key for key in joined_keys(keys, self.has) if self.has(key)]))

    @cached_property
    def inputs(self) -> Groups:
        return self.groups(self.options.inputs) if "inputs" in self.plays else {}

    @cached_property
    def outputs(self) -> Groups:
        found = self.groups(self.options.outputs) if "outputs" in self.plays else {}
        if both := set(flat(found)) & set(flat(self.inputs)):
            raise DataError(f"{both.pop()!r} is given as both the inputs and the outputs.")
        return found

    @cached_property
    def data(self) -> list[str]:
        """Those of the inputs and of the outputs."""
        return [*flat(self.inputs), *flat(self.outputs)]

    @cached_property
    def labels(self) -> list[str]:
        """Those of the groups, the clusters and the weights."""
        keys = self.options.labels.values()
        return [self.column(key) for key in keys if key and self.has(key)]

    @cached_property
    def mask(self) -> list[str]:
        """mask1, mask2, … beside the outputs need not be named, unless they have another role."""
        if self.options.mask:
            return self.present(self.options.mask)
        found = self.present("mask") if "outputs" in self.plays else []
        return found if len(found) > 1 and not set(found) & set(self.data) else []
