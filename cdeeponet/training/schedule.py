"""Progress through a loop, counted in steps or in seconds."""

from collections.abc import Iterator
from dataclasses import dataclass

from tqdm import tqdm

from cdeeponet.interfaces.context import Context


@dataclass(frozen=True)
class Schedule:
    """Iterate over it to run a loop within a context's budget, with a progress bar.

    It yields the share of the loop that is done before each step, and takes at least one step.
    """

    context: Context
    usual_steps: int
    """The length of the loop unless the budget says otherwise."""
    span: tuple[float, float] = (0.0, 1.0)
    """The part of the loop to run now. Under a deadline, that part takes all the time."""
    first_step: int = 0
    first_done: float = 0.0
    """Where an earlier part or a checkpoint left off."""

    def __iter__(self) -> Iterator[float]:
        budget, progress, (start, end) = self.context.budget, self.context.progress, self.span
        steps, seconds = budget.steps_for(self.usual_steps), budget.seconds_left()
        step, done = self.first_step, self.first_done
        with tqdm(
            total=100,
            desc=self.context.name,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            leave=False,
            disable=None if progress is None else not progress,
        ) as bar:
            while done < end:
                bar.update(int(100 * done) - bar.n)
                yield done
                step += 1
                done = step / steps if steps else 0.0
                if budget.deadline is None:
                    continue
                if not (left := budget.seconds_left()):
                    return
                done = max(done, self.first_done + (1 - left / seconds) * (end - start))
