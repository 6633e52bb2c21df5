"""How one labelled array is brought into the order of another."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.labelled import Axis, Labels
from cdeeponet.data.matching import Finder, listed, same_units
from cdeeponet.data.stored import derived
from cdeeponet.errors import DataError, unknown

_PLACEHOLDER = re.compile(r"((phony_)?dim_\d+)?")


@dataclass(frozen=True, eq=False)
class Rearrangement:
    """Of the axes after that of the runs."""

    order: tuple[int, ...]
    """For each new axis, the old one."""
    places: tuple[Array | None, ...]
    """For each new axis, the old place of each of its ticks; None where they stay."""
    other_points: bool
    """Whether some axis has other coordinates than were expected, and so stays as it is."""

    @classmethod
    def between(cls, given: Labels, expected: Labels, what: str) -> "Rearrangement | None":
        """Axes go by name and ticks by value. None if either has no axes to go by.

        Raises `DataError` for other names, other texts and other units.
        """
        require_same_units(what, given.units.get(""), expected.units.get(""))
        if not given.axes or len(given.axes) != len(expected.axes):
            return None
        order = _order(given.axes, expected.axes, what)
        places, other_points = [], False
        for old, axis in zip(order, expected.axes, strict=True):
            own = given.axes[old]
            require_same_units(f"the axis {own.name} of {what}", own.units, axis.units)
            found = _places(own, axis, what)
            other_points |= found is not None and not len(found)
            moves = found is not None and (found != np.arange(len(found))).any()
            places.append(found if moves else None)
        return cls(order, tuple(places), other_points)

    @classmethod
    def is_possible(cls, given: Labels, expected: Labels) -> bool:
        """Whether both are known to have the same points, in whatever order."""
        found = cls.between(given, expected, "this file")
        located = all(axis.is_located for axis in (*given.axes, *expected.axes))
        return bool(found and located and not found.other_points)

    @property
    def moves(self) -> bool:
        turned = self.order != tuple(range(len(self.order)))
        return turned or any(places is not None for places in self.places)

    def __call__(self, values: Any) -> Any:
        return derived(self._rearranged, [values]) if self.moves else values

    def _rearranged(self, values: Array) -> Array:
        values = values.transpose(0, *(1 + axis for axis in self.order))
        for axis, places in enumerate(self.places, start=1):
            values = values if places is None else values.take(places, axis)
        return values

    def labels(self, given: Labels) -> Labels:
        """Those of the rearranged array."""
        axes = []
        for old, places in zip(self.order, self.places, strict=True):
            axis = given.axes[old]
            if places is not None and axis.ticks is not None:
                axis = replace(axis, ticks=axis.ticks[places])
            if places is not None and axis.nodes is not None:
                axis = replace(axis, nodes=axis.nodes[places])
            axes.append(axis)
        columns = given.columns
        if columns and self.moves:
            sizes = [-1 if axis.ticks is None else len(axis.ticks) for axis in given.axes]
            columns = tuple(self._rearranged(np.reshape(columns, (1, *sizes))).ravel().tolist())
        return replace(given, axes=tuple(axes), columns=columns)

    def domain(self, domain: Domain) -> Domain:
        """That of rearranged outputs."""
        count = len(domain.shape)
        order, places = self.order[:count], self.places[:count]
        if not replace(self, order=order, places=places).moves:
            return domain
        if domain.coords is None:
            return Domain.of(None, tuple(domain.shape[old] for old in order))
        if not domain.shared:
            return Domain.of(np.asarray(domain.coords)[:, places[0]])
        factors = domain.coords if isinstance(domain.coords, tuple) else (domain.coords,)
        moved = [
            factors[old] if own is None else factors[old][own]
            for old, own in zip(order, places, strict=True)
        ]
        return Domain.of(tuple(moved) if isinstance(domain.coords, tuple) else moved[0])


def require_same_units(what: str, given: str | None, expected: str | None) -> None:
    if not same_units(given, expected):
        raise DataError(f"The units of {what} are {given}, but the model's are {expected}.")


def _order(given: tuple[Axis, ...], expected: tuple[Axis, ...], what: str) -> tuple[int, ...]:
    names = [axis.name for axis in given]
    finder = Finder(names)
    found = {
        place: names.index(name)
        for place, axis in enumerate(expected)
        if not _PLACEHOLDER.fullmatch(axis.name) and (name := finder.get(axis.name))
    }
    left = [old for old in range(len(given)) if old not in found.values()]
    lacking = [place for place in range(len(expected)) if place not in found]
    for place, old in zip(lacking, left, strict=True):
        pair = names[old], expected[place].name
        if len(left) > 1 and not any(map(_PLACEHOLDER.fullmatch, pair)):
            known = [axis.name for axis in expected]
            raise DataError(unknown(f"axis of {what},", names[old], known))
        found[place] = old
    return tuple(found[place] for place in range(len(expected)))


def _places(given: Axis, expected: Axis, what: str) -> Array | None:
    """Where each expected place is: None if nothing tells, and empty for other coordinates."""
    ours, theirs = given.nodes, expected.nodes
    if ours is None or theirs is None or ours.shape[1] != theirs.shape[1]:
        if given.ticks is None or expected.ticks is None or given.has_text != expected.has_text:
            return None
        if given.has_text:
            return places_of_names(given.ticks.tolist(), expected.ticks.tolist(), what)
        ours, theirs = given.ticks[:, None], expected.ticks[:, None]
    found = places_of_points(ours, theirs)
    if not len(found) and given.since and expected.since and given.since != expected.since:
        raise DataError(
            f"The dates of {what} start on {given.since} and are spaced unlike the model's, which "
            f"start on {expected.since}. Give {given.name} in days from the start of each run."
        )
    return found


def places_of_points(given: Array, expected: Array) -> Array:
    """Where each of the `(P, d)` expected points is among the given; empty if they are others."""
    if given.shape != expected.shape:
        return np.empty(0, dtype=int)
    if np.array_equal(given, expected):
        return np.arange(len(given))
    from scipy.spatial import KDTree  # slow to import

    # Coordinates may have passed through single precision, or through text.
    extent = np.ptp(expected, axis=0).astype(np.float64)
    rounding = 1e-6 * extent + np.minimum(
        2e-7 * np.abs(expected).max(axis=0), 1e-2 * extent / len(given)
    )
    rounding = np.where(rounding > 0, rounding, 1e-6 * np.abs(expected).max(axis=0) + 1e-30)
    if (np.abs(given - expected) <= rounding).all():
        return np.arange(len(given))
    distances, places = KDTree(given / rounding).query(expected / rounding, p=np.inf)
    same = (distances <= 1).all() and len(np.unique(places)) == len(places)
    return np.asarray(places) if same else np.empty(0, dtype=int)


def places_of_names(given: list[str], expected: list[str], what: str) -> Array:
    """Where each expected name is among the given, which must be just those."""
    if given == expected:
        return np.arange(len(given))
    finder = Finder(given)
    found = [finder.get(name) for name in expected]
    if others := [name for name in given if name not in set(found)]:
        raise DataError(unknown(f"name in {what},", others[0], expected))
    if None in found or len(set(found)) < len(found):
        lacking = [name for name, own in zip(expected, found, strict=True) if own != name]
        raise DataError(f"Missing from {what}: {listed(lacking)}.")
    places = {name: place for place, name in enumerate(given)}
    return np.array([places[str(name)] for name in found])
