"""B-DeepONet: samples from the posterior over a network's weights."""

from functools import partial

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from cdeeponet import Batch, Job, Trainer, TrainingError
from cdeeponet_plugins.heads.langevin import ReplicaExchange, stiffness
from cdeeponet_plugins.heads.members import MembersHead, Weights

_BURN_IN = 0.5


class Bayesian(MembersHead):
    """Posterior samples by replica-exchange Langevin dynamics, from an optimised network."""

    samples: int = Field(200, ge=2, le=10_000)
    steps: int = Field(2000, ge=4)
    """Of the sampler. The first half adapts the temperature ratio and is discarded."""
    temperature: PositiveFloat = 1.0
    prior: PositiveFloat = 1.0
    """The deviation of each weight."""

    @property
    def first_share(self) -> float:
        return 0.6

    def gather(self, job: Job, first: Weights, noise: float, trainer: Trainer) -> list[Weights]:
        network = job.operator.new_network().eval()
        network.load_state_dict(first)
        shapes = {name: value.shape for name, value in network.named_parameters()}

        def unpack(theta: Tensor) -> Weights:
            parts = theta.split([shape.numel() for shape in shapes.values()])
            return {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}

        def losses(batch: Batch, theta: Tensor) -> Tensor:
            # The function is the unit: its errors are far from independent between its points,
            # so they count as one Gaussian observation.
            assert batch.targets is not None
            output = torch.func.functional_call(network, unpack(theta), (batch,))
            return batch.means(self.loss(output, batch.targets)) / (2 * noise**2)

        start, batches = torch.nn.utils.parameters_to_vector(network.parameters()), job.batches()
        batch, n = next(batches), len(job.train)
        # Stable, and small enough for the noise of a batch to stay below the injected noise.
        curvature = n * stiffness(partial(losses, batch), start) + self.prior**-2
        step_size = 0.25 * len(batch) / n / curvature
        sampler = ReplicaExchange(start, n, step_size, self.prior, self.temperature)
        kept = [start.detach()]
        for done in trainer.stage("sampling").pace(min(self.steps, trainer.steps or self.steps)):
            theta = sampler.step(partial(losses, next(batches)), adapt=done < _BURN_IN)
            if (done - _BURN_IN) / (1 - _BURN_IN) * self.samples >= len(kept) - 1:
                kept.append(theta)
        if not kept[-1].isfinite().all():
            raise TrainingError("The Langevin sampler diverged. Lower its temperature.")
        trainer.notes["Swap rate"] = f"{sampler.swap_rate:.0%}"
        trainer.notes["Temperature ratio"] = f"{sampler.ratio:.4g}"
        return [first | unpack(theta) for theta in kept[-self.samples :]]
