"""The one place where later inputs are matched with those that a model was made from."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from cdeeponet.data.arrays import squeezed
from cdeeponet.data.categories import Column, encoded
from cdeeponet.data.labelled import Axis, Labelled, Labels
from cdeeponet.data.matching import Finder, folded, listed, numbered, series_among
from cdeeponet.data.offer import SOLE, Offer, column_from
from cdeeponet.data.rearrangement import Rearrangement, require_same_units
from cdeeponet.data.stored import Values, derived
from cdeeponet.errors import DataError, warn


@dataclass
class Alignment:
    """Takes a model's inputs from an offer: columns by name, axes by name and label, categories
    by value. What has no names on one side or the other goes by position."""

    offer: Offer
    only_input: bool
    """Whether the model takes a single array."""
    taken: set[str] = field(default_factory=set)
    grid_moved: bool = False
    """Whether the axes of some array had another order or direction than the model's."""

    def take(self, keys: tuple[str, ...], shape: tuple[int, ...], labels: Labels) -> Values:
        """One input, known by any of these keys. Raises `DataError` with the name at fault."""
        columns = [self._columns.get(name) for name in labels.columns]
        if columns and None not in columns and self.offer.headed:
            return _reshaped(self._from_columns(list(map(str, columns)), labels), shape)
        if (name := self._array_among(keys)) is not None:
            return _reshaped(self._from_array(name, keys[0], shape, labels), shape)
        if labels.columns and labels.binding and self.offer.headed:
            raise self._lacking(labels.columns[columns.index(None)])
        return _reshaped(self._by_position(keys, shape, labels), shape)

    def require_all_taken(
        self, known: Collection[str], spare: Collection[str], strict: bool
    ) -> None:
        """Refuses a name that the model has never seen, and warns of one that it does not use.

        `known` names have another use in the model's data, and `spare` ones had none.
        """
        offer, known_names, spare_names = self.offer, Finder(known), Finder(spare)
        left = [name for name in offer.columns if name not in self.taken]
        left += [name for name in offer.arrays if name not in (*self.taken, *left, *offer.spare)]
        left = [name for name in left if known_names.get(name) is None]
        unknown = [name for name in left if name not in offer.spare and not spare_names.get(name)]
        if unknown and (strict or unknown[0] in offer.arrays):
            raise DataError(
                f"The model has no input called {unknown[0]!r}, which is in {offer.source}. "
                f"It takes {listed(sorted(self.taken))}. Leave it out, or name those with --inputs."
            )
        if left:
            warn(f"The model does not use these from {offer.source}: {listed(left)}.")

    @cached_property
    def _columns(self) -> Finder:
        return Finder(self.offer.columns)

    def _array_among(self, keys: tuple[str, ...]) -> str | None:
        arrays = Finder(self.offer.arrays)
        if self.only_input and SOLE in self.offer.arrays:
            return SOLE
        return next(filter(None, map(arrays.get, keys)), None)

    def _from_columns(self, names: list[str], labels: Labels) -> Values:
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DataError(f"{twice!r} in {self.offer.source} fits several inputs of the model.")
        self.taken.update(names)
        columns: list[Column] = []
        for name, expected in zip(names, labels.columns, strict=True):
            columns.append(self.offer.columns[name](expected in labels.categories))
            require_same_units(name, self.offer.units.get(name), labels.units.get(expected))
        return encoded(columns, labels)

    def _from_array(self, name: str, key: str, shape: tuple[int, ...], labels: Labels) -> Values:
        self.taken.add(name)
        given = self.offer.arrays[name]()
        values = given.values
        if values.dtype.kind in "OSUT" or (labels.categories and values.shape[1:] != shape):
            table = np.asarray(values).reshape(len(values), -1)
            names = labels.columns or (key,) * table.shape[1]
            self._require_width(table.shape[1], len(names), labels)
            plain = labels if labels.columns else Labels(columns=names)
            return encoded([column_from(column) for column in table.T], plain)
        return self._along_axes(given, name or key, labels)

    def _along_axes(self, given: Labelled, name: str, labels: Labels) -> Values:
        rearrangement = Rearrangement.between(given.labels, labels, name)
        if rearrangement is None:
            return given.values
        if rearrangement.other_points:
            raise DataError(
                f"{name} is sampled at {_spans(given.labels)}, but the model takes it at "
                f"{_spans(labels)}. Interpolate it to those points."
            )
        self.grid_moved |= rearrangement.moves
        return rearrangement(given.values)

    def _by_position(self, keys: tuple[str, ...], shape: tuple[int, ...], labels: Labels) -> Values:
        """From the column, or numbered columns, of this name; for a single input from all."""
        offer = self.offer
        if not offer.columns or (not self.only_input and not offer.headed):
            raise self._lacking(keys[0])
        names = self._columns_called(keys) if offer.headed else []
        if not names and self.only_input:
            names = [name for name in offer.columns if labels.categories or name not in offer.spare]
        if not names:
            raise self._lacking(keys[0])
        self._require_width(len(names), len(labels.columns) or prod(shape), labels)
        if labels.columns and offer.headed:
            warn(f"The columns of {offer.source} go by position, as {listed(labels.columns)}.")
        values = self._from_columns(
            names, labels if labels.columns else Labels(columns=tuple(names))
        )
        if not (labels.axes and offer.headed):
            return values
        from cdeeponet.data.tables.functions import axis_of

        is_named = len(labels.axes) == 1 and labels.axes[0].has_text
        axis = Axis(labels.axes[0].name, np.array(names)) if is_named else axis_of(names)
        return self._along_axes(Labelled(values, Labels((axis,))), keys[0], labels)

    def _columns_called(self, keys: tuple[str, ...]) -> list[str]:
        series = series_among(self.offer.columns)
        for key in keys:
            if name := self._columns.get(key):
                return [name]
            if stem := Finder(series).get(key):
                return sorted(series[stem], key=lambda name: numbered(name) or ())
        return []

    def _require_width(self, found: int, expected: int, labels: Labels) -> None:
        if found != expected:
            names = f": {listed(labels.columns)}" if labels.columns and labels.binding else ""
            raise DataError(
                f"There are {found} columns in {self.offer.source}, but the model takes "
                f"{expected}{names}."
            )

    def _lacking(self, name: str) -> DataError:
        offered = list(dict.fromkeys([*self.offer.columns, *filter(None, self.offer.arrays)]))
        spelled = {folded(own): own for own in offered}
        nearest = difflib.get_close_matches(folded(name), spelled, n=1, cutoff=0.5)
        hint = f" The nearest name is {spelled[nearest[0]]!r}." if nearest else ""
        return DataError(
            f"The model takes {name!r}, which is not in {self.offer.source}.{hint} "
            f"Got {listed(offered, 20) or 'a single array'}."
        )


def _reshaped(values: Values, shape: tuple[int, ...]) -> Values:
    """In the model's shape, if that differs only in axes of length 1."""
    given = values.shape[1:]
    if given == shape or squeezed(given) != squeezed(shape):
        return values
    return derived(lambda part: part.reshape(len(part), *shape), [values])


def _spans(labels: Labels) -> str:
    spans = []
    for axis in labels.axes:
        values = axis.nodes if axis.nodes is not None or axis.has_text else axis.ticks
        if values is not None:
            name = axis.name or "its axis"
            spans.append(
                f"{len(values)} values of {name} from {values.min():g} to {values.max():g}"
            )
    return " and ".join(spans)
