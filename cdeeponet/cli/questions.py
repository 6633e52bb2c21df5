"""The commands that ask a saved model one of the four questions."""

import re
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import stats

import cdeeponet as cd
from cdeeponet import questions
from cdeeponet.cli.limits import limits_of
from cdeeponet.cli.saved import open_with_runs
from cdeeponet.errors import unknown
from cdeeponet.files import kinds
from cdeeponet.files.by_schema import read_query
from cdeeponet.files.contents import Contents
from cdeeponet.files.options import Options
from cdeeponet.files.tables.bands import as_text
from cdeeponet.files.tables.opening import open_tables
from cdeeponet.files.variable import FileOptions
from cdeeponet.paths import replacing

_DISTRIBUTIONS = {
    "uniform": lambda low, high: (low, high),
    "normal": stats.norm,
    "lognormal": lambda mean, deviation: stats.lognorm(deviation, scale=np.exp(mean)),
    "loguniform": stats.loguniform,
}


def sensitivity(output: str | None, functional: str | None, seed: int, **given: Any) -> None:
    _answer(questions.sensitivity, given, output=output, functional=functional, seed=seed)


def failure(functional: str | None, delta: float, seed: int, **given: Any) -> None:
    limits = {name: limits_of(given.pop(name)) for name in ("exceeds", "falls_below")}
    _require_inputs(given)
    _answer(
        questions.failure_probability,
        given,
        functional=functional,
        delta=delta,
        seed=seed,
        **limits,
    )


def explain(
    measured: tuple[str, ...], noise: tuple[str, ...], alpha: float, seed: int, **given: Any
) -> None:
    measurement = {"measured": _measured(measured), "noise": limits_of(noise)}
    _answer(questions.explain, given, alpha=alpha, seed=seed, **measurement)


def suggest(count: int, alpha: float, seed: int, **given: Any) -> None:
    _require_inputs(given)
    _answer(questions.suggest, given, count=count, alpha=alpha, seed=seed)


def _answer(question: Any, given: dict[str, Any], **arguments: Any) -> None:
    out, plot = given["out"], given["plot"]
    for path, suffix in ((out, ".csv"), (plot, ".png")):
        if path and path.suffix.lower() != suffix:
            raise cd.FileError(f"{path} must end in {suffix}.")
    if out and out.exists():  # the user may have filled it in
        raise cd.FileError(f"{out} exists already. Choose another place for the result.")
    if plot:
        kinds.PICTURE.require_replaceable(plot)
    calibrated, runs, _ = open_with_runs(given)
    answer = question(calibrated, runs, inputs=_inputs(calibrated, given), **arguments)
    click.echo(answer)
    if out:
        _write(answer.table, out)
        click.echo(f"Wrote {out}")
    if plot:
        with replacing(plot) as scratch:
            answer.plot().savefig(scratch, dpi=120, metadata={"Software": "cdeeponet"})
        click.echo(f"Wrote {plot}")


def _write(table: pd.DataFrame, path: Path) -> None:
    texts = table.select_dtypes(exclude="number")
    with replacing(path) as scratch:
        safe = table.assign(**texts.map(as_text))
        safe.to_csv(scratch, header=list(map(as_text, table)), index=False)


def _require_inputs(given: dict[str, Any]) -> None:
    if not (given["vary"] or given["candidates"]):
        raise cd.SettingsError("Say which inputs this is about, with --vary or --candidates.")


def _inputs(calibrated: cd.Calibrated, given: dict[str, Any]) -> Any:
    if given["candidates"] and given["vary"]:
        raise cd.SettingsError("Give either --vary or --candidates, not both.")
    if given["candidates"]:
        return read_query(calibrated.schema, Options(given["candidates"]))[0]
    pairs = [text.rpartition("=") for text in given["vary"]]
    stated = {name.strip(): _distribution(text.strip()) for name, _, text in pairs}
    if "" in stated or len(stated) < len(pairs):
        raise cd.SettingsError("Give --vary once for each parameter, as in --vary load=1:5.")
    return stated or None


def _distribution(text: str) -> Any:
    """From 2, 1:5, normal(3,0.5) or steel,brass."""
    call = re.fullmatch(r"(\w+)\((.*),(.*)\)", text)
    if call and call[1].lower() not in _DISTRIBUTIONS:
        raise cd.SettingsError(unknown("distribution", call[1], _DISTRIBUTIONS))
    try:
        if call:
            return _DISTRIBUTIONS[call[1].lower()](float(call[2]), float(call[3]))
        return tuple(map(float, text.split(":"))) if ":" in text else float(text)
    except ValueError:
        return [own.strip() for own in text.split(",")]


def _measured(given: tuple[str, ...]) -> Any:
    """From a table or an array, or from values by name."""
    if len(given) > 1 or (
        not Path(given[0]).exists() and re.search(r"(^|=)\s*[-+.\deE]+$", given[0])
    ):
        return limits_of(given)
    if Path(given[0]).suffix.lower() == ".npy":
        file = Contents(given[0], FileOptions())
        (key,) = file.variables
        return file.in_memory(key)
    (table,), _ = open_tables(Path(given[0]), FileOptions(), ("outputs",))
    columns = {name: table.numbers(name) for name in table.columns}
    return columns if table.headed else np.column_stack(list(columns.values()))
