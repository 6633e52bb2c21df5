"""What an operator is asked: input functions, and where to evaluate their outputs."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.blocks import LARGE, SMALL, row_blocks
from cdeeponet.data.categories import as_given
from cdeeponet.data.domain import Domain
from cdeeponet.data.ids import Ids, require_same_runs
from cdeeponet.data.intake import LabelledInputs
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.meshes.intake import NO_PARAMETERS, or_no_parameters
from cdeeponet.data.stored import Values, as_values, on_disk, require_all_finite, settled, view
from cdeeponet.errors import DataError

Inputs = Any
"""An array, or a dict of arrays; each may be `Stored`."""
Shapes = dict[str, tuple[int, ...]]
SINGLE = "inputs"
"""The name of an input that is not in a dict."""
MESH = "mesh of the run"

_NARROW = 1e-4
"""Values that vary by less than this share of their size are blurred by single precision."""


class Query:
    """Input functions, and the `domain` at whose points their outputs are wanted."""

    labels: dict[str, Labels]
    """What the columns and axes of each input are called, where that is known."""
    ids: Ids | None = None
    """What the functions are called."""
    outputs: Labels = Labels()
    """What the outputs that are asked for are called."""
    precise: bool = False
    """Whether the inputs differ so little that only double precision tells them apart."""

    def __init__(self, inputs: Inputs, domain: Domain) -> None:
        self.labels = {}
        self._keys = list(inputs) if isinstance(inputs, dict) else None
        self._parts: dict[str, Values] = (
            dict(sorted(inputs.items())) if self._keys else {SINGLE: inputs}
        )
        self.domain = domain
        self.shapes: Shapes = {name: part.shape[1:] for name, part in self._parts.items()}
        if not domain.shared and len(own := domain.meshes or domain.points) != len(self):
            raise DataError(
                f"coords has shape {own.shape}, which is per function, "
                f"but inputs has {len(self)} functions."
            )

    @classmethod
    def of(cls, inputs: LabelledInputs, domain: Domain, precise: bool | None = None) -> "Query":
        """Raises `DataError` unless each input has a row of finite numbers for each function."""
        named = inputs if isinstance(inputs, dict) else {SINGLE: inputs}
        arrays = {
            key: _checked(own.values, f"inputs[{key!r}]" if named is inputs else key)
            for key, own in named.items()
        }
        if len({len(array) for array in arrays.values()}) != 1:
            shapes = {name: array.shape for name, array in arrays.items()}
            raise DataError(f"Every input needs the same number of functions; got {shapes}.")
        query = cls(arrays if named is inputs else arrays[SINGLE], domain)
        query.labels = {key: own.labels for key, own in named.items() if own.labels}
        query.ids = _common_ids(named)
        if domain.meshes:
            require_same_runs(query.ids, domain.meshes.ids, "the meshes")
            query.ids = query.ids or domain.meshes.ids
        query.precise = _needs_double_precision(query) if precise is None else precise
        return query

    def __len__(self) -> int:
        return len(next(iter(self._parts.values())))

    @property
    def inputs(self) -> Inputs:
        """As the user gave them."""
        self._parts = {name: settled(part) for name, part in self._parts.items()}
        return self._as_given(self._parts)

    @property
    def labelled(self) -> LabelledInputs:
        """Each input with its labels and the ids."""
        parts = self._parts.items()
        return self._as_given(
            {key: Labelled(own, self.labels.get(key, Labels()), self.ids) for key, own in parts}
        )

    def with_text(self, labelled: bool = False) -> Inputs:
        """As `inputs`, but with categories as text again: in a data frame, or as a vector in a
        dict. The other arrays carry their labels if asked to."""
        found = {}
        for key, values in self._parts.items():
            own = Labelled(settled(values), self.labels.get(key, Labels()), self.ids)
            if own.labels.categories:
                found[key] = as_given(own, alone=self._keys is None)
            else:
                found[key] = own.carried() if labelled else own.values
        return self._as_given(found)

    @property
    def named(self) -> dict[str, Array]:
        """The inputs in memory, in order of name; a single array is called "inputs"."""
        return {name: np.asarray(part) for name, part in self._parts.items()}

    @property
    def width(self) -> int:
        """`F`, the number of input values of each function."""
        return sum(map(prod, self.shapes.values()))

    @property
    def on_disk(self) -> bool:
        meshes = self.domain.meshes
        return on_disk(*self._parts.values()) or bool(meshes and meshes.on_disk)

    def block_size(self, in_memory: int) -> int:
        """How many values to take at a time: `in_memory`, or what suits reading from a disk."""
        return LARGE if self.on_disk else in_memory

    def flat(self) -> Array:
        """All inputs side by side, as float64 `(N, F)`."""
        columns = [array.reshape(len(array), -1) for array in self.named.values()]
        return np.concatenate(columns, axis=1, dtype=np.float64)

    def take(self, rows: Rows) -> "Query":
        """Some of the functions, without a copy."""
        parts = {name: view(part, rows) for name, part in self._parts.items()}
        part = self._like(parts, self.domain.take(rows))
        part.ids = self.ids and self.ids.take(rows)
        if "fingerprints" in vars(self):
            part.fingerprints = self.fingerprints[rows]
        return part

    def at(self, domain: Domain) -> "Query":
        """The same functions at other points."""
        return self._like(self._parts, domain)

    def with_inputs(self, more: Mapping[str, Array], domain: Domain) -> "Query":
        """The same functions at other points, with further inputs by name."""
        parts = {name: own for name, own in self._parts.items() if name != NO_PARAMETERS}
        query = Query(or_no_parameters(parts | dict(more), len(self)), domain)
        query.labels, query.ids, query.precise = self.labels, self.ids, self.precise
        return query

    def with_values(self, named: Mapping[str, Array], domain: Domain) -> "Query":
        """Other functions with the same names and labels, from arrays like those of `named`."""
        return self._like(named, domain)

    def with_traits_of_meshes(self) -> "Query":
        """With numbers that describe each function's own mesh as one more input, `MESH`."""
        if self.domain.meshes is None:
            return self
        query = self.with_inputs({MESH: self.domain.meshes.summary.traits}, Domain.of(None))
        return query.with_labels(self.labels | {MESH: Labels(separate=True)})

    def with_labels(self, labels: dict[str, Labels]) -> "Query":
        """The same arrays under these labels."""
        labelled = copy.copy(self)
        labelled.labels = labels
        return labelled

    def _like(self, parts: Mapping[str, Values], domain: Domain) -> "Query":
        query = Query(self._as_given(parts), domain)
        query.labels, query.outputs = self.labels, self.outputs
        query.ids, query.precise = self.ids, self.precise
        return query

    def loaded(self) -> "Query":
        """With its inputs read into memory."""
        loaded = copy.copy(self)
        loaded._parts, loaded.domain = dict(self.named), self.domain.loaded()
        return loaded

    def pieces(self, blocks: list[slice] | None = None) -> Iterator["Query"]:
        """For one pass over the functions."""
        blocks = blocks or row_blocks(len(self), self.width, self.block_size(SMALL))
        return map(self.take, blocks) if len(blocks) > 1 else iter([self])

    @cached_property
    def fingerprints(self) -> Array:
        """A 64-bit hash of each function's inputs, of which a mesh of its own is one.

        Unless they are `precise`, mantissas are rounded to single precision, so that a float32
        copy is still the same function.
        """
        digests = bytearray()
        for part in self.pieces():
            flat = part.flat()
            for row in np.add(flat, 0.0, order="C") if self.precise else _rounded(flat):
                digests += hashlib.sha256(row).digest()[:8]
        found, meshes = np.frombuffer(digests, dtype="<u8"), self.domain.meshes
        return found + meshes.summary.fingerprint if meshes else found

    def identities(self) -> Array:
        """Numbers that are equal just where the fingerprints are, and mostly cheaper."""
        if "fingerprints" not in vars(self) and not (self.on_disk or self.domain.meshes):
            first = np.asarray(next(iter(self._parts.values())))
            sample = first.reshape(len(first), -1)[:, :: max(1, first[0].size // 4)]
            found = _rounded(sample.astype(np.float64)).view(np.uint64)
            found = (found >> 29) @ np.uint64(0x9E3779B1) ** np.arange(found.shape[1], dtype="u8")
            if np.diff(np.sort(found)).all():
                return found
        return self.fingerprints

    def _as_given(self, parts: Mapping[str, Any]) -> Inputs:
        return {key: parts[key] for key in self._keys} if self._keys else parts[SINGLE]

    def require_points(self, points: Array) -> None:
        """Raises `DataError` unless it asks at these `domain.points` of a shared grid, in order."""
        if not Domain.of(points[0]).same_grid(self.domain):
            raise DataError(
                "This model predicts only at the points that it was trained on, in their order. "
                "Leave out coords, or use a model that takes any points, such as 'deeponet'."
            )

    def require_shapes(self, expected: Shapes) -> None:
        """Raises `DataError` unless the inputs have these names and shapes."""
        if self.shapes != expected:
            got = ", ".join(f"{name} {part.shape}" for name, part in self._parts.items())
            wanted = ", ".join(
                f"{name} ({', '.join(['N', *map(str, shape)])})" for name, shape in expected.items()
            )
            raise DataError(
                f"Got {got}, but the model takes {wanted}: a row for each function, "
                "sampled at the same sensors as before."
            )


def _common_ids(inputs: dict[str, Labelled]) -> Ids | None:
    first = next((own.ids for own in inputs.values() if own.ids), None)
    for key, own in inputs.items():
        require_same_runs(first, own.ids, key)
    return first


def _needs_double_precision(query: Query) -> bool:
    """As for 1e9 + U(0, 1): some input is narrow, and no other tells the functions apart."""
    count = 4 if query.width > SMALL // 32 else 32
    sample = query.take(slice(None, None, max(1, len(query) // count))).flat()
    ranges, sizes = np.ptp(sample, axis=0), np.abs(sample).max(axis=0)
    wide = ranges > _NARROW * sizes
    if not (~wide & (ranges > 1e-14 * sizes)).any():
        return False
    return not np.diff(np.sort(sample[:, wide], axis=0), axis=0).all(axis=0).any()


def _checked(values: Any, name: str) -> Values:
    array = as_values(values, name)
    if array.ndim == 0:
        raise DataError(f"{name} is a single number, but needs a row for each function.")
    require_all_finite(array, name)
    return array


def _rounded(values: Array) -> Array:
    mantissas, exponents = np.frexp(values)
    rounded = np.ldexp(mantissas.astype(np.float32), exponents, dtype=np.float64, order="C")
    rounded += 0.0  # turns -0.0 into 0.0
    return rounded
