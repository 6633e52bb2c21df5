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
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise FileError(f"{path} is damaged or is not {what}: {reason}") from error


@contextmanager
def staging(folder: PathLike) -> Iterator[Path]:
    """A scratch folder whose files replace those in `folder` once all of them are written."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".cdeeponet-", dir=folder) as scratch:
            yield Path(scratch)
            written = sorted(Path(scratch).iterdir())
            for file in written:
                if (folder / file.name).is_dir():
                    raise FileError(f"Cannot write {folder / file.name}: it is a folder.")
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
            for file in written:
                file.replace(folder / file.name)
    except OSError as error:
        raise FileError(f"Cannot write to {folder}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is whole."""
    with staging(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def refuse_foreign(*paths: Path) -> None:
    """Results have fixed names, which must not cost the user a file of the same name."""
    for path in filter(Path.is_file, paths):
        with reading(path, "readable") as path, path.open("rb") as file:
            if b"cdeeponet" not in file.read(4096):
                raise FileError(f"{path} was not written by cdeeponet. Choose another --out.")
