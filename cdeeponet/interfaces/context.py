"""What a model is told about the fit that it is part of."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.physics import Physics
from cdeeponet.data.splitting import shuffled
from cdeeponet.errors import DataError
from cdeeponet.parallel import current_group

T = TypeVar("T")

WINDOW = 2**24
"""The most input and output values that a stage holds in memory at a time."""
_RUNS_IN_A_WINDOW = 32
_FEWEST_HELD_OUT = 6
"""Unless that is more than a fifth. Fewer would choose between models by luck."""


@dataclass(frozen=True)
class Budget:
    """How much time, how many steps and how much memory a stage of a fit may use."""

    deadline: float | None = None
    """On the clock of `time.monotonic`, or None if the work is counted in steps."""
    steps: int | None = None
    """The user's number of steps for each network, in place of the model's own."""
    step_share: float = 1.0
    """The share of those steps that this stage gets."""
    window: int = WINDOW
    """How many input and output values it may hold in memory."""

    def seconds_left(self) -> float:
        """Infinite without a deadline. All processes of a job get the same answer."""
        if self.deadline is None:
            return math.inf
        return max(current_group().all_gather(self.deadline - time.monotonic())[0], 0)

    def steps_for(self, usual: int) -> int | None:
        """For a loop that usually takes so many steps. None if it may run to the deadline."""
        if self.deadline is not None and self.steps is None:
            return None
        return max(1, round(self.step_share * (self.steps or usual)))

    def room_for(self, data: OperatorData, share: float = 1.0) -> int:
        """How many such functions fit into a window, or into this share of one."""
        values = data.query.width + data.row_size
        return max(round(self.window * share / values), 8 if data.domain.meshes else 32)


@dataclass(frozen=True)
class NetworkOptions:
    """What the user asked of gradient training. Models of other kinds only pass it on."""

    head: Any = None
    """The `UncertaintyHead` whose loss a network minimises, or None for a centre alone."""
    physics: Physics | None = None
    required: bool = False
    """Whether the fit must end in one network, because a head will sample its weights."""
    batch_size: int | None = None
    checkpoint_folder: Path | None = None
    checkpoint_key: str = ""
    """A hash of the data and settings of the whole fit."""


@dataclass(frozen=True)
class Context:
    """The seed, budget and device of one stage of a fit. It never changes: ask it for a `child`."""

    seed: int = 0
    """The source of all of this stage's randomness."""
    budget: Budget = Budget()
    device: str = "cpu"
    """A torch device, by name."""
    alpha: float = 0.05
    """The miss rate at which the band should be narrowest."""
    progress: bool | None = None
    """Whether to show a bar; None shows one if standard error is a terminal."""
    name: str = "training"
    split_seed: int = 0
    """Chooses the held-out functions. Children keep it, so that they can be compared."""
    networks: NetworkOptions = NetworkOptions()

    @property
    def needs_network(self) -> bool:
        """Whether only a model that is trained `by_gradient` will do."""
        return self.networks.required or self.networks.physics is not None

    def child(self, name: str, share: float = 1.0, step_share: float = 1.0) -> "Context":
        """The context of a stage within this one. Its seed follows from this seed and `name`
        alone, so one stage's randomness never depends on which others have run.

        Args:
            name: Shown in the progress bar and the report.
            share: Of the time that is left, if there is a deadline.
            step_share: Of each network's steps.
        """
        digest = hashlib.sha256(f"{self.seed}/{name}".encode()).digest()
        budget = replace(self.budget, step_share=self.budget.step_share * step_share)
        if budget.deadline is not None:
            now = time.monotonic()
            budget = replace(budget, deadline=now + share * (budget.deadline - now))
        return replace(self, seed=int.from_bytes(digest[:4]) >> 1, name=name, budget=budget)

    def with_networks(self, **options: Any) -> "Context":
        """The same context with these fields of its `NetworkOptions` changed."""
        return replace(self, networks=replace(self.networks, **options))

    def with_at_most(self, steps: int) -> "Context":
        """For a short loop that gains nothing from more steps, however much time is left."""
        steps = min(steps, self.budget.steps or steps)
        return replace(self, budget=replace(self.budget, steps=steps, step_share=1.0))

    def hold_out(self, data: OperatorData, share: float) -> tuple[Array, Array]:
        """The rows to train on, and the rows to validate on, which are about `share` of them.

        Clusters and replicates stay whole. Every stage gets the same rows for the same data, and
        those of a smaller share are among those of a larger one.
        """
        units = len(data.representatives)
        if units < 2:
            raise DataError(
                "Training needs at least 2 functions with different inputs and clusters."
            )
        most = min(units - 1, max(1, self.budget.room_for(data, 1 / 4) * units // len(data)))
        wanted = max(round(share * units), min(_FEWEST_HELD_OUT, units // 5))
        held = shuffled(data.units, self.split_seed) < np.clip(wanted, 1, most)
        return np.flatnonzero(~held), np.flatnonzero(held)

    def window(self, data: OperatorData, rows: Array, number: int = 0) -> Array:
        """As many of these rows as the budget has room for. Each `number` draws other ones.

        On a disk they come in runs of neighbours, which are quick to read.
        """
        if len(rows) <= (room := self.budget.room_for(data)):
            return rows
        run_length = math.ceil(room / _RUNS_IN_A_WINDOW) if data.on_disk else 1
        places = shuffled(np.arange(len(rows)) // run_length, self.seed + number)
        return np.sort(rows[np.argsort(places, kind="stable")[:room]])

    def once(self, compute: Callable[[], T]) -> T:
        """The result of `compute`. Under `together`, one process computes it for all."""
        return current_group().broadcast(compute)
