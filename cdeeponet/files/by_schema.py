"""Later files, read in the way that a model's own data was."""

from dataclasses import replace
from typing import Any

from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.schema import Schema
from cdeeponet.errors import DataError
from cdeeponet.files import roles
from cdeeponet.files.array_side import ArraySide
from cdeeponet.files.assembly import assemble
from cdeeponet.files.evolving import assembly as evolving
from cdeeponet.files.meshes.choice import holds_meshes
from cdeeponet.files.opening import Opened
from cdeeponet.files.options import Options
from cdeeponet.files.regrouping import regroup


def read_like(schema: Schema, options: Options) -> OperatorData:
    return assemble(replace(options, schema=schema))


def read_query(schema: Schema, options: Options) -> tuple[Any, Any, dict[str, Any]]:
    """The inputs, the coordinates, and the labels and mask in a file that need hold no outputs."""
    options = replace(options, schema=schema)
    if options.evolves:
        return evolving.read_query(options)
    if holds_meshes(options):
        from cdeeponet.files.meshes import assembly  # pandas is slow to import

        return assembly.read_query(options)
    if options.outputs_path is not None:
        raise DataError("A second file is only for a table of parameters beside mesh files.")
    opened = Opened.of(options, ("inputs",))
    side, keys = opened.source, opened.options.labels
    inputs: Any = side.offer(slice(None))
    coords = side.coords_for_bands()
    labels: dict[str, Any] = {role: side.label(key) for role, key in keys.items() if key}
    if (
        coords is None
        and isinstance(side, ArraySide)
        and roles.is_unaligned(side.file, side.input_keys)
    ):
        points = side.file.in_memory("X1")
        inputs, coords, _, labels = regroup(
            schema.aligned_inputs(inputs)[0], points, points, labels
        )
    if options.mask:
        labels["mask"] = side.mask()
    return inputs, coords, labels
