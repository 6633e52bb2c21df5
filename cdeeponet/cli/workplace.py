"""The folder of a run: one run at a time, and its results all at once."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
from filelock import FileLock, Timeout

from cdeeponet.errors import FileError
from cdeeponet.files import kinds
from cdeeponet.parallel import current_group
from cdeeponet.paths import staging

MODEL, METRICS, REPORT, RECORD = "model.zarr.zip", "metrics.json", "report.html", "run.toml"
WORK = ".cdeeponet-work"
_KINDS = {MODEL: kinds.MODEL, METRICS: kinds.METRICS, REPORT: kinds.REPORT, RECORD: kinds.RECORD}


@contextmanager
def workplace(out: Path) -> Iterator[Path | None]:
    """Scratch for the results, or None for a worker that does not write. Checkpoints go to
    `out / WORK`, which stays until a run has finished."""
    if not current_group().is_main:
        yield None
        return
    work = out / WORK
    _require_replaceable(out)
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise FileError(
            f"Another run is writing to {out}. Wait, or choose another --out."
        ) from None
    except OSError as error:
        raise FileError(f"Cannot write to {out}: {error.strerror or error}.") from error
    try:
        with lock:
            for left in work.glob(".cdeeponet-*"):  # by a run that was killed
                shutil.rmtree(left, ignore_errors=True)
            with staging(out, MODEL, work) as scratch:
                yield scratch
                _require_replaceable(out)
            for checkpoint in work.glob("checkpoint-*.npz"):
                checkpoint.unlink()
    except KeyboardInterrupt:
        click.echo("\nInterrupted. The same command resumes.", err=True)
        raise
    finally:
        with suppress(OSError):
            (work / "lock").unlink(missing_ok=True)
            work.rmdir()


def _require_replaceable(out: Path) -> None:
    for name, kind in _KINDS.items():
        kind.require_replaceable(out / name)
