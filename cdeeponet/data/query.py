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
from cdeeponet.data.domain import Domain
from cdeeponet.data.stored import Values, as_values, on_disk, require_all_finite, settled, view
from cdeeponet.errors import DataError

Inputs = Any
"""An array, or a dict of arrays; each may be `Stored`."""
Shapes = dict[str, tuple[int, ...]]


class Query:
    """Input functions, and the `domain` at whose points their outputs are wanted."""

    def __init__(self, inputs: Inputs, domain: Domain) -> None:
        self._keys = list(inputs) if isinstance(inputs, dict) else None
        self._parts: dict[str, Values] = (
            dict(sorted(inputs.items())) if self._keys else {"inputs": inputs}
        )
        self.domain = domain
        self.shapes: Shapes = {name: part.shape[1:] for name, part in self._parts.items()}
        if not domain.shared and len(domain.points) != len(self):
            raise DataError(
                f"coords has shape {domain.points.shape}, which is per function, "
                f"but inputs has {len(self)} functions."
            )

    def __len__(self) -> int:
        return len(next(iter(self._parts.values())))

    @property
    def inputs(self) -> Inputs:
        """As the user gave them."""
        self._parts = {name: settled(part) for name, part in self._parts.items()}
        return self._as_given(self._parts)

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
        return on_disk(*self._parts.values())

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
        part = Query(self._as_given(parts), self.domain.take(rows))
        if "fingerprints" in vars(self):
            part.fingerprints = self.fingerprints[rows]
        return part

    def at(self, domain: Domain) -> "Query":
        """The same functions at other points."""
        return Query(self._as_given(self._parts), domain)

    def loaded(self) -> "Query":
        """With its inputs read into memory."""
        loaded = copy.copy(self)
        loaded._parts = dict(self.named)
        return loaded

    def pieces(self, blocks: list[slice] | None = None) -> Iterator["Query"]:
        """For one pass over the functions."""
        blocks = blocks or row_blocks(len(self), self.width, self.block_size(SMALL))
        return map(self.take, blocks) if len(blocks) > 1 else iter([self])

    @cached_property
    def fingerprints(self) -> Array:
        """A 64-bit hash of each function's inputs.

        Mantissas are rounded to single precision, so a float32 copy is still the same function.
        """
        digests = bytearray()
        for part in self.pieces():
            for row in _rounded(part.flat()):
                digests += hashlib.sha256(row).digest()[:8]
        return np.frombuffer(digests, dtype="<u8")

    def identities(self) -> Array:
        """Numbers that are equal just where the fingerprints are, and mostly cheaper."""
        if "fingerprints" not in vars(self) and not self.on_disk:
            first = np.asarray(next(iter(self._parts.values())))
            sample = first.reshape(len(first), -1)[:, :: max(1, first[0].size // 4)]
            found = _rounded(sample.astype(np.float64)).view(np.uint64)
            found = (found >> 29) @ np.uint64(0x9E3779B1) ** np.arange(found.shape[1], dtype="u8")
            if np.diff(np.sort(found)).all():
                return found
        return self.fingerprints

    def _as_given(self, parts: Mapping[str, Values]) -> Inputs:
        return {key: parts[key] for key in self._keys} if self._keys else parts["inputs"]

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


def as_inputs(inputs: Any) -> Inputs:
    """Validate one array, or a dict of arrays, with a row for each function."""
    if not isinstance(inputs, Mapping):
        return _input(inputs, "inputs")
    named = {str(name): _input(values, f"inputs[{name!r}]") for name, values in inputs.items()}
    if len({len(array) for array in named.values()}) != 1:
        shapes = {name: array.shape for name, array in named.items()}
        raise DataError(f"Every input needs the same number of functions; got {shapes}.")
    return named


def _input(values: Any, name: str) -> Values:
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
