"""Around layers on a grid: the mean field, symmetries, and the size of the error."""

from collections.abc import Callable
from math import prod, sqrt

import torch
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet.toolkit import Network
from cdeeponet_plugins.models.fields import FieldLayout
from cdeeponet_plugins.models.grids import GridReader
from cdeeponet_plugins.models.images import Image, Images
from cdeeponet_plugins.models.layer_sizes import LayerSizes, slot_limits
from cdeeponet_plugins.models.log_error import log_error_loss
from cdeeponet_plugins.models.spectral_layers import SpectralLayers
from cdeeponet_plugins.models.symmetries import LEARNED, OVERFITTING

_VALUES_COMPARED = 2**13
_ACCURATE = 0.04
"""Symmetries are sought once the held-out error is so small, or once the network overfits.
Earlier, it has not learned what would tell a false one."""
_VERY_ACCURATE = 0.01
"""Below this error the noise of the steps limits a network along a line, and so does the
limit of its gates. Its rate then falls, and that limit rises."""


class GridNetwork(Network):
    """It learns what the mean field leaves, and the log of its own error."""

    mean: Tensor
    scale: Tensor
    limits: Tensor
    validations: Tensor
    lowest_error: Tensor
    """So far, on held-out functions."""

    def __init__(
        self,
        example: cd.Batch,
        facts: cd.Facts,
        slots: int,
        layers: Callable[[LayerSizes], nn.Module],
        symmetries: bool,
    ) -> None:
        super().__init__()
        self.reader = GridReader(facts)
        layout = FieldLayout.in_facts(example, facts)
        self.layout, self.slots, self.symmetries = layout, slots, symmetries
        others = [axis for axis in range(len(self.reader.sizes)) if axis not in layout.matched]
        self.places = [1 + axis for axis in (*layout.matched, *others)]
        self.extra = [self.reader.sizes[axis] for axis in others]
        self.channels = prod(self.extra) * example.channels
        periodic = facts["periodic"].tolist()
        self.images = Images(layout.grid, periodic)
        fields, parameters = layout.apart(example.inputs)
        conditions, outputs = parameters.shape[1] + self.images.size, self.channels * (slots + 1)
        inputs = fields.shape[-1] + ("mean" in facts)
        self.layers = layers(LayerSizes(layout.grid, periodic, inputs, conditions, outputs))
        for name, plain in (("mean", 0.0), ("scale", 1.0)):
            fact = self._as_channels(facts[name]) if name in facts else torch.tensor(plain)
            self.register_buffer(name, fact.clone(), persistent=False)
        self.register_buffer("limits", slot_limits(facts["limit"], slots), persistent=False)
        self.register_buffer("validations", torch.tensor(0), persistent=False)
        self.register_buffer("lowest_error", torch.tensor(1.0), persistent=False)
        self.is_final = False
        self.values_in_a_piece = self.channels * (2**13 if len(layout.grid) == 1 else 2**17)

    def forward(self, batch: cd.Batch) -> Tensor:
        return self.forward_with_features(batch)[0]

    def training_step(self, batch: cd.Batch) -> tuple[Tensor, Tensor | float]:
        """The output for a random image, and a Laplace likelihood for the log error."""
        output, log_error = self._seen_as(batch, self.images.drawn())
        return output, log_error_loss(batch, output[..., 0], log_error)

    def forward_with_features(self, batch: cd.Batch) -> tuple[Tensor, Tensor]:
        """The error features are the log error, and how far the images disagree. Along a line,
        where one image is enough, the centre's slope takes the place of that."""
        averages = self.is_final and len(self.layout.grid) > 1  # along a line it gains too little
        images = self.images.to_average() if averages else [Image()]
        found = [self._seen_as(batch, image) for image in images]
        outputs, log_errors = map(torch.stack, zip(*found, strict=True))
        # Stacked gates grow like a high power of an input beyond the data.
        outputs = outputs.nan_to_num().clamp(-self.limits, self.limits)
        output, log_error = outputs.mean(0), log_errors.nan_to_num().mean(0)
        if len(self.layout.grid) > 1:
            gap = (outputs[..., 0] - output[..., 0]).abs().mean(0) + 1e-3 * log_error.exp()
        else:
            gap = (output.roll(1, 1) - output.roll(-1, 1))[..., 0].abs() + 1e-3
        return output, torch.stack([log_error, gap.log()], dim=-1)

    def on_validation(self, train: cd.Batch, held_out: cd.Batch) -> None:
        self.validations += 1
        if self.validations % 4:
            return

        def error(batch: cd.Batch, image: Image) -> float:
            batch = batch.take(slice(max(8, _VALUES_COMPARED // batch.size)))
            assert batch.targets is not None
            center = self._seen_as(batch, image)[0][..., 0]
            return float(batch.means((center - batch.targets).abs()).mean())

        plain = error(held_out, Image())
        self.lowest_error.fill_(min(plain, float(self.lowest_error)))
        if isinstance(self.layers, SpectralLayers) and self.layers.gate_limit:
            self.layers.slack.fill_(1 / self.share_of_rate())
        if not self.symmetries:
            return
        if plain < _ACCURATE or LEARNED > plain > OVERFITTING * error(train, Image()):
            self.images.adopt(lambda image: error(held_out, image))

    def share_of_rate(self) -> float:
        if len(self.layout.grid) > 1:
            return 1.0
        return sqrt(min(1.0, float(self.lowest_error / _VERY_ACCURATE)))

    def on_final_weights(self) -> None:
        self.is_final = True
        if isinstance(self.layers, SpectralLayers):
            self.layers.final_filters = self.layers.filters()

    def _seen_as(self, batch: cd.Batch, image: Image) -> tuple[Tensor, Tensor]:
        """The output and the log error."""
        fields, parameters = self.layout.apart(batch.inputs)
        conditions = torch.cat([parameters, self.images.flags(image, parameters)], dim=1)
        fields = image.of(fields)
        if self.mean.ndim:  # so that the layers can take out what of it is noise
            fields = torch.cat([fields, self.mean[..., -1:].expand(*fields.shape[:-1], 1)], dim=-1)
        center, log_error, *rest = self.layers(fields, conditions).split(self.channels, dim=-1)
        center = self._read(image.undone(torch.addcmul(self.mean, center, self.scale)), batch)
        log_error, *rest = (
            self._read(image.undone(own, False), batch) for own in (log_error, *rest)
        )
        output = torch.stack([center, *rest], dim=-1) if rest else center[..., None]
        return output, log_error.clamp(-6, 6)

    def _read(self, field: Tensor, batch: cd.Batch) -> Tensor:
        """From `(N, *input grid, other axes · C)` to `(N, P, C)`."""
        field = field.unflatten(-1, (*self.extra, -1)).movedim(sorted(self.places), self.places)
        return self.reader(field.flatten(1, -2), batch.points)

    def _as_channels(self, field: Tensor) -> Tensor:
        """From `(*output grid, C)` to `(1, *input grid, other axes · C)`."""
        return (
            field[None].movedim(self.places, sorted(self.places)).flatten(1 + len(self.layout.grid))
        )
