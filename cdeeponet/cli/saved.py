"""The commands that use a saved model: predict, evaluate, calibrate and update."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import cdeeponet as cd
from cdeeponet.cli.arguments import refuse_overwriting, show, take_calibration
from cdeeponet.conformal.layout import Layout
from cdeeponet.data.query import Inputs
from cdeeponet.files.contents import Contents
from cdeeponet.files.reading import assemble
from cdeeponet.files.writing import write_band


def predict(
    model: Path,
    file: Path,
    out: Path,
    device: str | None,
    alpha: float,
    delta: float | None,
    **given: Any,
) -> None:
    refuse_overwriting(out, model, file)
    calibrated, contents = cd.load(model, device=device), Contents(file)
    layout = calibrated.scorer.layout
    keys = _remembered(given, layout, contents)
    band = calibrated.predict(
        _inputs(contents, layout, keys["inputs"]),
        contents.coords(contents.keys(keys["coords"]) or contents.called("coords")),
        alpha,
        delta,
        **{name: contents[keys[name]] for name in ("groups", "weights") if keys[name]},
    )
    answers = {
        question: getattr(band, question)(given[question])
        for question in ("exceeds", "falls_below")
        if given[question] is not None
    }
    write_band(band, out, **answers)
    click.echo(band.promise)
    for question, answer in answers.items():
        counts = zip(*np.unique(answer, return_counts=True), strict=True)
        click.echo(
            f"{question} {given[question]}: {', '.join(f'{n} {word}' for word, n in counts)}"
        )
    click.echo(f"Wrote bands for {len(band.center)} functions to {out}")


def evaluate(alpha: float, delta: float | None, as_json: bool, **given: Any) -> None:
    calibrated, data = _open(**given)
    show(calibrated.evaluate(data, alpha, delta), as_json)


def calibrate(out: Path, score: str | None, shift_to: Path | None, **given: Any) -> None:
    refuse_overwriting(out, given["file"], given["outputs_path"], shift_to)
    options = take_calibration(given, given["file"])
    earlier, data = _open(**given)
    inputs = shift_to and _inputs(Contents(shift_to), Layout.of(data), [])
    calibrated = cd.calibrate(earlier.operator, data, score, shift_to=inputs, **options)
    calibrated.save(out)
    click.echo(f"Calibrated on {len(data)} functions, and wrote {out}")


def update(out: Path, alpha: float | None, rate: float | None, **given: Any) -> None:
    refuse_overwriting(out, given["file"], given["outputs_path"])
    calibrated, data = _open(**given)
    calibrated.update(data, alpha, rate).save(out)
    click.echo(f"Followed {len(data)} functions, and wrote {out}")


def _open(
    model: Path, file: Path, outputs_path: Path | None, device: str | None, **given: Any
) -> tuple[cd.Calibrated, cd.OperatorData]:
    calibrated, source = cd.load(model, device=device), Contents(file)
    target = Contents(outputs_path) if outputs_path else source
    layout = calibrated.scorer.layout
    keys = _remembered(given, layout, target)
    data = assemble(source, target, **keys)
    if data.coords is None and layout.grid and data.outputs.shape[1:] == layout.output_shape:
        data = assemble(source, target, **keys, grid=layout.grid.coords)
    return calibrated, data


def _remembered(given: dict[str, Any], layout: Layout, contents: Contents) -> dict[str, Any]:
    """The keys that were given, or else those of calibration if this file has them."""
    keys = dict(given)
    for part, known in vars(layout.names).items():
        wanted = [known] if isinstance(known, str) else known
        if part in keys and not keys[part] and wanted and all(map(contents.called, wanted)):
            keys[part] = known
    return keys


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
