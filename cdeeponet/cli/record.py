"""What it takes to repeat a run, as a file for `--config`."""

import os
import platform
import zlib
from importlib import metadata
from pathlib import Path
from typing import Any

import click
import tomli_w

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.cli.config import KINDS, RECORD, key_of
from cdeeponet.errors import warn
from cdeeponet.parallel import current_group

_UNRECORDED = ("config", "settings", "out", "as_json")


def circumstances(parts: list[cd.OperatorData]) -> dict[str, Any]:
    """What a result depends on beside its options."""
    offers = registry.catalogue().entries.values()
    plugins = {entry.package for names in offers for entries in names.values() for entry in entries}
    installed = {
        d.name: d.version
        for name in sorted({*plugins, "numpy", "torch"})
        for d in metadata.distributions(name=name)
    }
    checksum = 0
    for data in parts:
        checksum = zlib.crc32(data.query.fingerprints.tobytes(), checksum)
        for block in data.blocks():
            checksum = zlib.crc32(block.values.tobytes(), checksum)
    return {
        "data": f"{checksum:08x}",
        "python": platform.python_version(),
        **installed,
        "processes": current_group().size,
    }


def warn_of_changes(earlier: Any, now: dict[str, Any]) -> None:
    if isinstance(earlier, dict) and (keys := [k for k, v in earlier.items() if now.get(k) != v]):
        warn(f"These differ from the recorded run, so the result may too: {', '.join(keys)}.")


def run_record(out: Path, found: dict[str, Any]) -> str:
    """Of the running command, with paths from `out`."""
    context = click.get_current_context()
    table: dict[str, Any] = {"generator": "cdeeponet"}

    def written(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(written, value))
        if isinstance(value, Path):
            return _from_folder(value.resolve(), out.resolve())
        return value

    for option in context.command.params:
        value = context.params.get(str(option.name))
        if option.name == "source" and value not in cd.names(cd.Problem):
            value = Path(str(value))
        if option.name == "coords" and value:
            value = [Path(key) if Path(key).is_file() else key for key in value]
        if option.name == "cells" and value and Path(value).is_file():
            value = Path(value)
        if option.name not in _UNRECORDED and value not in (None, [], ()):
            table[key_of(option)] = written(value)
    for kind in KINDS:
        if settings := context.params["settings"][kind]:
            name = table.pop("source" if kind == "problem" else kind, None)
            table[kind] = ({"name": name} if name else {}) | settings
    return tomli_w.dumps(table | {RECORD: found})


def _from_folder(path: Path, folder: Path) -> str:
    try:
        relative = Path(os.path.relpath(path, folder))
        return relative.as_posix() + "/" * (path.is_dir() and not relative.suffix)
    except ValueError:  # no relative path leads to another Windows drive
        return path.as_posix()
