"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradients.

The networks are small, so a step costs what its calls cost. Weights of one shape therefore move
as one stack, and all state changes in place, which lets a GPU replay a step as one graph.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from cdeeponet.networks.weights import as_real

_MEMORY = 0.95
_LONGEST_SIDE, _LONGEST_JOINED = 512, 128


class Soap:
    """Without `rotate` it is AdamW. A complex weight moves as a pair of real ones."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, rotate: bool) -> None:
        alike = defaultdict(list)
        for weight in parameters:
            is_matrix = rotate and weight.ndim > 1 and weight.numel() > 0
            alike[as_real(weight).shape if is_matrix else None].append(weight)
        self.stacks = [_Stack(weights, shape is not None) for shape, weights in alike.items()]
        self.betas = (0.95, 0.95) if rotate else (0.9, 0.999)
        self.weight_decay = weight_decay
        self.count = self.stacks[0].mean.new_zeros(())

    @property
    def state(self) -> list[Tensor]:
        """Every tensor that a step changes, but for the weights."""
        return [self.count, *(tensor for stack in self.stacks for tensor in stack.state)]

    @torch.no_grad()
    def step(self, rate: Tensor, total: Callable[[Tensor], Tensor] = lambda g: g) -> Tensor:
        """Move by the `total` gradients, clipped to norm 1. Returns their norm before that."""
        gradients = [total(stack.gradient()) for stack in self.stacks]
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
        first, second = self.betas
        self.count += 1
        size = rate * (1 - second**self.count).sqrt() / (1 - first**self.count)
        clip = norm.clamp_min(1).reciprocal()
        for stack, gradient in zip(self.stacks, gradients, strict=True):
            if self.weight_decay:
                torch._foreach_mul_(stack.weights, 1 - rate * self.weight_decay)
            stack.move(gradient.mul_(clip), size, first, second)
        return norm

    def refresh(self, exactly: bool) -> None:
        """Bring the bases up to date, by an eigendecomposition or one power iteration."""
        for stack in self.stacks:
            stack.refresh(exactly)


class _Stack:
    """Matrices of one shape as `(count, rows, columns)`, or any weights as one vector.

    A large convolution is `(count, outputs, inputs, places)`, with a basis for each of the three.
    """

    def __init__(self, parameters: list[Tensor], matrices: bool) -> None:
        self.parameters, weights = parameters, [as_real(own.detach()) for own in parameters]
        self.weights, self.sizes = weights, [weight.numel() for weight in weights]
        shape: tuple[int, ...] = (len(weights), len(weights[0]), -1) if matrices else (-1,)
        if matrices and weights[0].ndim > 2 and weights[0][0].numel() > _LONGEST_JOINED:
            shape = (len(weights), *weights[0].shape[:2], -1)
        self.mean = weights[0].new_zeros(sum(self.sizes)).view(shape)
        self.square = torch.zeros_like(self.mean)
        sides = {a: n for a, n in enumerate(self.mean.shape) if a and 1 < n <= _LONGEST_SIDE}
        self.moments = {a: self.mean.new_zeros(len(weights), n, n) for a, n in sides.items()}
        self.bases = {a: m + torch.eye(m.shape[1]).to(m) for a, m in self.moments.items()}
        self.state = [self.mean, self.square, *self.moments.values(), *self.bases.values()]

    def gradient(self) -> Tensor:
        found = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.parameters]
        return torch.cat([as_real(part).flatten() for part in found]).view_as(self.mean)

    def move(self, gradient: Tensor, size: Tensor, first: float, second: float) -> None:
        rotated = self._rotated(gradient)
        self.mean.lerp_(rotated, 1 - first)
        self.square.lerp_(rotated.square(), 1 - second)
        change = self._rotated(self.mean / self.square.sqrt().add_(1e-8), back=True).mul_(size)
        parts = zip(change.flatten().split(self.sizes), self.weights, strict=True)
        torch._foreach_sub_(self.weights, [part.view_as(weight) for part, weight in parts])
        for axis, moment in self.moments.items():
            side = gradient.movedim(axis, 1).flatten(2)
            moment.baddbmm_(side, side.mT, beta=_MEMORY, alpha=1 - _MEMORY)

    def refresh(self, exactly: bool) -> None:
        plain = self._rotated(self.mean, back=True)
        for axis, basis in self.bases.items():
            if exactly:
                basis.copy_(torch.linalg.eigh(self.moments[axis].double()).eigenvectors.flip(2))
                self.square.copy_(self.square.mean(axis, keepdim=True))
                continue
            product = self.moments[axis] @ basis
            order = (basis * product).sum(1, keepdim=True).argsort(descending=True)
            along = order.view(len(order), *[1] * (self.mean.ndim - 2), -1).movedim(-1, axis)
            self.square.copy_(self.square.take_along_dim(along, axis))
            basis.copy_(torch.linalg.qr(product.take_along_dim(order, 2)).Q)
        self.mean.copy_(self._rotated(plain))

    def _rotated(self, values: Tensor, back: bool = False) -> Tensor:
        """Each product turns the first axis and leaves it last, so none needs a copy."""
        shape = values.shape
        for axis in range(1, len(shape)) if self.bases else ():
            values = values.reshape(shape[0], shape[axis], -1).mT
            if (basis := self.bases.get(axis)) is not None:
                values = torch.bmm(values, basis.mT if back else basis)
        return values.reshape(shape)
