"""Work across processes. A process that runs alone is a group of one.

The rest of the package shares work through `ProcessGroup`, and marks what writes a file with
`main_process_only`.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar

from cdeeponet.errors import SettingsError, WorkerError

A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")

_LONGEST_WAIT = timedelta(days=30)
"""For the main process, while it works alone. A process that dies is noticed at once."""


@dataclass(frozen=True)
class ProcessGroup:
    """The processes of one job. All of them must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    channel: Any = None
    """The torch process group that carries Python objects."""

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.rank == 0

    def all_gather(self, value: A) -> list[A]:
        """The value of each process, in order of rank."""
        found = [value] * self.size
        self._call("all_gather_object", found, value, group=self.channel)
        return found

    def broadcast(self, compute: Callable[[], A]) -> A:
        """Call `compute` in the main process alone. Every process gets its result or its error."""
        if self.size == 1:
            return compute()
        result, failure = None, None
        token = _CURRENT.set(_ALONE)
        try:
            result = compute() if self.is_main else None
        except Exception as error:
            failure = error
        finally:
            _CURRENT.reset(token)
        message: list[Any] = [result, failure]
        self._call("broadcast_object_list", message, group=self.channel)
        if message[1] is not None:
            raise message[1]
        return message[0]

    def all_reduce(self, tensor: Any) -> Any:
        """Replace the tensor by its sum over all processes, and return it."""
        self._call("all_reduce", tensor)
        return tensor

    def map(self, work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
        """Each item is worked on by one process, and every process gets all results in order."""
        for start in range(0, len(items), self.size):
            own = items[start + self.rank : start + self.rank + 1]
            for results in self.all_gather([work(item) for item in own]):
                yield from results

    def _call(self, collective: str, *arguments: Any, **options: Any) -> None:
        if self.size == 1:
            return
        import torch.distributed

        try:
            getattr(torch.distributed, collective)(*arguments, **options)
        except RuntimeError as error:
            raise WorkerError(
                f"Process {self.rank} of {self.size} lost another worker, which has died or cannot "
                "be reached. Start the job again; it resumes from its checkpoints."
            ) from error


_ALONE = ProcessGroup()
_CURRENT = ContextVar("process group", default=_ALONE)
current_group = _CURRENT.get


def main_process_only(write: Callable[P, None]) -> Callable[P, None]:
    """The decorated function does nothing in any process but the main one."""

    @functools.wraps(write)
    def guarded(*arguments: P.args, **options: P.kwargs) -> None:
        if current_group().is_main:
            write(*arguments, **options)

    return guarded


@contextmanager
def together() -> Iterator[ProcessGroup]:
    """Share `fit` and `calibrate` between the processes that `torchrun` has started.

    Each process runs the same code on the same data. Without `torchrun` this does nothing. It
    yields an object with the `rank` of this process and the `size` of the group.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or current_group().size > 1:
        yield current_group()
        return
    import torch
    from torch import distributed

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if gpus:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpus)
    if started_here := not distributed.is_initialized():
        each_has_a_gpu = gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        try:
            distributed.init_process_group("cpu:gloo,cuda:nccl" if each_has_a_gpu else "gloo")
        except (ValueError, RuntimeError) as error:
            raise SettingsError(
                f"WORLD_SIZE is set, but the workers cannot meet: {error}"
            ) from error
    channel = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
    group = ProcessGroup(distributed.get_rank(), distributed.get_world_size(), channel)
    token = _CURRENT.set(group)
    try:
        yield group
        group.all_gather(None)  # nobody leaves before the main process has written
    finally:
        _CURRENT.reset(token)
        distributed.destroy_process_group(None if started_here else channel)
