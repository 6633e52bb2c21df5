"""Opening and replacing files so that a failure has a cause and costs nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cdeeponet.errors import CdeeponetError, FileError

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[Path]:
    """Whatever a library raises on a bad file becomes one `FileError` that names the file."""
    path = Path(path)
    if not path.exists():
        raise FileError(f"{path} does not exist.")
    try:
        yield path
    except CdeeponetError:
        raise
    except MemoryError:
        raise FileError(f"{path} does not fit in memory, or is damaged.") from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise FileError(f"{path} is damaged or is not {what}: {reason}") from error


@contextmanager
def staging(folder: PathLike, first: str = "", work: Path | None = None) -> Iterator[Path]:
    """A scratch folder, under `work`, whose files replace those in `folder` once all are whole.

    Files that belong with the one called `first` are removed before it is replaced, so that a
    kill in between leaves some missing, and never old ones beside new.
    """
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".cdeeponet-", dir=work or folder) as scratch:
            yield Path(scratch)
            written = sorted(Path(scratch).iterdir(), key=lambda file: file.name != first)
            for file in written:
                if file.is_file() and (folder / file.name).is_dir():
                    raise FileError(f"Cannot write {folder / file.name}: it is a folder.")
            for file in filter(Path.is_file, Path(scratch).rglob("*")):
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
            for file in written[1:] if first else ():
                (folder / file.name).unlink(missing_ok=True)
            for file in written:
                if (folder / file.name).is_dir():
                    (folder / file.name).rename(file.with_name(f"{file.name}.old"))
                file.replace(folder / file.name)
    except OSError as error:
        raise FileError(f"Cannot write to {folder}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is whole."""
    with staging(Path(path).parent) as scratch:
        yield scratch / Path(path).name
