"""`cdeeponet predict`: bands from a saved model."""

from pathlib import Path

import click

import cdeeponet as cd
from cdeeponet.conformal.layout import Layout
from cdeeponet.data.query import Inputs
from cdeeponet.files.contents import Contents
from cdeeponet.files.writing import write_band


def predict_file(
    model: Path,
    file: Path,
    out: Path,
    inputs: list[str],
    coords: list[str],
    alpha: float,
    device: str | None,
) -> None:
    if out.resolve() in (model.resolve(), file.resolve()):
        raise cd.FileError(f"--out {out} would overwrite a file that this command reads.")
    calibrated, contents = cd.load(model, device=device), Contents(file)
    layout = calibrated.layout
    if not coords:
        known = layout.names.coords or ("coords",)
        coords = list(known) if all(map(contents.called, known)) else []
    band = calibrated.predict(_inputs(contents, layout, inputs), contents.coords(coords), alpha)
    write_band(band, out)
    click.echo(f"{band.promise}\nWrote bands for {len(band.center)} functions to {out}")


def _inputs(contents: Contents, layout: Layout, keys: list[str]) -> Inputs:
    """The arrays that were named, or have the names they had in training, or alone fit."""
    if len(layout.shapes) > 1:
        return contents.inputs(keys or list(layout.shapes))
    ((name, shape),) = layout.shapes.items()
    fitting = [
        key
        for key, array in contents.arrays.items()
        if array.shape[1:] == shape and key != layout.names.outputs
    ]
    keys = keys or contents.called(*layout.names.inputs or [name]) or fitting
    if len(keys or contents.arrays) != 1:
        keys = [key for key in keys if key in contents.called("input", "x", "f", "a")]
        if len(keys) != 1:
            raise contents.ambiguous("inputs")
    array = contents[(keys or list(contents.arrays))[0]]
    return array if name == "inputs" else {name: array}
