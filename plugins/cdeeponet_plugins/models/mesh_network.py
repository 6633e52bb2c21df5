"""The network of the mesh model: the same layers at every point."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

import cdeeponet as cd
from cdeeponet.toolkit import Network
from cdeeponet_plugins.models.layer_sizes import slot_limits, zeroed
from cdeeponet_plugins.models.log_error import log_error_loss
from cdeeponet_plugins.models.symmetries import LEARNED

_AS_GOOD = 1.3
"""A reflection is a symmetry if it makes the held-out error no more than this many times larger."""


class MeshNetwork(Network):
    """Gated layers on a point's features and its run's parameters.

    Where reflecting a shape is found to reflect its outputs, it trains on mirror images too, and
    in the end averages over them. It is told which image it sees, so that a rough symmetry does
    not limit its accuracy.
    """

    signs: Tensor
    """`(axes, features)`, as `MeshFeatures.signs`."""
    varies: Tensor
    """For each channel, 0 if it is constant and 1 if not."""
    limits: Tensor
    validations: Tensor
    parities: Tensor
    """`(axes, channels)`: 1 or -1 for what a reflection does to each output; 0 for no symmetry."""

    def __init__(
        self,
        example: cd.Batch,
        facts: cd.Facts,
        slots: int,
        width: int,
        depth: int,
        symmetries: bool,
    ) -> None:
        super().__init__()
        (axes, features), channels = facts["signs"].shape, example.channels
        self.slots, self.symmetries = slots, symmetries
        self.register_buffer("limits", slot_limits(facts["limit"], slots), persistent=False)
        self.register_buffer("signs", facts["signs"].clone(), persistent=False)
        self.register_buffer("varies", facts["varies"].clone(), persistent=False)
        self.register_buffer("parities", torch.zeros(axes, channels))
        self.register_buffer("validations", torch.tensor(0), persistent=False)
        self.point = nn.Linear(features, width)
        self.run = nn.Linear(example.inputs.shape[1], width, bias=False)
        self.image = zeroed(nn.Linear(axes, width, bias=False))
        self.layers = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.output = zeroed(nn.Linear(width, channels * slots))
        self.amplitude = zeroed(nn.Linear(example.inputs.shape[1], 2 * channels))
        self.log_error = zeroed(nn.Linear(width, channels))
        self.is_final = False

    def forward(self, batch: cd.Batch) -> Tensor:
        return self.forward_with_features(batch)[0]

    def training_step(self, batch: cd.Batch) -> tuple[Tensor, Tensor | float]:
        """The output for random mirror images, and a Laplace likelihood for the log error."""
        flips = torch.randint(2, (len(batch), len(self.signs)), device=self.signs.device)
        output, log_error = self._seen_as(batch, flips * self.parities[:, 0].abs())
        return output, log_error_loss(batch, output[..., 0], log_error)

    def forward_with_features(self, batch: cd.Batch) -> tuple[Tensor, Tensor]:
        """The error features are the log error, and the log of how far the images disagree."""
        choices = [(0, 1) if self.is_final and own[0] else (0,) for own in self.parities]
        images = [self._seen_as(batch, self.signs.new_tensor([own])) for own in product(*choices)]
        outputs, log_errors = map(torch.stack, zip(*images, strict=True))
        # Stacked gates grow like a high power of an input beyond the data.
        outputs = outputs.nan_to_num().clamp(-self.limits, self.limits)
        output, log_error = outputs.mean(0), log_errors.nan_to_num().mean(0)
        disagreement = (outputs - output)[..., 0].abs().mean(0) + 0.3 * log_error.exp()
        return output, torch.stack([log_error, disagreement.log()], dim=-1)

    def on_validation(self, train: cd.Batch, held_out: cd.Batch) -> None:
        """Adopt each reflection under which it is about as good, though never trained in it."""
        open_axes = torch.nonzero(self.parities[:, 0] == 0)[:, 0].tolist()
        if not (self.symmetries and open_axes and self._is_time_to_look()):
            return
        assert held_out.targets is not None
        targets, weights = held_out.targets, 1 if held_out.weights is None else held_out.weights

        def errors(center: Tensor) -> Tensor:
            return ((center - targets).abs() * weights).mean((0, 1))

        flips = torch.eye(len(self.signs)).to(self.signs)
        plain = errors(self._seen_as(held_out, 0 * flips[:1])[0][..., 0])
        for axis in open_axes if plain.max() < LEARNED else ():
            center = self._seen_as(held_out, flips[axis, None])[0][..., 0]
            lowest, is_odd = torch.stack([errors(center), errors(-center)]).min(dim=0)
            if (lowest <= _AS_GOOD * plain).all():
                self.parities[axis] = 1 - 2 * is_odd

    def on_final_weights(self) -> None:
        self.is_final = True

    def _is_time_to_look(self) -> bool:
        self.validations += 1
        return bool(self.validations % 4 == 0)

    def _seen_as(self, batch: cd.Batch, flips: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the log error, from the images with these `(N or 1, axes)` reflections."""
        features = batch.points.spread(batch.points.distinct)
        features = features * torch.where(flips[..., None] > 0, self.signs, 1).prod(1)[:, None]
        hidden = self.point(features) + (self.run(batch.inputs) + self.image(flips))[:, None]
        for layer in self.layers:
            gate, value = layer(hidden).chunk(2, dim=-1)
            hidden = torch.addcmul(hidden, silu(gate), value, value=0.5)
        output = self.output(hidden).unflatten(2, (-1, self.slots))
        gain, offset = self.amplitude(batch.inputs)[:, None].chunk(2, dim=-1)
        signs = torch.where(flips[..., None] * self.parities < 0, -1, 1).prod(1)[:, None]
        center = (output[..., 0] * (1 + gain) + offset) * signs * self.varies
        log_error = 8 * (self.log_error(hidden) / 8).tanh() * self.varies
        return torch.cat([center[..., None], output[..., 1:]], dim=-1), log_error
