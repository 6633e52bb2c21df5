"""Progress through a stage of training, counted in steps or in seconds."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from tqdm import tqdm

from cdeeponet import team


@dataclass(frozen=True)
class Pace:
    steps: int | None
    deadline: float | None
    label: str
    progress: bool | None
    """Whether to show a bar; None shows one if standard error is a terminal."""
    first_step: int = 0
    first_done: float = 0.0
    """Where a checkpoint left off."""

    def __iter__(self) -> Iterator[float]:
        """For each step, the share of the stage that is done before it. At least one step."""
        start, step, done = time.monotonic(), self.first_step, self.first_done
        with tqdm(
            total=100,
            desc=self.label,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            leave=False,
            disable=None if self.progress is None else not self.progress,
        ) as bar:
            while done < 1:
                bar.update(int(100 * done) - bar.n)
                yield done
                step += 1
                done = step / self.steps if self.steps else 0.0
                if self.deadline is not None:
                    used = (time.monotonic() - start) / max(self.deadline - start, 1e-9)
                    done = max(done, self.first_done + team.current().gather(used)[0])
