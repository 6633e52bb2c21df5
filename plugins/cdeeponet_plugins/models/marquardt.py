"""Levenberg-Marquardt steps on random samples, for coordinate networks side by side.

With a thousand weights the whole Gauss-Newton matrix is cheap, and a hundred steps go farther than
thousands of a first-order method.
"""

from typing import NamedTuple

import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet_plugins.models.coordinate_network import Architecture, Tape, jacobian

_FOR_THE_GRADIENT, _FOR_THE_CURVATURE, _IN_A_POOL = 2048, 1280, 16384
_STEPS_ON_A_POOL = 6
_RENEWAL = 0.35
"""The share of the curvature that each step replaces."""
_BY_ERROR = 0.7
"""The share of a sample that is drawn in proportion to the error, and so from the fronts."""
_DECAY, _LARGEST_NOISE = 0.04, 0.03
"""Weight decay is the first times the squared error, as under a Gaussian prior. Beyond the second
an error is taken for a lack of training, or the decay would keep the network from starting."""
_LENGTHS, _DAMPING_AFTER = (1.0, 0.4, 0.0), (0.5, 1.5, 4.0)
"""The shares of a step that are tried, and the factor on the damping if each does best."""


class _Sample(NamedTuple):
    """M single values for each of K members."""

    z: Tensor
    coords: Tensor
    channels: Tensor
    targets: Tensor
    weights: Tensor
    """They undo the preference for large errors."""

    def first(self, count: int) -> "_Sample":
        return _Sample(*(own[:, :count] for own in self))


class Marquardt:
    """Minimises a pseudo-Huber loss with weight decay, for each member by itself."""

    def __init__(
        self, network: Architecture, members: int, train: cd.Batch, generator: torch.Generator
    ) -> None:
        self.network, self.generator, self.count = network, generator, 0
        self.weights = network.first_weights(members, generator).to(train.inputs.device)
        self.damping = self.weights.new_full((members, 1), 0.1)
        self.curvature = self.weights.new_zeros(members, network.size, network.size)
        self.use(train)

    def use(self, train: cd.Batch) -> None:
        """Train on these functions from now on. `mean_error` is then each member's on them."""
        self.train = train
        self.observed = None if train.weights is None else train.weights.flatten().nonzero()[:, 0]
        self._draw_pool()

    def step(self) -> None:
        self.count += 1
        if self.count % _STEPS_ON_A_POOL == 0:
            self._draw_pool()
        picks = torch.multinomial(self.chances, _FOR_THE_GRADIENT, True, generator=self.generator)
        sample = self._sample(self.pool[picks], 1 / self.chances.gather(1, picks))
        decay = _DECAY * self.noise.clamp_max(_LARGEST_NOISE).square() / len(self.train)
        weights = self.weights.detach().requires_grad_()
        loss = self._loss(weights, sample, decay)
        (gradient,) = torch.autograd.grad(loss.sum(), weights)
        self._renew_curvature(weights, sample.first(_FOR_THE_CURVATURE))
        damped = self.curvature.clone()
        damped.diagonal(dim1=1, dim2=2).add_(self.damping + decay)
        factor = torch.linalg.cholesky_ex(damped.mT).L
        half = torch.linalg.solve_triangular(factor, gradient[..., None], upper=False)
        change = torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0].nan_to_num()
        tried = torch.stack([self.weights - length * change for length in _LENGTHS])
        losses = [*(self._loss(own, sample, decay) for own in tried[:-1]), loss.detach()]
        best = torch.stack(losses).nan_to_num(torch.inf).argmin(0)
        self.weights = tried[best, torch.arange(len(best))]
        self.damping *= self.damping.new_tensor(_DAMPING_AFTER)[best, None]
        self.damping.clamp_(1e-9, 1e3)

    def _loss(self, weights: Tensor, sample: _Sample, decay: Tensor) -> Tensor:
        squares = (self._errors(weights, sample) / self.noise).square()
        huber = self.noise.square() * squares / ((1 + squares).sqrt() + 1)
        return (sample.weights * huber).mean(1) + (decay * weights.square()).sum(1) / 2

    def _renew_curvature(self, weights: Tensor, sample: _Sample) -> None:
        tape: Tape = []
        errors = self._errors(weights, sample, tape)
        shares = sample.weights / (1 + (errors.detach() / self.noise).square()).sqrt()
        slopes = jacobian(errors * (shares / errors.shape[1]).sqrt(), tape)
        renewal = _RENEWAL if self.count > 1 else 1.0
        # The factorisation reads one triangle, so the blocks of the other are not computed.
        size = -(-self.network.size // 4)
        for start in range(0, self.network.size, size):
            rows = slice(start, start + size)
            block = slopes[..., rows].mT @ slopes[..., start:]
            self.curvature[:, rows, start:].lerp_(block, renewal)

    def _draw_pool(self) -> None:
        """Values to sample from, with each member's errors there."""
        assert self.train.targets is not None
        count = self.train.targets.numel() if self.observed is None else len(self.observed)
        pool = torch.randint(count, (_IN_A_POOL,), generator=self.generator)
        self.pool = pool if self.observed is None else self.observed.cpu()[pool]
        places = self.pool.expand(len(self.weights), -1)
        errors = self._errors(self.weights, self._sample(places, torch.ones(places.shape))).abs()
        self.noise = errors.square().mean(1, keepdim=True).sqrt() + 1e-7
        self.mean_error = errors.mean(1, keepdim=True)
        self.chances = (1 - _BY_ERROR + _BY_ERROR * errors / (self.mean_error + 1e-30)).cpu()

    def _sample(self, places: Tensor, weights: Tensor) -> _Sample:
        """At these places among the flattened targets."""
        train, places = self.train, places.to(self.weights.device)
        assert train.targets is not None
        values, channels = places // train.channels, places % train.channels
        rows, points = values // train.size, values % train.size
        targets = train.targets[rows, points, channels]
        if train.points.index is not None:
            points = train.points.index[rows, points]
        z, coords = train.inputs[rows], train.points.distinct[points]
        return _Sample(z[:, :, None], coords[:, :, None], channels, targets, weights.to(targets))

    def _errors(self, weights: Tensor, sample: _Sample, tape: Tape | None = None) -> Tensor:
        values = self.network(weights, sample.z, sample.coords, tape)[:, :, 0]
        return values.gather(2, sample.channels[..., None])[..., 0] - sample.targets
