"""From the words of a command to the arguments of the API."""

import json
from pathlib import Path
from typing import Any

import click

import cdeeponet as cd
from cdeeponet.conformal.functionals import NAMES
from cdeeponet.conformal.guarantees import Guarantee, as_guarantee
from cdeeponet.files.contents import Contents


def guarantee_of(text: str) -> Guarantee:
    try:
        gamma = float(text)
    except ValueError:
        return as_guarantee(text)
    return cd.FractionOfPoints(gamma)


def take_calibration(given: dict[str, Any], file: Path) -> dict[str, Any]:
    """Remove the calibration options from `given`, as keywords for `calibrate`."""
    functional, bounds = given.pop("functional"), (given.pop("lowest"), given.pop("highest"))
    if functional is not None and functional not in NAMES and file.is_file():
        functional = Contents(file)[functional]
    return {
        "guarantee": guarantee_of(given.pop("guarantee")),
        "functional": functional,
        "bounds": None if bounds == (None, None) else bounds,
    }


def metrics_json(metrics: cd.Metrics) -> str:
    return json.dumps({"generator": "cdeeponet"} | metrics.as_dict()) + "\n"


def show(metrics: cd.Metrics, as_json: bool, before: str = "", after: str = "") -> None:
    click.echo(metrics_json(metrics) if as_json else f"{before}{metrics}\n{after}", nl=False)


def refuse_overwriting(out: Path, *read: Path | None) -> None:
    if any(path and path.resolve() == out.resolve() for path in read):
        raise cd.FileError(f"--out {out} would overwrite a file that this command reads.")
