"""One step in time of a state on a grid."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet_plugins.models.fields import wraps_around
from cdeeponet_plugins.models.layer_sizes import LayerSizes
from cdeeponet_plugins.models.smooth_fields import SmoothFields
from cdeeponet_plugins.models.spectral_layers import SpectralLayers
from cdeeponet_plugins.models.step_layout import Given, Pairs
from cdeeponet_plugins.models.step_network import Step
from cdeeponet_plugins.models.steps_of_vectors import least_squares
from cdeeponet_plugins.models.transport import transported
from cdeeponet_plugins.models.unet_layers import UNetLayers

_MOST_DENSE, _MOST_SPECTRAL = 1024, 64**2
_NEARLY_LINEAR = 0.05
"""A dense map is used if it leaves less than this share of the change in a step. Otherwise the
noise of its many coefficients is more than the network can make up for."""
_MOSTLY_LINEAR = 0.5
"""The same for a map of each mode, on two or three axes. A step that is not, as of a flow, would
blur what the network can carry along instead."""
_REACH = 1.5
"""States and corrections count only up to so many times the largest in training."""
_FAINT = 0.25
"""Modes in which the states have less than an error of this share of a step are damped."""


class FieldStep(Step):
    """The best linear step, corrected by layers that see the state before it and after.

    On two or three axes, the layers also give a displacement along which the state is carried.
    """

    modes: Tensor | None
    """On a periodic grid, the linear step: a complex matrix for each Fourier mode."""
    dense: Tensor | None
    damping: Tensor | None
    reach: Tensor
    largest: Tensor

    @staticmethod
    def study(pairs: Pairs) -> cd.Facts:
        following, axes = pairs.following, list(range(1, pairs.following.ndim - 1))
        periodic = [wraps_around(following, axis) for axis in axes]
        facts, left = (_linear_by_modes if all(periodic) else _linear_and_dense)(pairs)
        scale = left.flatten(0, -2).square().mean(0).sqrt()
        scale += 1e-3 * scale.max() + 1e-7
        if all(periodic) and len(axes) > 1:
            power = torch.fft.rfftn(following, dim=axes, norm="ortho").abs().square().mean(0)
            facts["damping"] = 1 / (1 + power / (_FAINT * scale) ** 2)
        return facts | {
            "periodic": torch.tensor(periodic),
            "scale": scale,
            "reach": _REACH * _largest(pairs.given.channels),
            "largest": _REACH * _largest(left / scale),
        }

    def __init__(
        self, facts: cd.Facts, example: Given, width: int | None, depth: int | None
    ) -> None:
        super().__init__()
        for name in ("scale", "reach", "largest", "modes", "dense", "damping"):
            self.register_buffer(name, facts.get(name), persistent=False)
        *grid, channels = example.states.shape[2:]
        self.periodic, is_line = facts["periodic"].tolist(), len(grid) == 1
        inputs, conditions = example.channels.shape[-1] + channels + 1, example.numbers.shape[1] + 1
        outputs = 2 * channels + (0 if is_line else len(grid))
        sizes = LayerSizes(tuple(grid), self.periodic, inputs, conditions, outputs)
        self.layers: SpectralLayers | UNetLayers
        if is_line:
            self.layers, nodes = SpectralLayers(sizes, width or 20, depth or 5), 2**11
        elif all(self.periodic) and prod(grid) <= _MOST_SPECTRAL:
            self.layers, nodes = SpectralLayers(sizes, width or 7 + channels, depth or 3), 2**13
        else:
            self.layers, nodes = UNetLayers(sizes, width or 24), 2**14
        self.steady = SmoothFields(grid, self.periodic, channels + 1)
        if self.modes is not None:
            self.change_of_modes = nn.Parameter(torch.zeros(self.modes.numel()))
        self.stretches, self.unrolled = max(2, min(64, nodes // prod(grid))), 1
        self.noise = 0.3 if is_line else 0.7

    def prepared(self) -> Any:
        filters = (self.layers.filters(),) if isinstance(self.layers, SpectralLayers) else ()
        modes = None
        if self.modes is not None:
            change = self.change_of_modes.view_as(self.modes) * (0.3 * self.scale[:, None])
            modes = torch.view_as_complex(self.modes + change)
        return modes, filters, self.steady()

    def forward(self, given: Given, prepared: Any) -> tuple[Tensor, Tensor, Tensor]:
        (modes, filters, steady), channels, linear = prepared, given.channels, given.states[:, -1]
        if modes is not None:
            linear = _by_modes(channels, modes)
        elif self.dense is not None:
            linear = (_flat(given) @ self.dense).view_as(linear)
        count, reach = len(self.scale), self.reach[: len(self.scale)]
        material = steady[..., -1:].expand(*linear.shape[:-1], 1)
        seen = [channels.clamp(-self.reach, self.reach), linear.clamp(-reach, reach), material]
        conditions = nn.functional.pad(given.numbers, (0, 1), value=1.0)
        found = self.layers(torch.cat(seen, dim=-1), conditions, *filters)
        correction, log_error, displacement = found.tensor_split([count, 2 * count], dim=-1)
        if displacement.shape[-1]:  # which should be quicker to learn than the rest
            carried = transported(linear, 2 * displacement, self.periodic) - linear
            correction = carried / self.scale + 0.1 * (correction + steady[..., :-1])
        else:
            correction = correction + 0.02 * steady[..., :-1]
        if not self.training:
            correction = correction.clamp(-self.largest, self.largest)
        if self.damping is not None:
            axes, state = list(range(1, linear.ndim - 1)), linear + correction * self.scale
            faint = torch.fft.rfftn(state, dim=axes) * self.damping
            linear = linear - torch.fft.irfftn(faint, state.shape[1:-1], dim=axes)
        return linear, correction, log_error


def _linear_by_modes(pairs: Pairs) -> tuple[cd.Facts, Tensor]:
    """The linear step, if it is worth taking, and what is left of each following state."""
    given, following, states = pairs.given.channels, pairs.following, pairs.given.states
    axes, change = list(range(1, given.ndim - 1)), following - states[:, -1]
    x, y = (torch.fft.rfftn(own, dim=axes).movedim(0, -2) for own in (given, following))
    normal = x.mH @ x
    ridge = 1e-13 * normal.abs().amax() + 1e-30
    modes = torch.linalg.solve(normal + ridge * torch.eye(x.shape[-1]), x.mH @ y)
    left = following - _by_modes(given, modes)
    if states.shape[1] == 1 and left.norm() > _NEARLY_LINEAR * change.norm():
        # Growth that a nonlinear term holds in check is left to the bounded correction.
        growth = torch.linalg.eigvals(modes[..., : y.shape[-1], :]).abs().amax(-1).clamp_min(1)
        modes = modes / growth[..., None, None]
        left = following - _by_modes(given, modes)
    if len(axes) > 1 and left.norm() > _MOSTLY_LINEAR * change.norm():
        return {}, change
    return {"modes": torch.view_as_real(modes)}, left


def _linear_and_dense(pairs: Pairs) -> tuple[cd.Facts, Tensor]:
    """As `_linear_by_modes`, for a grid with ends."""
    following, change = pairs.following, pairs.following - pairs.given.states[:, -1]
    if pairs.given.channels[0].numel() <= min(_MOST_DENSE, len(following) // 2):
        dense, error = least_squares(x := _flat(pairs.given), following.flatten(1))
        if error < _NEARLY_LINEAR * change.square().mean().sqrt():
            return {"dense": dense}, following - (x @ dense).view_as(following)
    return {}, change


def _by_modes(fields: Tensor, modes: Tensor) -> Tensor:
    axes = list(range(1, fields.ndim - 1))
    spectrum = (torch.fft.rfftn(fields, dim=axes)[..., None] * modes).sum(-2)
    found: Tensor = torch.fft.irfftn(spectrum, fields.shape[1:-1], dim=axes)
    return found


def _flat(given: Given) -> Tensor:
    flat = torch.cat([given.channels.flatten(1), given.numbers], dim=1)
    return nn.functional.pad(flat, (0, 1), value=1.0)


def _largest(fields: Tensor) -> Tensor:
    return fields.flatten(0, -2).abs().amax(0).clamp_min(1)
