"""Small networks from parameters and a coordinate to the values there, side by side."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

_CODE = 6
"""Hidden units for what is not linear in how the parameters move and scale the output."""
_MOVE, _PLACE, _CONDITION = 0.3, 3.0, 0.5
"""Factors on the inputs of layers. Under one weight decay they are a prior: sharp along the
coordinates, and smooth in the parameters."""

Tape = list[tuple[Tensor, Tensor]]
"""The input and the output of each layer."""


@dataclass(frozen=True)
class Architecture:
    """The parameters shift and stretch the coordinates, a perceptron draws a shape on those, and
    the parameters scale it. A front or a peak then moves by a change in a few numbers.

    The weights of K members are one `(K, W)` tensor, with each layer's bias as its last row.
    """

    parameters: int
    dimension: int
    channels: int
    width: int
    waves: int = 0
    """So many units of the first layer are sines, for outputs that oscillate."""

    @cached_property
    def layers(self) -> dict[str, tuple[int, int]]:
        """How many inputs, with the bias, and how many outputs, in the order of use."""
        return {
            "code": (self.parameters + 1, _CODE),
            "move": (self.parameters + _CODE + 1, 2 * self.dimension + self.channels),
            "condition": (self.parameters + 1, self.width),
            "place": (self.dimension + 1, self.width),
            "first": (self.width + 1, self.width),
            "second": (self.width + 1, self.width),
            "last": (self.width + 1, 2 * self.channels),
        }

    @property
    def size(self) -> int:
        """`W`."""
        return sum(rows * columns for rows, columns in self.layers.values())

    def first_weights(self, members: int, generator: torch.Generator) -> Tensor:
        """Nothing is moved as yet, and the output is small."""
        gains, parts = {"move": 0.0, "place": 2.0, "last": 0.1}, []
        for name, (rows, columns) in self.layers.items():
            uniform = 2 * torch.rand(members, rows * columns, generator=generator) - 1
            parts.append(uniform * gains.get(name, 1.0) / rows**0.5)
        return torch.cat(parts, dim=1)

    def __call__(
        self, weights: Tensor, z: Tensor, coords: Tensor, tape: Tape | None = None
    ) -> Tensor:
        """`(K, N, P, C)`, for `(K, N, 1, F)` parameters at coordinates in the unit box that
        broadcast to `(K, N, P, d)`."""
        parts = weights.split([rows * columns for rows, columns in self.layers.values()], dim=1)
        matrices = dict(zip(self.layers, parts, strict=True))

        def layer(name: str, x: Tensor) -> Tensor:
            matrix = matrices[name].unflatten(1, self.layers[name])
            found = torch.baddbmm(matrix[:, -1:], x.flatten(1, 2), matrix[:, :-1])
            if tape is not None:
                tape.append((x.flatten(1, 2), found))
            return found.unflatten(1, x.shape[1:3])

        code = _MOVE * layer("code", _CONDITION * z).tanh()
        move = _MOVE * layer("move", torch.cat([z, code], dim=-1))
        shift, stretch, size = move.split([self.dimension, self.dimension, self.channels], dim=-1)
        moved = (2 * coords - 1 + shift) * stretch.clamp(-4, 4).exp()
        phases = layer("condition", _CONDITION * z) + layer("place", _PLACE * moved)
        hidden = phases[..., self.waves :].tanh()
        if self.waves:
            hidden = torch.cat([(2 * phases[..., : self.waves]).sin() / 2, hidden], dim=-1)
        hidden = layer("second", layer("first", hidden).tanh()).tanh()
        shape, log_size = layer("last", hidden).chunk(2, dim=-1)
        return shape * (log_size + size).clamp(-20, 8).exp()


def jacobian(values: Tensor, tape: Tape) -> Tensor:
    """`(K, M, W)`, for `(K, M)` values that each come from their own row of the tape."""
    slopes = torch.autograd.grad(values.sum(), [output for _, output in tape])
    parts = []
    for (x, _), slope in zip(tape, slopes, strict=True):
        parts += [(x.detach()[..., None] * slope[..., None, :]).flatten(2), slope]
    return torch.cat(parts, dim=2)
