"""B-DeepONet: samples from the posterior over a network's weights."""

from collections.abc import Iterator
from functools import partial

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from cdeeponet import Batch, Job, Trainer, TrainingError
from cdeeponet_plugins.heads.langevin import Losses, ReplicaExchange, stiffness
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

        start, batches = (
            torch.nn.utils.parameters_to_vector(network.parameters()),
            job.batches(trainer.seed),
        )
        batch, n = next(batches), job.functions
        # Stable, and small enough for the noise of a batch to stay below the injected noise.
        curvature = n * stiffness(partial(losses, batch), start) + self.prior**-2
        step_size = 0.25 * len(batch) / n / curvature
        # The curvature can grow along the way, so a run that diverges starts again more gently.
        for gentler in (1, 10, 100, 1000):
            sampler = ReplicaExchange(start, n, step_size / gentler, self.prior, self.temperature)
            kept = self._sample(sampler, (partial(losses, batch) for batch in batches), trainer)
            if kept:
                break
        else:
            raise TrainingError("The Langevin sampler diverged. Lower its temperature.")
        trainer.notes["Swap rate"] = f"{sampler.swap_rate:.0%}"
        trainer.notes["Temperature ratio"] = f"{sampler.ratio:.4g}"
        return [first | unpack(theta) for theta in kept[-self.samples :]]

    def _sample(
        self, sampler: ReplicaExchange, losses: Iterator[Losses], trainer: Trainer
    ) -> list[Tensor]:
        """Evenly spaced states of the cold chain, or none if either chain diverges."""
        kept = [sampler.chains[0]]
        for done in trainer.stage("sampling").pace(min(self.steps, trainer.steps or self.steps)):
            theta = sampler.step(next(losses), adapt=done < _BURN_IN)
            if not all(chain.abs().max() < 1e3 * self.prior for chain in sampler.chains):
                return []
            if (done - _BURN_IN) / (1 - _BURN_IN) * self.samples >= len(kept) - 1:
                kept.append(theta)
        return kept
