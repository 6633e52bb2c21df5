"""Several processes that share one job. Alone, a process is a team of one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from cdeeponet.errors import SettingsError, WorkerError

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class Team:
    """Every member must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes."""
        return self.rank == 0

    def gather(self, value: A) -> list[A]:
        """Each member's value."""
        found = [value] * self.size
        self._call("all_gather_object", found, value)
        return found

    def leaders(self, make: Callable[[], A]) -> A:
        """What the leader makes, or raises, working alone."""
        if self.size == 1:
            return make()
        found: list[Any] = [None, None]
        token = _CURRENT.set(_ALONE)
        try:
            found[0] = make() if self.leads else None
        except Exception as error:
            found[1] = error
        finally:
            _CURRENT.reset(token)
        self._call("broadcast_object_list", found)
        if found[1] is not None:
            raise found[1]
        return found[0]

    def add(self, tensor: Any) -> Any:
        """The sum of the members' tensors, in place."""
        self._call("all_reduce", tensor)
        return tensor

    def map(self, work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
        """Every result for every member, in order, each computed once."""
        for start in range(0, len(items), self.size):
            own = items[start + self.rank : start + self.rank + 1]
            for results in self.gather([work(item) for item in own]):
                yield from results

    def _call(self, collective: str, *arguments: Any) -> None:
        if self.size == 1:
            return
        import torch.distributed

        try:
            getattr(torch.distributed, collective)(*arguments)
        except RuntimeError as error:
            raise WorkerError(
                f"Process {self.rank} of {self.size} lost another worker, which has died or cannot "
                "be reached. Start the job again; it resumes from its checkpoints."
            ) from error


_ALONE = Team()
_CURRENT = ContextVar("team", default=_ALONE)
current = _CURRENT.get


@contextmanager
def together() -> Iterator[Team]:
    """Share `fit` and `calibrate` between the processes that `torchrun` has started.

    Each process runs the same code on the same data. Without `torchrun` this does nothing.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or current().size > 1:
        yield current()
        return
    import torch
    from torch import distributed

    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpus)
    if own := not distributed.is_initialized():
        each_has_a_gpu = gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        try:
            distributed.init_process_group("cpu:gloo,cuda:nccl" if each_has_a_gpu else "gloo")
        except (ValueError, RuntimeError) as error:
            raise SettingsError(
                f"WORLD_SIZE is set, but the workers cannot meet: {error}"
            ) from error
    token = _CURRENT.set(Team(distributed.get_rank(), distributed.get_world_size()))
    try:
        yield current()
        current().gather(None)  # nobody leaves before the leader has written
    finally:
        _CURRENT.reset(token)
        if own:
            distributed.destroy_process_group()
