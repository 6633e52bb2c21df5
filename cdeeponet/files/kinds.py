"""The kinds of file that commands write. A result replaces only a file of its own kind."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cdeeponet.errors import FileError


@dataclass(frozen=True)
class Kind:
    name: str
    matches: Callable[[Path], bool]
    extension: str | None = None
    """Of a file of this kind that has been edited or reformatted, but still bears our mark."""

    def holds(self, path: Path) -> bool:
        with suppress(OSError, FileError):
            return self.matches(path)
        return False

    def require_replaceable(self, path: Path) -> None:
        """Raises `FileError` unless the path is free, an empty file or a file of this kind."""
        if not path.exists() or (path.is_file() and not path.stat().st_size) or self.holds(path):
            return
        other = next((kind for kind in _KINDS if kind.holds(path)), None)
        named_so = self.extension is not None and path.name.endswith(self.extension)
        if other is None and named_so and _MARKED.holds(path):
            return
        found = f"holds {other.name}" if other else "was not written by cdeeponet, or not all of it"
        raise FileError(
            f"{path} {found}, and would be replaced by {self.name}. Choose another place for "
            "the result."
        )


def _starts(pattern: bytes) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(4096), re.DOTALL))

    return matches


_PAGE = rb'<!doctype html>.*name="generator" content="cdeeponet">\s*<title>'
MODEL = Kind("a model", _starts(rb'PK.{28}zarr\.json.*"format": *"cdeeponet"'), ".zarr.zip")
REPORT = Kind("the report of a model", _starts(_PAGE + b"Bands for "))
STUDIES = Kind("the report of the studies", _starts(_PAGE + b"Reproduced studies"))
METRICS = Kind("the metrics of a run", _starts(rb'\{"generator": "cdeeponet"'), ".json")
RECORD = Kind("the record of a run", _starts(rb'generator = "cdeeponet"\r?\n'), ".toml")
ONNX = Kind("an exported model", _starts(rb"\x08.\x12\x09cdeeponet"))
PICTURE = Kind("the picture of an answer", _starts(rb"\x89PNG.*tEXtSoftware\x00cdeeponet"))
_KINDS = (MODEL, REPORT, STUDIES, METRICS, RECORD, ONNX, PICTURE)
_MARKED = Kind("a result", _starts(rb'(?!PK).*generator"?\s*[=:]\s*"cdeeponet"'))
