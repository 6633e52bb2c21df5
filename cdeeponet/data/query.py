"""What an operator is asked: input functions, and where to evaluate their outputs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, Rows, as_array, chunks, require_finite
from cdeeponet.data.domain import Domain
from cdeeponet.errors import DataError

Inputs = Array | dict[str, Array]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Query:
    inputs: Inputs
    """As the user gave them."""
    domain: Domain

    def __post_init__(self) -> None:
        if not self.domain.shared and len(self.domain.points) != len(self):
            raise DataError(
                f"coords has shape {self.domain.points.shape}, which is per function, "
                f"but inputs has {len(self)} functions."
            )

    def __len__(self) -> int:
        return len(next(iter(self.named.values())))

    @property
    def named(self) -> dict[str, Array]:
        """The inputs in order of name; a single array is called "inputs"."""
        if isinstance(self.inputs, dict):
            return dict(sorted(self.inputs.items()))
        return {"inputs": self.inputs}

    @property
    def shapes(self) -> Shapes:
        return {name: array.shape[1:] for name, array in self.named.items()}

    def flat(self) -> Array:
        """All inputs side by side, as float64 `(N, F)`."""
        columns = [array.reshape(len(array), -1) for array in self.named.values()]
        return np.concatenate(columns, axis=1, dtype=np.float64)

    def take(self, rows: Rows) -> "Query":
        if isinstance(self.inputs, dict):
            return Query({k: v[rows] for k, v in self.inputs.items()}, self.domain.take(rows))
        return Query(self.inputs[rows], self.domain.take(rows))

    @cached_property
    def fingerprints(self) -> Array:
        """A 64-bit hash of each function's inputs.

        Mantissas are rounded to single precision, so a float32 copy is still the same function.
        """
        digests = bytearray()
        for rows in chunks(len(self), sum(map(prod, self.shapes.values()))):
            mantissas, exponents = np.frexp(self.take(rows).flat())
            rounded = np.ldexp(mantissas.astype(np.float32), exponents, dtype=np.float64)
            for row in rounded + 0.0:  # turns -0.0 into 0.0
                digests += hashlib.sha256(row.tobytes()).digest()[:8]
        return np.frombuffer(digests, dtype="<u8")

    def require_shapes(self, expected: Shapes) -> None:
        if self.shapes != expected:
            got = ", ".join(f"{name} {array.shape}" for name, array in self.named.items())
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


def _input(values: Any, name: str) -> Array:
    array = as_array(values, name)
    if array.ndim == 0:
        raise DataError(f"{name} is a single number, but needs a row for each function.")
    require_finite(array, name)
    return array
