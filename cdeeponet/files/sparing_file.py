"""A file for a library that cannot survive a write that fails."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class _Sparing(io.FileIO):
    """Keeps the first error to itself, and drops all that is written after it."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while len(rest) and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@contextmanager
def sparing_file(path: Path) -> Iterator[io.FileIO]:
    """HDF5 crashes the process when the disk is full, so the error is raised once it is done."""
    with _Sparing(path, "w+") as file:
        try:
            yield file
        finally:
            if file.error is not None:
                raise file.error
