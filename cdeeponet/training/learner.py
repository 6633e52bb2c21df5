"""A network in training: one step, and its loss on held-out functions."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from cdeeponet.data.blocks import CACHE, row_blocks
from cdeeponet.interfaces.batch import Batch
from cdeeponet.networks.network import Network
from cdeeponet.networks.weights import as_real, copy_of_weights, load_weights
from cdeeponet.parallel import current_group
from cdeeponet.training.cuda_graph import CudaGraph
from cdeeponet.training.job import Job
from cdeeponet.training.soap import Soap

_STEPS_BETWEEN_REFRESHES = 20


class Learner:
    """Holds the network, a running average of its weights, and the best average so far.

    The average shows what the network is worth without the noise of its steps, so a held-out
    loss that stops falling means overfitting, and not merely a high rate.
    """

    def __init__(self, job: Job, network: nn.Module) -> None:
        self.job, self.network, self.group = job, network.train(), current_group()
        self.average = copy.deepcopy(network).eval()
        self.best = copy_of_weights(network)
        self.parameters = trainable_parameters(network)
        self._current = [as_real(weight.detach()) for weight in self.parameters]
        self._averaged = [as_real(weight.detach()) for weight in trainable_parameters(self.average)]
        # On the device, so that a recorded step can read their latest values.
        self._rates = self._current[0].new_zeros(2)
        self.return_to_best()

    @property
    def state(self) -> list[Tensor]:
        """Every tensor that a checkpoint must hold."""
        weights = [*self._current, *self._averaged, *self.best.values()]
        return [*weights, *self.network.buffers(), *self.average.buffers(), *self.optimizer.state]

    def return_to_best(self) -> None:
        """Go on from the best weights so far, with a new optimiser."""
        job, network = self.job, self.network
        load_weights(network, self.best)
        load_weights(self.average, self.best)
        rotate = job.settings.optimizer == "soap"
        self.optimizer = Soap(self.parameters, job.settings.weight_decay, rotate)
        allowed = isinstance(network, Network) and network.allows_cuda_graph
        same_each_step = job.penalty is None and job.train.points.index is None
        self._move: Callable[[Batch], Tensor] = self._move_weights
        if allowed and same_each_step and self._rates.is_cuda and self.group.size == 1:
            self._move = CudaGraph(self._move_weights)

    def step(self, batch: Batch, rate: float, averaging_rate: float) -> float:
        """Returns the loss before the step, or NaN if the step has ruined the weights."""
        self._rates.copy_(torch.tensor([rate, averaging_rate]))
        loss, gradient_norm, count = self._move(batch).tolist()
        if not math.isfinite(gradient_norm):
            return math.nan
        if count % _STEPS_BETWEEN_REFRESHES == 1:
            self.optimizer.refresh(exactly=count == 1)
        return float(loss)

    @torch.no_grad()
    def validation_loss(self, held_out: Batch) -> float:
        """Of the averaged network; infinite if it is not a number."""
        _copy_buffers(self.network, self.average)
        total = self._rates.new_zeros(())
        whole_grids = self.job.settings.points is None and not total.is_cuda
        own = self.network.values_in_a_piece if isinstance(self.network, Network) else None
        values = own or (CACHE // 4 if whole_grids else CACHE)
        blocks = row_blocks(len(held_out), held_out.size, values)
        for rows in blocks[self.group.rank :: self.group.size]:
            part = held_out.take(rows)
            total += self._loss(self.average(part), part) * len(part)
        loss = float(self.group.all_reduce(total)) / len(held_out)
        return loss if math.isfinite(loss) else math.inf

    @torch.no_grad()
    def notify_of_validation(self, held_out: Batch) -> None:
        if isinstance(self.average, Network):
            self.average.on_validation(self.job.train, held_out)
            _copy_buffers(self.average, self.network)

    def keep_as_best(self) -> None:
        self.best = copy_of_weights(self.average)

    def _move_weights(self, batch: Batch) -> Tensor:
        """One step, in which each process takes its share of the functions."""
        group, penalty, functions = self.group, self.job.penalty, len(batch)
        for weight in self.parameters:
            weight.grad = None
        loss = self._rates.new_zeros(())
        if group.rank < functions:
            if group.size > 1:
                batch = batch.take(slice(group.rank, None, group.size))
            output, extra = training_step(self.network, batch)
            if penalty is not None:
                extra = extra + penalty(self.network)
            if output is None:
                loss, extra = loss + extra, 0.0
            else:
                loss = self._loss(output, batch)
            share = len(batch) / functions
            ((loss + extra) * share).backward()
            loss = loss.detach() * share
        rate, averaging_rate = self._rates
        gradient_norm = self.optimizer.step(rate, group.all_reduce)
        change = torch._foreach_sub(self._current, self._averaged)
        torch._foreach_mul_(change, averaging_rate)
        torch._foreach_add_(self._averaged, change)
        return torch.stack([group.all_reduce(loss), gradient_norm, self.optimizer.count])

    def _loss(self, output: Tensor, batch: Batch) -> Tensor:
        assert batch.targets is not None
        self.job.operator.require_shape(output, batch)
        return batch.means(self.job.operator.head.loss(output, batch.targets)).mean()


def trainable_parameters(network: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in network.parameters() if weight.requires_grad]


def training_step(network: nn.Module, batch: Batch) -> tuple[Tensor | None, Tensor | float]:
    """As `Network.training_step`, for any module."""
    return network.training_step(batch) if isinstance(network, Network) else (network(batch), 0.0)


def _copy_buffers(source: nn.Module, target: nn.Module) -> None:
    for copied, buffer in zip(target.buffers(), source.buffers(), strict=True):
        copied.copy_(buffer)
