"""Replica-exchange stochastic gradient Langevin dynamics."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Losses = Callable[[Tensor], Tensor]
"""From parameters to the negative log likelihood of each example in one batch."""


class ReplicaExchange:
    """A cold chain that samples exp(-U / τ), and a hot one that explores for it.

    U is the negative log posterior: the losses of `examples` examples and a Gaussian prior.
    """

    def __init__(
        self,
        start: Tensor,
        examples: int,
        step_size: float,
        prior: float,
        temperature: float = 1.0,
        target_rate: float = 0.2,
    ) -> None:
        self.chains = [start.detach().clone(), start.detach().clone()]
        self.examples, self.step_size, self.prior = examples, step_size, prior
        self.temperature, self.target_rate = temperature, target_rate
        # Energies fluctuate by √(parameters), so the temperatures can differ by about its inverse.
        self.log_gap = -0.5 * math.log(len(start))
        self.adapted = self.attempts = self.swaps = 0

    @property
    def ratio(self) -> float:
        """τ₂ / τ₁."""
        return 1 + math.exp(self.log_gap)

    @property
    def swap_rate(self) -> float:
        """Since adaptation ended."""
        return self.swaps / max(self.attempts, 1)

    def step(self, losses_of: Losses, adapt: bool) -> Tensor:
        """Try a swap and move both chains, on one batch. Returns the cold chain."""
        states = [(chain, *self._energy(chain, losses_of)) for chain in self.chains]
        chance = self.swap_chance(states[0][1] - states[1][1], states[0][2] - states[1][2])
        swapped = float(torch.rand(())) < chance
        if adapt:
            self.adapted += 1
            change = (chance - self.target_rate) / (10 + self.adapted) ** 0.5
            self.log_gap = min(max(self.log_gap + change, -20.0), math.log(50))
        else:
            self.attempts, self.swaps = self.attempts + 1, self.swaps + swapped
        temperatures = (self.temperature, self.temperature * self.ratio)
        # θ ← θ - η ∇Ũ + √(2ητ) ξ
        self.chains = [
            chain
            - self.step_size * gradient
            + math.sqrt(2 * self.step_size * tau) * torch.randn_like(chain)
            for (chain, _, _, gradient), tau in zip(
                states[::-1] if swapped else states, temperatures, strict=True
            )
        ]
        return self.chains[0]

    def swap_chance(self, energy_gap: float, loss_gaps: Tensor) -> float:
        """min(1, exp(Δ (Ũ₁ - Ũ₂ - Δ V / 2))), where V is the variance of that batch estimate."""
        n, size = self.examples, len(loss_gaps)
        variance = n**2 / size * (1 - size / n) * float(loss_gaps.var()) if size > 1 else 0.0
        delta = (1 - 1 / self.ratio) / self.temperature
        return math.exp(min(0.0, delta * (energy_gap - delta * variance / 2)))

    def _energy(self, chain: Tensor, losses_of: Losses) -> tuple[float, Tensor, Tensor]:
        theta = chain.detach().requires_grad_()
        losses = losses_of(theta).double()
        energy = self.examples * losses.mean() + theta.square().sum() / (2 * self.prior**2)
        return float(energy.detach()), losses.detach(), torch.autograd.grad(energy, theta)[0]


def stiffness(losses_of: Losses, theta: Tensor) -> float:
    """The largest curvature of the mean loss, by power iteration."""
    theta = theta.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(losses_of(theta).mean(), theta, create_graph=True)
    direction = torch.randn_like(theta)
    for _ in range(12):
        unit = direction / direction.double().norm().clamp_min(1e-30)
        (direction,) = torch.autograd.grad(gradient, theta, unit, retain_graph=True)
    return float(direction.double().norm())
