"""A network in training: one step, and a judgement of where it stands."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cdeeponet import team
from cdeeponet.data.arrays import chunks
from cdeeponet.operators.batch import Batch
from cdeeponet.training.job import Job
from cdeeponet.training.replay import Replay
from cdeeponet.training.soap import Soap

_REFRESH = 20


class Learner:
    def __init__(self, job: Job, network: Any) -> None:
        self.job, self.network, self.team = job, network, team.current()
        # A running average of the weights shows what the network is worth without the noise
        # of its steps, so a stall means overfitting and not merely a high rate.
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.best = copy.deepcopy(network.state_dict())
        self.own, self.averaged = (list(n.parameters()) for n in (network, self.average))
        self.rates = self.own[0].new_zeros(2)
        self.start_again()

    @property
    def state(self) -> list[Tensor]:
        buffers = [*self.network.buffers(), *self.average.buffers()]
        return [*self.own, *self.averaged, *buffers, *self.best.values(), *self.optimizer.state]

    def start_again(self) -> None:
        """From the best weights so far."""
        job, recipe = self.job, self.job.recipe
        self.network.load_state_dict(self.best)
        self.average.load_state_dict(self.best)
        self.optimizer = Soap(self.own, recipe.weight_decay, recipe.optimizer == "soap")
        plain = self.team.size == 1 and job.penalty is None and job.train.points.index is None
        replay = plain and self.rates.is_cuda and getattr(self.network, "replayable", False)
        self.move: Callable[[Batch], Tensor] = Replay(self._move) if replay else self._move

    def step(self, batch: Batch, rate: float, following: float) -> float:
        """The loss before the step, or NaN if the step has ruined the weights."""
        self.rates.copy_(torch.tensor([rate, following]))
        loss, norm, count = self.move(batch).tolist()
        if not math.isfinite(norm):
            return math.nan
        if count % _REFRESH == 1:
            self.optimizer.refresh(exactly=count == 1)
        return float(loss)

    @torch.no_grad()
    def judge(self, held: Batch) -> float:
        """The averaged network's loss."""
        _copy_buffers(self.network, self.average)
        total = self.rates.new_zeros(())
        size = 2**13 if self.job.recipe.points is None and not total.is_cuda else 2**15
        for rows in chunks(len(held), held.size, size)[self.team.rank :: self.team.size]:
            part = held.take(rows)
            total += self._loss(self.average(part), part) * len(part)
        loss = float(self.team.add(total)) / len(held)
        return loss if math.isfinite(loss) else math.inf

    @torch.no_grad()
    def review(self, held: Batch) -> None:
        if hasattr(self.average, "review"):
            self.average.review(self.job.train, held)
            _copy_buffers(self.average, self.network)

    def keep(self) -> None:
        self.best = copy.deepcopy(self.average.state_dict())

    def _move(self, batch: Batch) -> Tensor:
        """Each member of the team takes its share of the functions."""
        network, penalty, whole = self.network, self.job.penalty, len(batch)
        for weight in self.own:
            weight.grad = None
        loss = self.rates.new_zeros(())
        if self.team.rank < whole:
            batch = (
                batch.take(slice(self.team.rank, None, self.team.size))
                if self.team.size > 1
                else batch
            )
            output, term = (
                network.rehearse(batch) if hasattr(network, "rehearse") else (network(batch), 0)
            )
            loss, share = self._loss(output, batch), len(batch) / whole
            ((loss + term + (penalty(network) if penalty else 0)) * share).backward()
            loss = loss.detach() * share
        norm = self.optimizer.step(self.rates[0], self.team.add)
        with torch.no_grad():
            change = torch._foreach_sub(self.own, self.averaged)
            torch._foreach_mul_(change, self.rates[1])
            torch._foreach_add_(self.averaged, change)
        return torch.stack([self.team.add(loss), norm, self.optimizer.count])

    def _loss(self, output: Tensor, batch: Batch) -> Tensor:
        assert batch.targets is not None
        self.job.operator.require_shape(output, batch)
        return batch.means(self.job.operator.head.loss(output, batch.targets)).mean()


def _copy_buffers(source: Any, target: Any) -> None:
    for copied, buffer in zip(target.buffers(), source.buffers(), strict=True):
        copied.copy_(buffer)
