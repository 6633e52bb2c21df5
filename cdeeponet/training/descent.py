"""Gradient descent that keeps the weights which do best on held-out functions."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from cdeeponet.data.arrays import chunks
from cdeeponet.errors import TrainingError
from cdeeponet.operators.batch import Batch
from cdeeponet.training.job import Job
from cdeeponet.training.pace import Pace
from cdeeponet.training.soap import Soap

_WARM_UP = 0.02
_RESTARTS = 4
_JUDGED_VALUES, _JUDGED_FUNCTIONS = 2**18, 500


class Descent:
    def __init__(self, job: Job, network: nn.Module) -> None:
        recipe = job.recipe
        self.job, self.network, self.recipe = job, network, recipe
        self.parameters = list(network.parameters())
        # A running average of the weights shows what the network is worth without the noise
        # of its steps, so a stall means overfitting and not merely a high rate.
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(network.state_dict())
        self.rate, self.restarts = recipe.rate, 0
        self.optimizer = self._optimizer()
        self.recent = 0.0
        self.curve: list[tuple[int, float, float]] = []

    def run(self, pace: Pace) -> dict[str, Tensor]:
        held = self.job.held
        if len(held) * held.size > _JUDGED_VALUES and self.recipe.points:
            columns = torch.randperm(held.size)[: max(1, _JUDGED_VALUES // len(held))]
            held = held.take(slice(None), columns)
        elif self.recipe.points is None:  # a function costs its whole grid, however few its points
            held = held.take(slice(_JUDGED_FUNCTIONS))
        linear = self.recipe.schedule == "linear"
        lowest, improved, halved, judge_at = self._judge(held), 0, 0, 10
        # A resumed network first gets worse, so a stall is measured against this run alone.
        lowest_since_start, batches = math.inf, self.job.batches()
        for step, done in enumerate(pace, start=1):
            factor = min(1.0, done / _WARM_UP + 0.01, (1 - done) / (1 - _WARM_UP)) if linear else 1
            self._step(next(batches), self.rate * factor)
            self._follow(min(1.0, 30 / step) if linear else 1.0)
            if step < judge_at:
                continue
            judge_at = step + min(100, 10 + step // 10)
            loss = self._judge(held)
            self.curve.append((step, self.recent, loss))
            if hasattr(self.network, "review"):
                with torch.no_grad():
                    self.average.review(self.job.train, held)  # type: ignore[operator]
                for copied, buffer in zip(
                    self.network.buffers(), self.average.buffers(), strict=True
                ):
                    copied.copy_(buffer)
            if loss < lowest:
                lowest, self.best = loss, copy.deepcopy(self.average.state_dict())
            if loss < lowest_since_start:
                lowest_since_start, improved = loss, step
            elif not linear and step - max(improved, halved) >= 500:
                self.rate, halved = self.rate / 2, step
            elif step - improved > max(improved, 300 if linear else 2000):
                break
        self.curve.append((step, self.recent, last := self._judge(held)))
        return self.average.state_dict() if last < lowest else self.best

    def _step(self, batch: Batch, rate: float) -> None:
        self.network.zero_grad()
        loss = self._rehearsed(batch)
        if not self.optimizer.step(torch.tensor(rate)).isfinite():
            self._recover()
            return
        self.recent += 0.2 * (float(loss) - self.recent)
        if (count := int(self.optimizer.count)) % 20 == 1:
            self.optimizer.refresh(exactly=count == 1)

    def _rehearsed(self, batch: Batch) -> Tensor:
        assert batch.targets is not None
        network: Any = self.network
        output, term = (
            network.rehearse(batch) if hasattr(network, "rehearse") else (network(batch), 0)
        )
        loss = batch.means(self.job.operator.head.loss(output, batch.targets)).mean()
        (loss + term + (self.job.penalty(network) if self.job.penalty else 0)).backward()
        return loss.detach()

    def _recover(self) -> None:
        """Go back to the best weights so far, with smaller steps."""
        self.restarts += 1
        if self.restarts > _RESTARTS:
            raise TrainingError(
                f"Training diverged: the gradient was not finite at any rate from "
                f"{self.recipe.rate:g} down to {self.rate:g}. Check the model and the loss."
            )
        self.rate /= 4
        self.network.load_state_dict(self.best)
        self.average.load_state_dict(self.best)
        self.optimizer = self._optimizer()

    @torch.no_grad()
    def _follow(self, weight: float) -> None:
        for average, current in zip(self.average.parameters(), self.parameters, strict=True):
            average.lerp_(current, weight)
        for copied, buffer in zip(self.average.buffers(), self.network.buffers(), strict=True):
            copied.copy_(buffer)

    @torch.no_grad()
    def _judge(self, held: Batch) -> float:
        parts = [held.take(rows) for rows in chunks(len(held), held.size, 2**15)]
        loss = sum(float(self._loss(self.average, part)) * len(part) for part in parts) / len(held)
        return loss if math.isfinite(loss) else math.inf

    def _loss(self, network: nn.Module, batch: Batch) -> Tensor:
        assert batch.targets is not None
        return batch.means(self.job.operator.head.loss(network(batch), batch.targets)).mean()

    def _optimizer(self) -> Soap:
        return Soap(self.parameters, self.recipe.weight_decay, self.recipe.optimizer == "soap")
