"""Options from a TOML file, the settings of plugins, and the record that repeats a run."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from cdeeponet.cli.limits import read_limits
from cdeeponet.errors import SettingsError, unknown

KINDS = ("problem", "model", "head", "score")
RECORD = "record"


def read_config(context: click.Context, _: Any, path: Path | None) -> Any:
    """Makes the file's values the command's defaults. Returns the record in it, if any."""
    if path is None:
        return None
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read {path}: {error}") from None
    record = table.pop(RECORD, None)
    table.pop("generator", None)
    options = {
        key_of(option): option for option in context.command.params if option.name != "config"
    }
    defaults: dict[str, Any] = {}
    for key, value in table.items():
        if key in KINDS and isinstance(value, dict):
            context.meta.setdefault("settings", {})[key] = value = dict(value)
            key, value = "source" if key == "problem" else key, value.pop("name", None)
            if value is None:
                continue
        if (option := options.get(key.replace("-", "_"))) is None:
            raise SettingsError(f"{path}: {unknown('setting', key, options)}")
        defaults[str(option.name)] = _checked(path, option, value)
    context.default_map = defaults
    return record


def key_of(option: click.Parameter) -> str:
    return option.opts[0].removeprefix("--").replace("-", "_")


def _checked(path: Path, option: click.Parameter, value: Any) -> Any:
    """Click would turn 2.5 into 2 and true into 1."""
    if option.multiple:
        return [
            _single(path, option, item) for item in (value if isinstance(value, list) else [value])
        ]
    if option.name == "split" and isinstance(value, list):
        value = ",".join(map(str, value))
    return _single(path, option, value)


def _single(path: Path, option: click.Parameter, value: Any) -> Any:
    if option.callback is read_limits and type(value) in (int, float):
        return str(value)
    kinds = {"integer": (int,), "float": (int, float), "boolean": (bool,), "text": (str, float)}
    if type(value) not in kinds.get(option.type.name, (str,)):
        raise SettingsError(f"{path}: {key_of(option)} = {value!r} is no {option.type.name}.")
    names_a_file = option.name == "source" and bool(Path(value).suffix or "/" in value)
    names_a_file |= option.name in ("coords", "cells") and (path.parent / str(value)).is_file()
    if option.type.name == "path" or names_a_file:
        return str(path.parent / value)
    return value


def read_settings(context: click.Context, _: Any, assignments: Iterable[str]) -> dict[str, Any]:
    """From the file's tables and then from each `--set model.width=128`."""
    settings: dict[str, Any] = {kind: {} for kind in KINDS} | context.meta.get("settings", {})
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        *keys, last = name.strip().split(".")
        if not (equals and keys and keys[0] in KINDS):
            raise SettingsError(
                f"--set takes KIND.NAME=VALUE, with a kind among {', '.join(KINDS)}; "
                f"got {assignment!r}."
            )
        table = settings
        for key in keys:
            if not isinstance(table.get(key), dict):  # a name becomes a table that holds it
                table[key] = {"name": table[key]} if key in table else {}
            table = table[key]
        try:
            table[last] = tomllib.loads(f"value = {text}")["value"]
        except ValueError:
            table[last] = text
    return settings
