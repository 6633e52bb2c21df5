"""Gradient descent that keeps the weights which do best on held-out functions."""

import math
import time
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor, nn

from cdeeponet.data.blocks import MEDIUM
from cdeeponet.errors import TrainingError
from cdeeponet.interfaces.batch import Batch
from cdeeponet.interfaces.context import Context
from cdeeponet.networks.network import Network
from cdeeponet.networks.torch_state import seeded
from cdeeponet.networks.weights import Weights
from cdeeponet.training import checkpoints
from cdeeponet.training.job import Job
from cdeeponet.training.learner import Learner, training_step
from cdeeponet.training.probing import perturbed_network
from cdeeponet.training.schedule import Schedule

_WARM_UP = 0.02
_MOST_RESTARTS = 4
_MOST_VALIDATED_FUNCTIONS = 500


@dataclass
class Progress:
    """With the learner's tensors, all that a checkpoint holds."""

    rate: float
    lowest_loss: float
    lowest_since_start: float = math.inf
    step: int = 0
    done: float = 0.0
    reached: float = 0.0
    """The end of the last part of the schedule that it has run."""
    stalled: bool = False
    next_validation: int = 10
    last_improved: int = 0
    last_halved: int = 0
    restarts: int = 0
    training_loss: float = 0.0
    """A running mean."""
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    """At each validation: the step, the training loss and the held-out loss."""


class Descent:
    """One network on its way through one schedule, which may be run in parts.

    Each step's randomness follows from the seed and its number, so a pause or a checkpoint
    changes no step.
    """

    def __init__(self, job: Job, network: nn.Module, seed: int) -> None:
        self.job, self.seed, self.linear = job, seed, job.settings.schedule == "linear"
        self.learner, self.held_out = Learner(job, network), _validation_sample(job)
        self.interval = network.validation_interval if isinstance(network, Network) else 0
        start, loss = time.monotonic(), self.learner.validation_loss(self.held_out)
        self.seconds_to_validate = time.monotonic() - start
        self.progress = Progress(job.settings.rate, loss, next_validation=max(10, self.interval))

    def run(self, context: Context, until: float = 1.0) -> Weights:
        """Go on to this share of the schedule, and return the best weights so far, on the CPU.

        Raises `TrainingError` if the loss is not finite at any rate.
        """
        checkpoint = self._checkpoint(context, until)
        if checkpoint and (found := checkpoint.read()):
            self._restore(*found)
        if self.progress.reached < until and not self.progress.stalled:
            self._descend(context, until, checkpoint)
            self._validate()
            self.progress.reached = self.progress.done = until
            if checkpoint:
                checkpoint.write(asdict(self.progress), self.learner.state)
        return context.once(lambda: {k: v.cpu() for k, v in self.learner.best.items()})

    def _descend(
        self, context: Context, until: float, checkpoint: checkpoints.Checkpoint | None
    ) -> None:
        progress, saved_at = self.progress, time.monotonic()
        batches, span = self.job.batches(self.seed, progress.step), (progress.reached, until)
        for done in Schedule(context, self.job.settings.steps, span, progress.step, progress.done):
            progress.done = done
            if checkpoint and time.monotonic() - saved_at > checkpoints.SECONDS:
                checkpoint.write(asdict(progress), self.learner.state)
                saved_at = time.monotonic()
            progress.step += 1
            batch = next(batches)
            with seeded(hash((self.seed, progress.step)), context.device):
                self._step(batch)
                if progress.step >= progress.next_validation and self._has_stalled():
                    progress.stalled = True
                    return

    def _step(self, batch: Batch) -> None:
        progress, factor, averaging_rate = self.progress, 1.0, 1.0
        if self.linear:
            factor = min(1.0, progress.done / _WARM_UP + 0.01, (1 - progress.done) / (1 - _WARM_UP))
            averaging_rate = min(1.0, 30 / progress.step)
        if isinstance(self.learner.network, Network):
            factor *= self.learner.network.share_of_rate()
        loss = self.learner.step(batch, progress.rate * factor, averaging_rate)
        if math.isfinite(loss):
            progress.training_loss += max(0.2, 1 / progress.step) * (loss - progress.training_loss)
            return
        progress.restarts += 1
        if progress.restarts > _MOST_RESTARTS:
            raise TrainingError(
                f"Training diverged: the loss or its gradient was not finite at any rate from "
                f"{self.job.settings.rate:g} down to {progress.rate:g}. Check the model and the "
                "loss."
            )
        progress.rate /= 4
        self.learner.return_to_best()

    def _validate(self) -> float:
        progress, loss = self.progress, self.learner.validation_loss(self.held_out)
        progress.curve.append((progress.step, progress.training_loss, loss))
        if loss < progress.lowest_loss:
            progress.lowest_loss = loss
            self.learner.keep_as_best()
        return loss

    def _has_stalled(self) -> bool:
        """Whether it has gone without improving for as long as it had improved before."""
        progress, step, loss = self.progress, self.progress.step, self._validate()
        progress.next_validation = step + max(self.interval, min(100, 10 + step // 10))
        self.learner.notify_of_validation(self.held_out)
        if loss < progress.lowest_since_start:
            progress.lowest_since_start, progress.last_improved = loss, step
        elif not self.linear and step - max(progress.last_improved, progress.last_halved) >= 500:
            progress.rate, progress.last_halved = progress.rate / 2, step
        patience = max(progress.last_improved, 300 if self.linear else 2000, 10 * self.interval)
        return step - progress.last_improved > patience

    def _checkpoint(self, context: Context, until: float) -> checkpoints.Checkpoint | None:
        job, options = self.job, context.networks
        if options.checkpoint_folder is None:
            return None
        steps, timed = context.budget.steps_for(job.settings.steps), bool(context.budget.deadline)
        of_the_fit = checkpoints.Checkpoint(options.checkpoint_folder, options.checkpoint_key)
        return of_the_fit.depending_on(
            (job.operator.model, job.operator.head, job.settings, steps, timed, self.seed, until),
            *job.train.tensors,
            *job.validation.tensors,
            *self.learner.parameters,
            *_effects_of_code(job),
        )

    @torch.no_grad()
    def _restore(self, progress: dict[str, object], tensors: list[Tensor]) -> None:
        self.progress = Progress(**progress)  # type: ignore[arg-type]
        for tensor, stored in zip(self.learner.state, tensors, strict=True):
            tensor.copy_(stored)


def _effects_of_code(job: Job) -> list[Tensor]:
    """Numbers that change if someone edits the network, the head's loss or the equation."""
    head, network = job.operator.head, perturbed_network(job.operator, torch.float32).train()
    with seeded(0, job.operator.device):
        with torch.no_grad():
            output, extra = training_step(network, job.train.take(slice(2)))
        sizes = torch.logspace(-4, 2, 64).view(-1, 1, 1)
        slots = (sizes[..., None] * torch.randn(64, 16, 1, head.slots)).requires_grad_()
        losses = head.loss(slots, sizes * torch.randn(64, 16, 1))
        (gradient,) = torch.autograd.grad(losses.sum(), slots)
    found = [own for own in (output, torch.as_tensor(extra), losses, gradient) if own is not None]
    return found if job.penalty is None else [*found, job.penalty.signature]


def _validation_sample(job: Job) -> Batch:
    """Of a bounded size, so that validating stays cheap beside the steps."""
    held_out = job.validation
    if job.settings.points is None:  # a function costs its whole grid, however few its points
        functions = min(_MOST_VALIDATED_FUNCTIONS, max(16, MEDIUM // 2 // held_out.size))
        return held_out.take(slice(functions))
    if len(held_out) * held_out.size <= MEDIUM or job.operator.behaviour.across_points:
        return held_out
    points = torch.randperm(held_out.size, generator=torch.Generator().manual_seed(0))
    return held_out.take(slice(None), points[: max(1, MEDIUM // len(held_out))])
