"""Later files, read in the way that a model's own data was."""

from dataclasses import replace
from itertools import product
from typing import Any

from cdeeponet.conformal.layout import Layout
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.query import Query
from cdeeponet.files import roles
from cdeeponet.files.assembly import Assembly
from cdeeponet.files.regrouping import regroup


def like(layout: Layout, given: Assembly) -> Assembly:
    """With the model's keys and layout wherever none are given and the file has them."""
    names, found = layout.names, {}
    options: dict[str, Any] = names.reading | {"equal_inputs": layout.equal_inputs}
    given = replace(given, **{k: v for k, v in options.items() if getattr(given, k) is None})
    for role in ("inputs", "outputs", "coords", "mask", "groups", "clusters", "weights"):
        known = getattr(names, role)
        if role == "outputs" and known == ",".join(names.channels):
            known = names.channels
        file = given.source if role == "inputs" else given.target
        shape = {"inputs": layout.shapes.get("inputs"), "outputs": layout.output_shape}.get(role)
        if file.whole and file.shape(file.whole)[1:] == shape:  # whatever its columns are called
            known = (file.whole,)
        wanted = [known] if isinstance(known, str) else known
        present = wanted and all(k in file.variables or len(file.called(k)) == 1 for k in wanted)
        if present and not getattr(given, role):
            found[role] = known
    for file, columns in product((given.source, given.target), names.columns):
        file.variables = {key: own.ordered_as(columns) for key, own in file.variables.items()}
    opened: Any = {"path": given.source, "outputs_path": given.outputs_path and given.target}
    return replace(given, **found, **opened, part=None, grid=layout.grid)


def read_like(layout: Layout, given: Assembly) -> OperatorData:
    data = like(layout, given).data()
    data.query = Query(_renamed(layout, data.inputs), data.domain)
    return data


def read_query(layout: Layout, given: Assembly) -> tuple[Any, Any, dict[str, Any]]:
    """The inputs, the coordinates, and the labels and mask in a file that need hold no outputs."""
    remembered = like(layout, given)
    file = remembered.source
    keys = file.keys(remembered.inputs) or _input_keys(layout, remembered)
    inputs = _renamed(layout, remembered.input_arrays(keys))
    coord_keys = file.keys(remembered.coords) or file.called("coords")[:1]
    coords = roles.coords_of(file, coord_keys, layout.grid.shape if layout.grid else ())
    names = ("groups", "clusters", "weights")
    labels = {name: remembered.label(getattr(remembered, name)) for name in names}
    if coords is None and roles.is_unaligned(file, keys):
        points = file.in_memory("X1")
        inputs, coords, _, labels = regroup(inputs, points, points, labels)
    if given.mask:
        labels["mask"] = remembered.coming_mask(given.mask, layout.channel_axis)
    return inputs, coords, labels


def _input_keys(layout: Layout, given: Assembly) -> tuple[str, ...]:
    """Those that have the model's names, or the one array that fits."""
    file = given.source
    if len(layout.shapes) > 1:
        return file.keys(list(layout.shapes))
    ((name, shape),) = layout.shapes.items()
    own = slice(-1) if given.runs_last else slice(1, None)
    others = [key for key in file.variables if key != layout.names.outputs]
    found = file.called(name) or [key for key in others if file.shape(key)[own] == shape]
    if len(found) > 1:
        found = [key for key in found if key in file.called("input", "x", "f", "a")]
    if len(found := found or ([file.whole] if file.whole else list(file.variables))) != 1:
        raise file.ambiguous("inputs")
    return (found[0],)


def _renamed(layout: Layout, inputs: Any) -> Any:
    """Under the model's names, which may differ in letter case."""
    if not isinstance(inputs, dict):
        name = next(iter(layout.shapes))
        return inputs if name == "inputs" or len(layout.shapes) > 1 else {name: inputs}
    known = {name.lower(): name for name in layout.shapes}
    return {k if k in layout.shapes else known.get(k.lower(), k): v for k, v in inputs.items()}
