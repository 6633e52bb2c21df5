"""How a file was read, in words: what each column or array was used for."""

from collections import defaultdict

from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.evolution import Evolution
from cdeeponet.data.labelled import Labels
from cdeeponet.data.labels import TRAINS_ONLY
from cdeeponet.data.matching import listed
from cdeeponet.data.meshes.intake import NO_PARAMETERS
from cdeeponet.data.meshes.layout import times_in_words
from cdeeponet.data.schema import Schema
from cdeeponet.files.pairing import Pairing

_MOST_NAMES = 60


def of_reading(
    data: OperatorData, located: bool, pairing: Pairing, unused: dict[str, str]
) -> dict[str, str]:
    names = data.names
    lines = of_schema(Schema.of(data), located)
    if pairing.source is not pairing.target:
        lines["Paired"] = f"on {names.ids or 'their row labels'}" if pairing.by_id else "row by row"
    if names.ids and not pairing.by_id:
        lines["Ids"] = names.ids
    for role in ("mask", "groups", "clusters", "weights"):
        if key := getattr(names, role):
            lines[role.capitalize()] = key
    if marked := int(data.trains_only.sum()):
        lines["Only to train"] = f"{marked} runs, by the column {TRAINS_ONLY}"
        unused = {name: why for name, why in unused.items() if name != TRAINS_ONLY}
    if unused:
        lines["Not used"] = with_reasons(unused)
    if left_out := pairing.left_out():
        lines["Left out"] = "; ".join(left_out)
    return lines


def of_schema(schema: Schema, located: bool = True) -> dict[str, str]:
    """What a model takes and gives."""
    names, single = schema.names, len(schema.shapes) == len(schema.names.inputs) == 1
    inputs = [
        _columns(schema.inputs.get(key, Labels()))
        or f"{names.inputs[0] if single else key} {shape}"
        for key, shape in schema.shapes.items()
        if key != NO_PARAMETERS
    ]
    if schema.meshes:
        inputs += [*(f"{name} on the mesh" for name in schema.meshes.fields), "the mesh itself"]
    if schema.outputs.separate and schema.outputs.columns:
        outputs = listed([names.label(own) for own in names.channels], _MOST_NAMES)
        outputs += ", each in its own units" * (schema.channels > 1)
    else:
        outputs = _columns(schema.outputs) or names.label(names.outputs)
        if not (schema.meshes or _columns(schema.outputs)):
            outputs += f" {schema.output_shape}"
        if names.channels:
            outputs += f", channels {listed(names.channels, _MOST_NAMES)}"
        elif schema.outputs.separate:
            outputs += ", each in its own units"
    lines = {"Inputs": ", ".join(inputs), "Outputs": outputs}
    if schema.evolution:
        lines["Forecast"] = _forecast(schema.evolution, schema.output_shape[0])
    if schema.mesh_kind:
        return lines | {"Mesh": _mesh(schema, schema.mesh_kind["at"])}
    return lines | (
        {"Points": _points(schema, located)} if not schema.grid or schema.grid.shape else {}
    )


def _forecast(evolution: Evolution, length: int) -> str:
    words = f"{length} states from {evolution.past}"
    words += f", {evolution.step:g} apart" if evolution.step else ", at uneven times"
    if driving := evolution.keys.get("driving"):
        words += f", driven by {listed(driving)}"
    return words + ", in windows of one record" * bool(evolution.window)


def with_reasons(unused: dict[str, str]) -> str:
    by_reason = defaultdict(list)
    for name, why in unused.items():
        by_reason[why].append(name)
    return "; ".join(
        listed(own, _MOST_NAMES) + f" ({why})" * bool(why) for why, own in by_reason.items()
    )


def _columns(labels: Labels) -> str:
    columns = labels.columns
    if not columns or not labels.binding:
        return ""
    if not labels.separate:
        functions = "a function" if len(labels.axes) < 2 else "functions"
        points = len(columns) // _channels(labels)
        return f"{columns[0]} to {columns[-1]}, as {functions} at {points} points"
    shown = [
        listed([name]) + f" ({listed(labels.categories[name], 6)})"
        if name in labels.categories
        else listed([name])
        for name in columns
    ]
    return ", ".join(shown[:_MOST_NAMES]) + (
        f" and {len(shown) - _MOST_NAMES} more" if shown[_MOST_NAMES:] else ""
    )


def _channels(labels: Labels) -> int:
    ticks = labels.axes[1].ticks if len(labels.axes) > 1 else None
    return 1 if ticks is None else len(ticks)


def _mesh(schema: Schema, at: str) -> str:
    if layout := schema.meshes:
        words = "the same cells with moving nodes" if layout.cells else "each run's own"
        times = layout.times
    else:
        assert schema.grid and schema.grid.mesh
        words, times = f"one for all runs, of {schema.grid.mesh.description}", schema.grid.times
    return f"{words}; outputs at the {at}" + ("" if times is None else f", {times_in_words(times)}")


def _points(schema: Schema, located: bool) -> str:
    grid, names = schema.grid, schema.names
    if grid is None:
        return "each function's own"
    if grid.coords is None or not located:
        return "no coordinates found, so evenly spaced from 0 to 1"
    spans = zip(grid.points.min(axis=(0, 1)), grid.points.max(axis=(0, 1)), strict=True)
    return ", ".join(
        f"{names.label(names.axis(i, grid.dimension))} from {low:.6g} to {high:.6g}"
        for i, (low, high) in enumerate(spans)
    )
