"""`cdeeponet inspect`: how a file will be read, or what a saved model is."""

import warnings
from pathlib import Path
from typing import Any

import click
import numpy as np

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.cli.arguments import take_reading
from cdeeponet.data.divergence import Plausible
from cdeeponet.data.schema import Schema
from cdeeponet.files import kinds, notes
from cdeeponet.files.assembly import assemble
from cdeeponet.files.meshes.choice import holds_meshes
from cdeeponet.files.opening import by_part, sides_as_saved
from cdeeponet.files.options import Options


def inspect(file: Path, **given: Any) -> None:
    if file.suffix.lower() == ".zip" and kinds.MODEL.holds(file):
        _show(_model(file))
        return
    parts = by_part(take_reading(given, file))
    for name, listing in _listings(parts[0]):
        click.echo(f"{name} holds")
        for key, about in listing.items():
            click.echo(f"  {key:<20} {about}")
    for reading in parts:
        click.echo(f"Its {reading.part} part is read as" if reading.part else "It is read as")
        _show(_data(reading), indent=2)


def _listings(reading: Options) -> list[tuple[str, dict[str, str]]]:
    if holds_meshes(reading):
        from cdeeponet.files.meshes.assembly import listing  # pandas is slow to import

        return [listing(reading)]
    return [(side.name, side.listing()) for side in sides_as_saved(reading)]


def _show(lines: dict[str, Any], indent: int = 0) -> None:
    for name, value in lines.items():
        click.echo(f"{' ' * indent}{name + ':':<13} {value}")


def _data(reading: Options) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=cd.CdeeponetWarning):  # in its notes
            data = assemble(reading)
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
    plausible = Plausible.of(sample)
    diverged = plausible.diverged(sample) if plausible else np.zeros(1, dtype=bool)
    return {
        "Functions": functions,
        **data.notes,
        **({"Diverged": sample.named(diverged)} if diverged.any() else {}),
        "Values": summary,
        "Missing": "some outputs, which are masked" if data.masked else "none",
    }


def _model(file: Path) -> dict[str, Any]:
    """From what is stored, so that it needs neither torch nor the model's plugins."""
    from cdeeponet.storage.archive import read_archive

    state = read_archive(file)
    scorer, rule = state["scorer"], state["rule"]
    schema, guarantee = Schema.restore(scorer["schema"]), scorer["guarantee"]
    groups = rule["scores"] if rule["kind"] == "split" else ()
    counts = [int(np.max(scores["readings"][0]["counts"])) for _, scores in groups]
    calibration = rule["kind"]
    if rule["kind"] == "full":
        calibration = (
            f"full conformal, on {np.max(rule['solved'].sum(0) + rule['diverged'])} functions"
        )
    if counts:
        calibration += f", on {sum(counts)} independent functions"
    return {
        "Model": state["origin"]["description"],
        **state["origin"]["notes"],
        **notes.of_schema(schema),
        "Guarantee": " ".join(map(str, [guarantee["name"], *guarantee["params"].values()])),
        "Score": "leave-one-out" if rule["kind"] == "full" else scorer["score"]["name"],
        "Calibration": calibration,
        "Packages": ", ".join(sorted(registry.packages_in(state))),
    }
