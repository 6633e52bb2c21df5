"""An array that is filled block by block, in memory or in a temporary file."""

import tempfile
import weakref
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from cdeeponet.data import stored
from cdeeponet.data.arrays import Array
from cdeeponet.errors import FileError


class SpillBuffer:
    """For `n` rows. With `spill`, a large array goes to a nameless file in `folder`."""

    def __init__(self, n: int, spill: bool, folder: Path | None = None) -> None:
        self.n, self.spill, self.folder, self.filled = n, spill, folder, 0
        self.file: IO[bytes] | None = None

    def add(self, block: Array) -> None:
        try:
            if not self.filled:
                self._start(block)
            if self.file is not None:
                self.file.write(np.ascontiguousarray(block).data)
                self.file.flush()
            elif self.array is not block:
                self.array[self.filled : self.filled + len(block)] = block
        except OSError as error:
            where = self.folder or f"{tempfile.gettempdir()} (set TMPDIR to use another)"
            raise FileError(f"Cannot write to {where}: {error.strerror}.") from error
        self.filled += len(block)

    def values(self) -> stored.Values:
        if self.file is None:
            return self.array
        return stored.Stored(stored.Source(self._read, self.shape, self.dtype))

    def _start(self, block: Array) -> None:
        self.shape, self.dtype = (self.n, *block.shape[1:]), block.dtype
        if self.spill and prod(self.shape) * block.itemsize > stored.STREAM_ABOVE // 2:
            self.file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        else:
            self.array = block if len(block) == self.n else np.empty(self.shape, self.dtype)

    def _read(self, rows: slice) -> Array:
        assert self.file is not None
        size = prod(self.shape[1:])
        self.file.seek(rows.start * size * self.dtype.itemsize)
        found = np.fromfile(self.file, self.dtype, (rows.stop - rows.start) * size)
        return found.reshape(-1, *self.shape[1:])
