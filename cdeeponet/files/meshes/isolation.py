"""Reading in a second process, since some damaged files make VTK crash and not fail.

That process also keeps what VTK's libraries print away from the user.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from cdeeponet.errors import CdeeponetError, FileError

T = TypeVar("T")
_LOCK = threading.Lock()


def isolated(read: Callable[..., T], path: Path, *arguments: Any) -> T:
    """`read(path, *arguments)`, for a function at the top of a module. Its errors are raised here,
    and a crash becomes a `FileError`."""
    with _LOCK:
        worker = _worker(os.getpid())
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((Path.cwd(), read, (path, *arguments)), worker.stdin)
            worker.stdin.flush()
            answer: T | CdeeponetError = pickle.load(worker.stdout)
        except BaseException as error:  # after an interrupt too, its answer would come late
            _stop(worker)
            _worker.cache_clear()
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise FileError(f"{path} is damaged: it makes VTK's reader crash.") from None
            raise
    if isinstance(answer, CdeeponetError):
        raise answer
    return answer


@cache
def _worker(of_process: int) -> "subprocess.Popen[bytes]":
    """One for each process, since a fork must not share its parent's."""
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))},
    )
    atexit.register(_stop, worker)
    return worker


def _stop(worker: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), worker:
        worker.kill()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed gets among the answers
    while True:  # until the other process ends, and with it the input
        folder, read, arguments = pickle.load(sys.stdin.buffer)
        os.chdir(folder)
        try:
            answer = read(*arguments)
        except CdeeponetError as error:
            answer = error
        pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    _serve()
