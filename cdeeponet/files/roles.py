"""Which arrays of a file are the inputs, the outputs and the coordinates."""

from collections.abc import Collection, Iterable

from cdeeponet.data.matching import folded
from cdeeponet.data.schema import Schema
from cdeeponet.errors import DataError
from cdeeponet.files.contents import Contents

# (inputs, outputs), as the field names them.
_PAIRS = [("inputs", "outputs"), ("input", "output"), ("f", "u"), ("a", "u"), ("x", "y")]
_STUDIES = [
    (inputs, outputs) for inputs in ("params", "parameters", "mu") for outputs in ("snapshots", "u")
]
"""More of them, which are sought among arrays only."""
OUTPUTS = {outputs for _, outputs in _PAIRS}
_AXES = ("coords", "grid", "x", "y", "z", "t", "time")


def only(file: Contents, role: str, others: Collection[str]) -> str:
    """The one array of a file that holds just the inputs or just the outputs."""
    found = _tables(file, others) or list(file.variables)
    if len(found) != 1:
        raise file.ambiguous(role)
    return found[0]


def pair_among(names: Iterable[str]) -> tuple[str, str] | None:
    """Two that are named like inputs and outputs."""
    spelled = {folded(name): name for name in names}
    pairs = ((spelled[a], spelled[b]) for a, b in _PAIRS if a in spelled and b in spelled)
    return next(pairs, None)


def pair(
    file: Contents, inputs: tuple[str, ...], outputs: tuple[str, ...], others: Collection[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys of the inputs and of the outputs, completed where only one reading fits.

    `others` are keys that have another role.
    """
    if (
        not (inputs and outputs)
        and sum(v.values.dtype.kind != "U" for v in file.variables.values()) == 1
    ):
        raise DataError(
            f"{file.path} holds a single array. Give two files: the inputs, then the outputs."
        )
    if both := {*inputs} & {*outputs}:
        raise DataError(f"{both.pop()!r} is given as both the inputs and the outputs.")
    if not inputs and file.called("y") and is_unaligned(file, [*file.called("X0"), *outputs]):
        return tuple(file.called("X0")), outputs or tuple(file.called("y"))
    tables = [key for key in _tables(file, others) if key not in (*inputs, *outputs)]

    def alike(other: str) -> list[str]:
        return [key for key in tables if file.shape(key)[:1] == file.shape(other)[:1]]

    if inputs or outputs:
        found = tuple(alike((outputs or inputs)[0]))
        if not (inputs and outputs) and len(found) != 1:
            raise file.ambiguous("outputs" if inputs else "inputs")
        return inputs or found, outputs or found
    for names in (*_PAIRS, *_STUDIES):
        named = file.called(*names)
        is_plain = names[0].startswith("input") or names in _STUDIES
        is_spelled_out = is_plain and {*tables} <= {*named}  # one may be a vector
        if len(named) == 2 and (is_spelled_out or {*named} in ({*tables}, {*alike(named[1])})):
            return (named[0],), (named[1],)
    raise file.ambiguous("inputs")


def of_model(file: Contents, role: str, schema: Schema, runs_last: bool | None) -> tuple[str, ...]:
    """The keys that a model's own data had for a role; for its input, else the array that fits."""
    names = schema.names
    choices: list[Collection[str]] = [[names.outputs], names.channels]
    if role == "inputs":
        columns = [name for key, own in schema.inputs.items() for name in own.columns or [key]]
        choices = [names.inputs, schema.shapes, columns]
    for keys in choices:
        if keys and all(key in file.variables or len(file.called(key)) == 1 for key in keys):
            return tuple(map(file.spelled, keys))
    if role == "outputs":
        return ()
    if len(schema.shapes) > 1:
        return tuple(map(file.spelled, schema.shapes))  # which names the one that it lacks
    (shape,) = schema.shapes.values()
    own = slice(-1) if runs_last else slice(1, None)
    found = [
        key for key in file.variables if key != names.outputs and file.shape(key)[own] == shape
    ]
    if len(found) > 1:
        found = [key for key in found if key in file.called("input", "x", "f", "a")]
    return tuple(found[:1]) if len(found) == 1 else ()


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
    sizes = axis_sizes(file, used)
    found = [[key for key in sizes if sizes[key] == size] for size in shape]
    if found and not found[-1] and shape[-1] <= 8:
        found.pop()  # channels
    if not all(found):
        return ()
    distinct = {file.in_memory(key).tobytes() for keys in found for key in keys}
    if len(distinct) > len(set(shape[: len(found)])):
        raise file.ambiguous("coords")
    return tuple(keys[shape[:i].count(shape[i]) % len(keys)] for i, keys in enumerate(found))


def axis_sizes(file: Contents, used: set[str]) -> dict[str, int]:
    """Of the vectors that are named like coordinates."""
    named = [key for key in file.called(*_AXES) if key not in used and file.is_vector(key)]
    return {key: max(file.shape(key), default=1) for key in named}


def _tables(file: Contents, others: Collection[str]) -> list[str]:
    reserved = file.called("coords", "mask", "sensors", *others)
    return [key for key in file.variables if not file.is_vector(key) and key not in reserved]
