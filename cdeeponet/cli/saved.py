"""The commands that use a saved model: predict, evaluate, calibrate, update and export."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import cdeeponet as cd
from cdeeponet.cli.arguments import refuse_overwriting, show, take_calibration, take_reading
from cdeeponet.cli.limits import Limits, limits_of
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.rounded_copy import require_same_digits
from cdeeponet.errors import warn
from cdeeponet.files import kinds
from cdeeponet.files.by_schema import read_like, read_query
from cdeeponet.files.options import Options
from cdeeponet.files.writing import BANDS, place_of, prepare

_QUESTIONS = {"exceeds": "above", "falls_below": "below"}


def predict(
    model: Path, file: Path, out: Path, alpha: float, delta: float | None, **given: Any
) -> None:
    refuse_overwriting(out, model, file, given["outputs_path"])
    folder = prepare(out)
    BANDS.require_replaceable(out)
    calibrated = cd.load(model, device=given["device"])
    inputs, coords, labels = read_query(calibrated.scorer.schema, take_reading(given, file))
    limits = {name: limits_of(given[name]) for name in _QUESTIONS if given[name]}
    band = calibrated.predict(inputs, coords, alpha, delta, **labels, spool=folder)
    answers = {question: _answers(band, question, limit) for question, limit in limits.items()}
    refuse_overwriting(place_of(band, out), file, given["outputs_path"])
    band.save(out, **answers)
    click.echo(band.promise)
    for question, answer in answers.items():
        limit = "its limit" if isinstance(limits[question], dict) else f"{limits[question]:g}"
        asked = f"Is the {band.subject} {_QUESTIONS[question]} {limit}"
        where = " at any of these points" if band.domain.size > 1 else ""
        click.echo(f"{asked}{where}? {_counted(answer, band.names)}")
    click.echo(f"Wrote bands for {len(band.center)} functions to {place_of(band, out)}")


def evaluate(
    alpha: float, delta: float | None, as_json: bool, report: Path | None, **given: Any
) -> None:
    if report:
        kinds.REPORT.require_replaceable(report)
    calibrated, data, _ = open_with_runs(given)
    show(
        calibrated.report(data, report, alpha, delta)
        if report
        else calibrated.evaluate(data, alpha, delta),
        as_json,
    )


def calibrate(out: Path, shift_to: Path | None, **given: Any) -> None:
    refuse_overwriting(out, given["file"], given["outputs_path"], shift_to)
    kinds.MODEL.require_replaceable(out)
    with cd.together() as group:
        earlier, data, reading = open_with_runs(given)
        given_runs, marked = len(data), bool(data.trains_only.any())
        operator = earlier.operator
        require_same_digits(earlier, earlier.aligned(data))
        if isinstance(earlier.rule, Full):
            from cdeeponet.one_step import for_calibrating_again  # which loads torch

            operator = for_calibrating_again(earlier, data)
        data = operator.unseen(data.assuming(earlier.scorer.schema.equal_inputs))
        inputs = shift_to and read_query(earlier.scorer.schema, Options(shift_to))[0]
        options = take_calibration(given, reading)
        calibrated = cd.calibrate(operator, data, shift_to=inputs, **options)
        calibrated.save(out)
        if earlier.scorer.bounds is not None and calibrated.scorer.bounds is None:
            warn("The earlier bounds are gone. Give --lowest or --highest again to keep them.")
        if group.is_main:
            units = len(data.assuming(calibrated.scorer.schema.equal_inputs).representatives)
            independent = f", of which {units} are independent" if units < len(data) else ""
            if trained := given_runs - len(data):
                click.echo(
                    f"Left out the {trained} of {given_runs} functions that it was trained on"
                    f"{' or that are marked trains_only' * marked}."
                )
            click.echo(f"{calibrated} on {len(data)} functions{independent}. Wrote {out}")
            if units < (needed := cd.plan(0.05)):
                warn(f"A 95% band needs {needed} independent functions, and will be infinite.")


def update(
    out: Path, alpha: float | None, rate: float | None, issued_by: Path | None, **given: Any
) -> None:
    refuse_overwriting(out, given["file"], given["outputs_path"])
    kinds.MODEL.require_replaceable(out)
    calibrated, data, _ = open_with_runs(given)
    issuer = cd.load(issued_by, device=given["device"]) if issued_by else None
    updated = calibrated.update(data, alpha, rate, issued_by=issuer)
    updated.save(out)
    assert isinstance(updated.rule, Online)
    click.echo(f"Followed {len(data)} functions at alpha={updated.rule.alpha}, and wrote {out}")


def export(model: Path, out: Path, alpha: float, delta: float | None) -> None:
    cd.load(model, device="cpu").export(out, alpha, delta)
    click.echo(f"Wrote {out}, which gives the band of predict in ONNX Runtime.")


def _answers(band: cd.Band, question: str, limits: Limits) -> cd.Array:
    """For each function and output; empty for an output that has no limit."""
    asked: cd.Array = getattr(band, question)(limits)
    if not isinstance(limits, dict):
        return asked
    found = np.full((len(asked), band.channels), "", dtype=asked.dtype)
    found[:, [band.names.channel_called(name, band.channels) for name in limits]] = asked
    return found.reshape(len(found), *band.center.shape[1 + len(band.domain.shape) :])


def _counted(answers: cd.Array, names: cd.Names) -> str:
    """How often each answer was given, for each output."""
    columns, found = answers.reshape(len(answers), -1).T, []
    for channel, own in enumerate(columns):
        if not own[0]:
            continue
        counts = zip(*np.unique(own, return_counts=True), strict=True)
        name = f"{names.channel(channel, len(columns))}: " if len(columns) > 1 else ""
        found.append(name + ", ".join(f"{n} {word}" for word, n in counts))
    return "; ".join(found)


def open_with_runs(given: dict[str, Any]) -> tuple[cd.Calibrated, cd.OperatorData, Options]:
    calibrated = cd.load(given["model"], device=given["device"])
    reading = take_reading(given, given["file"])
    return calibrated, read_like(calibrated.scorer.schema, reading), reading
