"""A list that moves to a temporary file once it grows large."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Sequence
from typing import IO, Any, Generic, TypeVar

from cdeeponet.data import stored
from cdeeponet.errors import FileError

T = TypeVar("T")


class Shelf(Generic[T]):
    """Its file has no name and holds only what this process wrote, so unpickling it is safe."""

    def __init__(self) -> None:
        self._in_memory: list[T] = []
        self._bytes, self._starts = 0, [0]
        self._file: IO[bytes] | None = None

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def append(self, item: T, size: int) -> None:
        """`size` is about how many bytes it holds."""
        self._bytes += size
        if self._bytes <= stored.STREAM_ABOVE // 2:
            self._in_memory.append(item)
            return
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(self._starts[-1])
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._starts.append(self._file.tell())
        except OSError as error:
            where = f"{tempfile.gettempdir()} (set TMPDIR to use another)"
            raise FileError(f"Cannot write to {where}: {error.strerror}.") from error

    def __getitem__(self, row: int) -> T:
        if row < len(self._in_memory):
            return self._in_memory[row]
        assert self._file is not None
        self._file.seek(self._starts[row - len(self._in_memory)])
        item: T = pickle.load(self._file)
        return item


class Fetched(Sequence[T]):
    """What a function gives for each of some rows, when it is asked."""

    def __init__(self, fetch: Callable[[int], T], rows: Sequence[int]) -> None:
        self._fetch, self._rows = fetch, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: Any) -> Any:
        return self._fetch(self._rows[place])
