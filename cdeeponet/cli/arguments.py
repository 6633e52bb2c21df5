"""From the words of a command to the arguments of the API."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import cdeeponet as cd
from cdeeponet.cli.limits import limits_of
from cdeeponet.conformal.functionals import NAMES
from cdeeponet.conformal.guarantees import Guarantee, as_guarantee
from cdeeponet.errors import unknown
from cdeeponet.files.formats import holds_tables
from cdeeponet.files.meshes.choice import holds_meshes
from cdeeponet.files.opening import contents_of
from cdeeponet.files.options import Options


def guarantee_of(text: str) -> Guarantee:
    measure, _, number = text.rpartition(":")
    try:
        gamma = float(number)
    except ValueError:
        return as_guarantee(text)
    return cd.FractionOfPoints(gamma, measure or "points")


def take_reading(given: dict[str, Any], file: Path) -> Options:
    own = {field.name for field in fields(Options)} - {"low_fidelity"}
    return Options(file, **{name: given[name] for name in own & given.keys()})


def take_calibration(given: dict[str, Any], reading: Options) -> dict[str, Any]:
    """The keywords for `calibrate`."""
    functional = given["functional"]
    if (
        functional not in (None, *NAMES)
        and reading.path.exists()
        and not (holds_meshes(reading) or holds_tables(reading.path))
    ):
        file = contents_of(reading.path, reading)
        if not file.called(functional):
            raise cd.SettingsError(unknown("functional", functional, [*NAMES, *file.variables]))
        functional = file.field(functional)
    lowest, highest = limits_of(given["lowest"]), limits_of(given["highest"])
    score, settings = given["score"], given["settings"]["score"]
    if settings and not score:
        raise cd.SettingsError("The settings of a score need its name too: pass --score.")
    return {
        "score": score and cd.resolve(cd.ScoreFunction, score, **settings),
        "guarantee": guarantee_of(given["guarantee"]),
        "functional": functional,
        "bounds": None if lowest is None and highest is None else (lowest, highest),
    }


def metrics_json(metrics: cd.Metrics) -> str:
    return json.dumps({"generator": "cdeeponet"} | metrics.as_dict()) + "\n"


def show(metrics: cd.Metrics, as_json: bool, before: str = "", after: str = "") -> None:
    click.echo(metrics_json(metrics) if as_json else f"{before}{metrics}\n{after}", nl=False)


def refuse_overwriting(out: Path, *read: Path | None) -> None:
    if any(path and path.resolve() == out.resolve() for path in read):
        raise cd.FileError(f"--out {out} would overwrite a file that this command reads.")
