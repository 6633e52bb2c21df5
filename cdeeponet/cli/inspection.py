"""`cdeeponet inspect`: how a file will be read, or what a saved model is."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import cdeeponet as cd
from cdeeponet import registry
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
        more = f", axes {', '.join(variable.dims)}" if variable.dims else ""
        if variable.units:
            more += f", in {variable.units}"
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
    functions = f"{len(data)}"
    if (units := len(data.representatives)) < len(data):
        functions += f", of which {units} are independent"
    sample = next(data.blocks())
    values = sample.values[sample.observed]
    summary = f"{values.min():.6g} to {values.max():.6g}, mean {values.mean():.6g}"
    if len(sample) < len(data):
        summary += f" (of the first {len(sample)} functions)"
    return {
        "Functions": functions,
        **_shapes(data.names, data.query.shapes, data.shape[1:], data.domain),
        "Values": summary,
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
        if domain.coords is None:
            where += " (no coordinates found)"
    outputs = f"{names.label(names.outputs)} {output}"
    if names.channels:
        outputs += f", channels {', '.join(names.channels)}"
    return {
        "Inputs": ", ".join(f"{k} {s}" for k, s in zip(keys, shapes.values(), strict=True)),
        "Outputs": outputs,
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
    calibration = rule["kind"]
    if counts:
        calibration += f", on {sum(counts)} independent functions"
    return {
        "Model": state["origin"]["description"],
        **state["origin"]["notes"],
        **_shapes(layout.names, layout.shapes, layout.output_shape, layout.grid),
        "Guarantee": " ".join(map(str, [guarantee["name"], *guarantee["params"].values()])),
        "Score": scorer["score"]["name"],
        "Calibration": calibration,
        "Packages": ", ".join(sorted(registry.packages_in(state))),
    }
