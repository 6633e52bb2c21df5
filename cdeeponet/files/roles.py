"""Which arrays of a file are the inputs, the outputs and the coordinates."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cdeeponet.errors import DataError
from cdeeponet.files.contents import Contents

# (inputs, outputs), as the field names them.
_PAIRS = [("inputs", "outputs"), ("input", "output"), ("x", "y"), ("f", "u"), ("a", "u")]
_AXES = ("coords", "grid", "x", "y", "z", "t", "time")


def only(file: Contents, role: str) -> str:
    """The one table of a file that holds just the inputs or just the outputs."""
    found = [file.whole] if file.whole else _tables(file) or list(file.variables)
    if len(found) != 1:
        raise file.ambiguous(role)
    return found[0]


def pair(
    file: Contents, inputs: tuple[str, ...], outputs: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys of the inputs and of the outputs, completed where only one reading fits."""
    if sum(v.values.dtype.kind != "U" for v in file.variables.values()) == 1:
        raise DataError(
            f"{file.path} holds a single array. Give two files: the inputs, then the outputs."
        )
    if both := {*inputs} & {*outputs}:
        raise DataError(f"{both.pop()!r} is given as both the inputs and the outputs.")
    if not inputs and file.called("y") and is_unaligned(file, [*file.called("X0"), *outputs]):
        return tuple(file.called("X0")), outputs or tuple(file.called("y"))
    tables = [key for key in _tables(file) if key not in (*inputs, *outputs)]

    def alike(other: str) -> list[str]:
        return [key for key in tables if file.shape(key)[:1] == file.shape(other)[:1]]

    if inputs or outputs:
        found = tuple(alike((outputs or inputs)[0]))
        if not (inputs and outputs) and len(found) != 1:
            raise file.ambiguous("outputs" if inputs else "inputs")
        return inputs or found, outputs or found
    for names in _PAIRS:
        named = file.called(*names)
        if len(named) == 2 and {*named} in ({*tables}, {*alike(named[1])}):
            return (named[0],), (named[1],)
    raise file.ambiguous("inputs")


def is_unaligned(file: Contents, used: Iterable[str]) -> bool:
    """DeepXDE's layout with a row for each point: branch inputs X0 and trunk inputs X1.

    Not if the keys in use show that they are something else, such as two parameters.
    """
    found = file.called("X0", "X1")
    return len(found) == 2 and {*found} & {*used} == {found[0]}


def find_coords(file: Contents, shape: tuple[int, ...], used: set[str]) -> tuple[str, ...]:
    """Arrays named like coordinates that fit the axes of one function's output."""
    if whole := file.called("X1") if is_unaligned(file, used) else file.called("coords"):
        return (whole[0],)
    sizes = _axis_sizes(file, used)
    found = [[key for key in sizes if sizes[key] == size] for size in shape]
    if found and not found[-1] and shape[-1] <= 8:
        found.pop()  # channels
    if not all(found):
        return ()
    distinct = {file.in_memory(key).tobytes() for keys in found for key in keys}
    if len(distinct) > len(set(shape[: len(found)])):
        raise file.ambiguous("coords")
    return tuple(keys[shape[:i].count(shape[i]) % len(keys)] for i, keys in enumerate(found))


def runs_seem_last(
    file: Contents, inputs: Sequence[int], outputs: Sequence[int], used: set[str]
) -> bool:
    """MATLAB's habit: the last axes agree, and the first ones differ or fit a coordinate."""
    if min(len(inputs), len(outputs)) < 2 or inputs[-1] != outputs[-1]:
        return False
    sizes = _axis_sizes(file, used).values()
    return inputs[0] != outputs[0] or (outputs[0] in sizes and not {*sizes} & {*outputs[1:]})


def coords_of(file: Contents, keys: Sequence[str], shape: tuple[int, ...] = ()) -> Any:
    """Several vectors are the axes of a grid, unless `shape` shows them to be scattered points."""
    arrays = [file.in_memory(k).ravel() if file.is_vector(k) else file.in_memory(k) for k in keys]
    sizes = tuple(map(len, arrays))
    if len(arrays) > 1 and {*sizes} == {*shape[:1]} and sizes != shape[: len(sizes)]:
        return np.stack(arrays, axis=1)
    return tuple(arrays) if len(arrays) > 1 else arrays[0] if arrays else None


def _axis_sizes(file: Contents, used: set[str]) -> dict[str, int]:
    named = [key for key in file.called(*_AXES) if key not in used and file.is_vector(key)]
    return {key: max(file.shape(key), default=1) for key in named}


def _tables(file: Contents) -> list[str]:
    reserved = (*file.called("coords", "mask", "sensors"), file.whole)
    return [key for key in file.variables if not file.is_vector(key) and key not in reserved]
