"""The arrays of one file, and which part each of them plays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Inputs
from cdeeponet.errors import DataError, unknown
from cdeeponet.files.formats import read_arrays
from cdeeponet.files.paths import PathLike

Keys = str | Sequence[str] | None

# (inputs, outputs), as the field names them.
_PAIRS = [("inputs", "outputs"), ("input", "output"), ("x", "y"), ("f", "u"), ("a", "u")]
_AXES = ("coords", "grid", "x", "y", "z", "t", "time")


class Contents:
    def __init__(self, path: PathLike) -> None:
        self.path, self.arrays = path, read_arrays(path)

    def __getitem__(self, key: str) -> Array:
        return self.arrays[self.spelled(key)]

    def spelled(self, key: str) -> str:
        """The key as the file has it: letter case matters only where it tells keys apart."""
        found = [key] if key in self.arrays else self.called(key)
        if len(found) != 1:
            raise DataError(f"{self.path}: {unknown('key', key, self.arrays)}")
        return found[0]

    def called(self, *names: str) -> list[str]:
        return [key for name in names for key in self.arrays if key.lower() == name.lower()]

    def keys(self, given: Keys) -> tuple[str, ...]:
        return tuple(map(self.spelled, [given] if isinstance(given, str) else given or ()))

    def ambiguous(self, part: str) -> DataError:
        listing = ", ".join(f"{key} {array.shape}" for key, array in self.arrays.items())
        return DataError(
            f"Cannot tell which array of {self.path} holds the {part}. It has {listing}. "
            f"Name it with {part}= in Python or --{part} on the command line."
        )

    def only(self, part: str) -> str:
        """The one table of a file that holds just the inputs or just the outputs."""
        found = self._tables() or list(self.arrays)
        if len(found) != 1:
            raise self.ambiguous(part)
        return found[0]

    def pair(
        self, inputs: tuple[str, ...], outputs: tuple[str, ...]
    ) -> tuple[tuple[str, ...], str]:
        """The keys of the inputs and of the outputs, completed where only one reading fits."""
        if len(self.arrays) == 1:
            raise DataError(
                f"{self.path} holds a single array. Give two files: the inputs, then the outputs."
            )
        given = {*inputs, *outputs}
        tables = [key for key in self._tables() if key not in given]
        if given:
            tables = [key for key in tables if len(self[key]) == len(self[(outputs or inputs)[0]])]
            if not (inputs and outputs) and len(tables) != 1:
                raise self.ambiguous("outputs" if inputs else "inputs")
            return inputs or (tables[0],), (outputs or tables)[0]
        for names in _PAIRS:
            found = self.called(*names)
            if len(found) == 2:
                alike = {key for key in tables if len(self[key]) == len(self[found[1]])}
                if alike == set(found):
                    return (found[0],), found[1]
        raise self.ambiguous("inputs")

    def inputs(self, keys: Sequence[str]) -> Inputs:
        if len(keys) == 1:
            return self[keys[0]]
        # MATLAB keeps a parameter with one value for each run as a row.
        n = max(len(self[key]) for key in keys)
        return {key: self[key].T if self[key].shape == (1, n) else self[key] for key in keys}

    def coords(self, keys: Sequence[str]) -> Any:
        arrays = [self[key].ravel() if _is_vector(self[key]) else self[key] for key in keys]
        return tuple(arrays) if len(arrays) > 1 else arrays[0] if arrays else None

    def find_coords(self, shape: tuple[int, ...], used: set[str]) -> tuple[str, ...]:
        """Arrays named like coordinates that fit the axes of one function's output."""
        named = [key for key in self.called(*_AXES) if key not in used]
        if whole := [key for key in named if key.lower() == "coords"]:
            return (whole[0],)
        vectors = [key for key in named if _is_vector(self[key]) and self[key].size in shape]
        found = [[key for key in vectors if self[key].size == size] for size in shape]
        if found and not found[-1] and shape[-1] <= 8:
            found.pop()  # channels
        if not all(found):
            return ()
        if len({self[key].tobytes() for keys in found for key in keys}) > len(
            set(shape[: len(found)])
        ):
            raise self.ambiguous("coords")
        return tuple(keys[shape[:i].count(shape[i]) % len(keys)] for i, keys in enumerate(found))

    def _tables(self) -> list[str]:
        reserved = self.called("coords", "mask", "sensors")
        return [
            k for k, array in self.arrays.items() if not _is_vector(array) and k not in reserved
        ]


def _is_vector(array: Array) -> bool:
    return array.ndim <= 2 and np.squeeze(array).ndim <= 1
