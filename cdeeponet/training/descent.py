"""Gradient descent that keeps the weights which do best on held-out functions."""

import math
import time
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from cdeeponet.errors import TrainingError
from cdeeponet.operators.batch import Batch
from cdeeponet.operators.devices import reseed
from cdeeponet.training import checkpoints
from cdeeponet.training.job import Job
from cdeeponet.training.learner import Learner
from cdeeponet.training.pace import Pace

_WARM_UP, _SETTLED = 0.02, 0.15
_RESTARTS = 4
_JUDGED_VALUES, _JUDGED_FUNCTIONS = 2**18, 500


@dataclass
class Progress:
    """With the learner's tensors, all that a checkpoint holds."""

    rate: float
    lowest: float
    lowest_since_start: float = math.inf
    step: int = 0
    done: float = 0.0
    finished: bool = False
    judge_at: int = 10
    improved: int = 0
    halved: int = 0
    restarts: int = 0
    recent: float = 0.0
    curve: list[tuple[int, float, float]] = field(default_factory=list)


class Descent:
    """Each step's randomness follows from `seed` and its number, so it can resume anywhere."""

    def __init__(self, job: Job, network: nn.Module, seed: int, warm: bool) -> None:
        self.job, self.seed, self.linear = job, seed, job.recipe.schedule == "linear"
        self.learner, self.warm = Learner(job, network), warm
        reseed(job.operator.device, seed)
        self.held = _judged(job)
        self.progress = Progress(job.recipe.rate, self.learner.judge(self.held))

    def run(self, pace: Pace, checkpoint: checkpoints.Checkpoint | None) -> dict[str, Tensor]:
        if checkpoint:
            job, timed = self.job, pace.deadline is not None
            what = job.operator.model, job.operator.head, job.recipe, pace.steps, timed, self.seed
            tensors = *job.train.tensors, *job.held.tensors, *self.learner.own
            checkpoint = checkpoint.of(*what, *tensors, getattr(job.penalty, "signature", None))
            self._restore(checkpoint)
        progress, saved = self.progress, time.monotonic()
        if not progress.finished:
            batches = self.job.batches(self.seed, progress.step)
            for done in replace(pace, first_step=progress.step, first_done=progress.done):
                progress.done = done
                if checkpoint and time.monotonic() - saved > checkpoints.SECONDS:
                    checkpoint.write(vars(progress), self.learner.state)
                    saved = time.monotonic()
                progress.step += 1
                reseed(self.job.operator.device, self.seed + progress.step)
                self._step(next(batches))
                if progress.step >= progress.judge_at and self._has_stalled():
                    break
            self._judge()
            progress.finished = True
            if checkpoint:
                checkpoint.write(vars(progress), self.learner.state)
        return self.learner.team.leaders(lambda: {k: v.cpu() for k, v in self.learner.best.items()})

    def _step(self, batch: Batch) -> None:
        progress, factor, following = self.progress, 1.0, 1.0
        if self.linear:
            factor = min(1.0, progress.done / _WARM_UP + 0.01, (1 - progress.done) / (1 - _WARM_UP))
            following = min(1.0, 30 / progress.step)
        loss = self.learner.step(batch, progress.rate * factor, following)
        if math.isfinite(loss):
            progress.recent += max(0.2, 1 / progress.step) * (loss - progress.recent)
            return
        progress.restarts += 1
        if progress.restarts > _RESTARTS:
            raise TrainingError(
                f"Training diverged: the loss or its gradient was not finite at any rate from "
                f"{self.job.recipe.rate:g} down to {progress.rate:g}. Check the model and the loss."
            )
        progress.rate /= 4
        self.learner.start_again()

    def _judge(self) -> float:
        progress, loss = self.progress, self.learner.judge(self.held)
        progress.curve.append((progress.step, progress.recent, loss))
        if loss < progress.lowest:
            progress.lowest = loss
            self.learner.keep()
        return loss

    def _has_stalled(self) -> bool:
        progress, step, loss = self.progress, self.progress.step, self._judge()
        progress.judge_at = step + min(100, 10 + step // 10)
        self.learner.review(self.held)
        # A network that was trained before first gets worse, as the rate rises again.
        if loss < progress.lowest_since_start or (self.warm and progress.done < _SETTLED):
            progress.lowest_since_start, progress.improved = loss, step
        elif not self.linear and step - max(progress.improved, progress.halved) >= 500:
            progress.rate, progress.halved = progress.rate / 2, step
        return step - progress.improved > max(progress.improved, 300 if self.linear else 2000)

    @torch.no_grad()
    def _restore(self, checkpoint: checkpoints.Checkpoint) -> None:
        if found := checkpoint.read():
            self.progress = Progress(**found[0])
            for tensor, stored in zip(self.learner.state, found[1], strict=True):
                tensor.copy_(stored)


def _judged(job: Job) -> Batch:
    held = job.held
    if job.recipe.points is None:  # a function costs its whole grid, however few its points
        return held.take(slice(min(_JUDGED_FUNCTIONS, max(16, _JUDGED_VALUES // 2 // held.size))))
    if len(held) * held.size <= _JUDGED_VALUES:
        return held
    return held.take(slice(None), torch.randperm(held.size)[: max(1, _JUDGED_VALUES // len(held))])
