"""B-DeepONet: samples from the posterior over a network's weights."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.heads.langevin import Losses, ReplicaExchange, stiffness
from cdeeponet_plugins.heads.members import MembersHead

_SHARE_FOR_THE_START = 0.6
_BURN_IN = 0.5


class Bayesian(MembersHead):
    """Posterior samples by replica-exchange Langevin dynamics, from an optimised network."""

    samples: int = Field(200, ge=2, le=10_000)
    steps: int = Field(2000, ge=4)
    """Of the sampler. The first half adapts the temperature ratio and is discarded."""
    temperature: PositiveFloat = 1.0
    prior: PositiveFloat = 1.0
    """The deviation of each weight."""

    def fit(
        self, model: cd.OperatorModel, data: cd.OperatorData, context: cd.Context
    ) -> cd.Operator:
        stage = context.child("first network", _SHARE_FOR_THE_START).with_networks(required=True)
        first = toolkit.fit_model(model, data, stage)
        assert isinstance(first, toolkit.TrainedNetwork)
        noise, weights = self.noise_of(first), first.operator.member(0)
        flat = FlatNetwork(first.operator.new_network().eval(), weights)
        stage = context.child("sampling")
        if context.budget.steps is not None:
            stage = stage.with_at_most(self.steps)
        with toolkit.seeded(stage.seed, stage.device):
            sampler, states = self._sample(flat, first.job, noise, stage)
        members = [flat.weights_at(theta) for theta in states[-self.samples :]]
        operator = first.operator.with_members(members, self.model_copy(update={"noise": noise}))
        return operator.with_notes(
            {"Swap rate": f"{sampler.swap_rate:.0%}", "Temperature ratio": f"{sampler.ratio:.4g}"}
        )

    def _sample(
        self, network: "FlatNetwork", job: toolkit.Job, noise: float, context: cd.Context
    ) -> tuple[ReplicaExchange, list[Tensor]]:
        def losses(batch: cd.Batch, theta: Tensor) -> Tensor:
            # The function is the unit: its errors are far from independent between its points,
            # so they count as one Gaussian observation.
            assert batch.targets is not None
            return batch.means(self.loss(network(theta, batch), batch.targets)) / (2 * noise**2)

        batches, n = job.batches(context.seed), job.functions
        batch = next(batches)
        # Stable, and small enough for the noise of a batch to stay below the injected noise.
        curvature = n * stiffness(partial(losses, batch), network.start) + self.prior**-2
        step_size = 0.25 * len(batch) / n / curvature
        # The curvature can grow along the way, so a run that diverges starts again more gently.
        for gentler in (1, 10, 100, 1000):
            sampler = ReplicaExchange(
                network.start, n, step_size / gentler, self.prior, self.temperature
            )
            if states := self._run(sampler, (partial(losses, own) for own in batches), context):
                return sampler, states
        raise cd.TrainingError("The Langevin sampler diverged. Lower its temperature.")

    def _run(
        self, sampler: ReplicaExchange, losses: Iterator[Losses], context: cd.Context
    ) -> list[Tensor]:
        """Evenly spaced states of the cold chain, or none if either chain diverges."""
        kept = [sampler.chains[0]]
        for done in toolkit.Schedule(context, self.steps):
            theta = sampler.step(next(losses), adapt=done < _BURN_IN)
            if not all(chain.abs().max() < 1e3 * self.prior for chain in sampler.chains):
                return []
            if (done - _BURN_IN) / (1 - _BURN_IN) * self.samples >= len(kept) - 1:
                kept.append(theta)
        return kept


class FlatNetwork:
    """A network as a function of one real vector θ, which holds all that can be trained."""

    def __init__(self, network: nn.Module, weights: dict[str, Tensor]) -> None:
        self.network, self.weights = network, weights
        # A parameter that two layers share has two names, and one place in θ.
        self.names: dict[Tensor, list[str]] = defaultdict(list)
        for name, parameter in network.named_parameters(remove_duplicate=False):
            if parameter.requires_grad:
                self.names[parameter].append(name)
        if not self.names:
            raise cd.SettingsError("The bayesian head needs a network with weights to sample.")
        self.real = [toolkit.as_real(weights[names[0]]) for names in self.names.values()]
        self.start = torch.cat([own.flatten() for own in self.real])

    def weights_at(self, theta: Tensor) -> dict[str, Tensor]:
        found = dict(self.weights)
        parts = theta.split([own.numel() for own in self.real])
        for (parameter, names), real, part in zip(
            self.names.items(), self.real, parts, strict=True
        ):
            value = part.view(real.shape)
            if parameter.is_complex():
                value = torch.complex(*value.unbind(-1))
            found |= dict.fromkeys(names, value)
        return found

    def __call__(self, theta: Tensor, batch: cd.Batch) -> Tensor:
        output: Tensor = torch.func.functional_call(self.network, self.weights_at(theta), (batch,))
        return output
