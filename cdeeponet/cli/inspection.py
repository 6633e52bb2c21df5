"""`cdeeponet inspect`: how a file will be read, or what a saved model is."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import cdeeponet as cd
from cdeeponet.cli.arguments import take_reading
from cdeeponet.files import kinds
from cdeeponet.files.assembly import Assembly


def inspect(file: Path, **given: Any) -> None:
    if file.suffix.lower() == ".zip" and kinds.MODEL.holds(file):
        _show(_model(file))
        return
    parts = take_reading(given, file).by_part()
    contents = parts[0].path
    click.echo(f"{file} holds")
    for key, variable in contents.variables.items():
        more = f", axes {', '.join(variable.dims)}" * bool(variable.dims)
        more += f", in {variable.units}" * bool(variable.units)
        click.echo(f"  {key:<20} {contents.shape(key)} {variable.values.dtype}{more}")
    for reading in parts:
        click.echo(f"Its {reading.part} part is read as" if reading.part else "It is read as")
        _show(_data(reading), indent=2)


def _show(lines: dict[str, Any], indent: int = 0) -> None:
    for name, value in lines.items():
        click.echo(f"{' ' * indent}{name + ':':<13} {value}")


def _data(reading: Assembly) -> dict[str, Any]:
    try:
        data = reading.data()
    except cd.DataError as error:
        return {"Not yet": error}
    units, sample = len(data.representatives), data.block(slice(max(1, 2**20 // data.domain.size)))
    values = sample.values[sample.observed]
    return {
        "Functions": f"{len(data)}" + f", of which {units} are independent" * (units < len(data)),
        **_shapes(data.names, data.query.shapes, data.shape[1:], data.domain),
        "Values": f"{values.min():.6g} to {values.max():.6g}, mean {values.mean():.6g}"
        + f" (of the first {len(sample)} functions)" * (len(sample) < len(data)),
        "Missing": "some outputs, which are masked" if data.masked else "none",
    }


def _shapes(
    names: cd.Names, shapes: dict[str, Any], output: Any, domain: cd.Domain | None
) -> dict[str, Any]:
    keys = names.inputs if len(names.inputs) == len(shapes) == 1 else shapes
    where = "each function's own"
    if domain is not None and domain.shared:
        spans = zip(domain.points.min(axis=(0, 1)), domain.points.max(axis=(0, 1)), strict=True)
        where = ", ".join(
            f"{names.label(names.axis(i, domain.dimension))} from {low:.6g} to {high:.6g}"
            for i, (low, high) in enumerate(spans)
        )
        where += " (no coordinates found)" * (domain.coords is None)
    return {
        "Inputs": ", ".join(f"{k} {s}" for k, s in zip(keys, shapes.values(), strict=True)),
        "Outputs": f"{names.label(names.outputs)} {output}"
        + f", channels {', '.join(names.channels)}" * bool(names.channels),
        "Points": where,
    }


def _model(file: Path) -> dict[str, Any]:
    """From what is stored, so that it needs neither torch nor the model's plugins."""
    from cdeeponet.conformal.layout import Layout
    from cdeeponet.storage.archive import read_archive

    state = read_archive(file)
    scorer, rule = state["scorer"], state["rule"]
    layout, guarantee = Layout.restore(scorer["layout"]), scorer["guarantee"]
    groups = rule["scores"] if rule["kind"] == "split" else ()
    counts = [int(np.max(scores["readings"][0]["counts"])) for _, scores in groups]
    return {
        "Model": state["origin"]["description"],
        **state["origin"]["notes"],
        **_shapes(layout.names, layout.shapes, layout.output_shape, layout.grid),
        "Guarantee": " ".join(map(str, [guarantee["name"], *guarantee["params"].values()])),
        "Score": scorer["score"]["name"],
        "Calibration": rule["kind"] + f", on {sum(counts)} independent functions" * bool(counts),
        "Packages": ", ".join(sorted(_packages(state))),
    }


def _packages(node: Any) -> set[str]:
    if isinstance(node, dict) and node.keys() == {"name", "package", "params"}:
        return {node["package"]}
    children = node.values() if isinstance(node, dict) else node if isinstance(node, tuple) else ()
    return set().union(*map(_packages, children))
