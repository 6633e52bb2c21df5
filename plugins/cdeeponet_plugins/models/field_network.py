"""The network of the local model."""

from math import prod

import torch
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet.toolkit import Network
from cdeeponet_plugins.models.fields import FieldLayout
from cdeeponet_plugins.models.grids import GridReader
from cdeeponet_plugins.models.log_error import log_error_loss
from cdeeponet_plugins.models.stencils import Block
from cdeeponet_plugins.models.symmetries import LEARNED, OVERFITTING, SymmetryAugmentation

_VALUES_COMPARED = 2**13


class FieldNetwork(Network):
    """Blocks on the input's grid, then a linear layer for the output and one for its log error."""

    allows_cuda_graph = True
    position: Tensor
    validations: Tensor

    def __init__(
        self,
        example: cd.Batch,
        facts: cd.Facts,
        slots: int,
        *,
        width: int,
        depth: int,
        modes: int,
        symmetries: bool,
        error_output: bool,
    ) -> None:
        super().__init__()
        self.reader = GridReader(facts)
        layout = FieldLayout.in_facts(example, facts)
        self.layout, self.slots, self.limit = layout, slots, float(facts["limit"])
        if slots > 1:  # the others may hold the log of a spread
            self.limit = max(self.limit, 16)
        self.others = [axis for axis in range(len(self.reader.sizes)) if axis not in layout.matched]
        lines = [torch.linspace(-1, 1, size) for size in layout.grid]
        position = torch.stack(torch.meshgrid(*lines, indexing="ij"), dim=-1)
        self.register_buffer("position", position, persistent=False)
        self.lift = nn.Linear(layout.stack(example.inputs).shape[-1] + len(lines), width)
        with torch.no_grad():  # position counts only once the data shows that it should
            self.lift.weight[:, -len(lines) :] = 0
        periodic = facts["periodic"].tolist()
        self.blocks = nn.Sequential(
            *(Block(width, modes, layout.grid, periodic) for _ in range(depth))
        )
        self.extra = [self.reader.sizes[axis] for axis in self.others]
        self.project = nn.Linear(width, prod(self.extra) * example.channels * slots)
        nn.init.zeros_(self.project.weight)
        self.register_buffer("validations", torch.tensor(0), persistent=False)
        self.augmentation: SymmetryAugmentation | None = None
        if symmetries:
            self.augmentation = SymmetryAugmentation(layout.grid, periodic)
            self.flags = nn.Parameter(torch.zeros(self.augmentation.size, width))
        self.log_error: nn.Linear | None = None
        if error_output:
            self.log_error = nn.Linear(width, prod(self.extra) * example.channels)
            nn.init.zeros_(self.log_error.weight)

    def forward(self, batch: cd.Batch) -> Tensor:
        return self._output(self._field(self._features(batch)), batch)

    def training_step(self, batch: cd.Batch) -> tuple[Tensor, Tensor | float]:
        """The output for augmented fields, and a Laplace likelihood for the log error."""
        order, flags = self.augmentation.draw(len(batch)) if self.augmentation else (None, None)
        features = self._features(batch, order, flags)
        output = self._output(self._field(features), batch)
        if self.log_error is None:
            return output, 0.0
        log_error = self._log_error(features, batch)
        return output, log_error_loss(batch, output[..., 0], log_error)

    def on_validation(self, train: cd.Batch, held_out: cd.Batch) -> None:
        """Look for symmetries once more functions would help, and not only more steps."""
        self.validations += 1
        if self.augmentation is None or self.validations % 3 or self.augmentation.adopted.all():
            return

        def error(batch: cd.Batch, order: Tensor | None = None) -> float:
            batch = batch.take(slice(max(8, _VALUES_COMPARED // prod(self.layout.grid))))
            assert batch.targets is not None
            center = self._output(self._field(self._features(batch, order)), batch)[..., 0]
            return float(batch.means((center - batch.targets).abs()).mean())

        if LEARNED > (plain := error(held_out)) > OVERFITTING * error(train):
            self.augmentation.adopt(lambda order: error(held_out, order), plain)

    def on_final_weights(self) -> None:
        for block in self.blocks:
            assert isinstance(block, Block)
            block.weights_are_final = True

    def forward_with_features(self, batch: cd.Batch) -> tuple[Tensor, Tensor]:
        """The centre's slope and curvature, its curvature nearby and in all, and the log error."""
        field = self._field(features := self._features(batch))
        center, axes = field[..., :: self.slots], [1 + axis for axis in self.layout.matched]
        slope = sum((center.roll(1, a) - center.roll(-1, a)).abs() for a in axes)
        curvature = sum((center.roll(1, a) - 2 * center + center.roll(-1, a)).abs() for a in axes)
        assert isinstance(slope, Tensor) and isinstance(curvature, Tensor)
        nearby = curvature
        for axis in axes * 3:
            nearby = (nearby.roll(1, axis) + nearby + nearby.roll(-1, axis)) / 3
        overall = curvature.mean(axes, keepdim=True).expand_as(center)
        found = (torch.stack([slope, curvature, nearby, overall], dim=-1) + 1e-3).log()
        found = self._read(found.flatten(-2), batch).unflatten(2, (-1, 4))
        if self.log_error is not None:
            found = torch.cat([found, self._log_error(features, batch)[..., None]], dim=-1)
        return self._output(field, batch), found

    def _features(
        self, batch: cd.Batch, order: Tensor | None = None, flags: Tensor | None = None
    ) -> Tensor:
        """`(N, *grid, width)`, computed with the nodes in this order and then put back."""
        fields = self.layout.stack(batch.inputs)
        if order is not None:
            fields = fields.flatten(1, -2).take_along_dim(order[:, 0, :, None], 1).view_as(fields)
        x = torch.cat([fields, self.position.expand(len(fields), *self.position.shape)], dim=-1)
        x = self.lift(x).movedim(-1, 0)
        if flags is not None:
            x = x + (flags.to(x) @ self.flags).T.view(*x.shape[:2], *[1] * (x.ndim - 2))
        x = self.blocks(x.contiguous())
        if order is not None:
            back = order[:, 1].argsort().expand(*x.shape[:2], -1)
            x = x.flatten(2).gather(2, back).view_as(x)
        return x.movedim(0, -1)

    def _field(self, features: Tensor) -> Tensor:
        """`(N, *output grid, C · slots)`."""
        y = self._placed(self.project(features))
        # Stacked gates grow like a high power of an input beyond the data.
        return y if self.training else y.nan_to_num().clamp(-self.limit, self.limit)

    def _log_error(self, features: Tensor, batch: cd.Batch) -> Tensor:
        """`(N, P, C)`, kept between -6 and 6."""
        assert self.log_error is not None
        unbounded = self._placed(self.log_error(features)).nan_to_num()
        return self._read(6 * (unbounded / 6).tanh(), batch)

    def _placed(self, values: Tensor) -> Tensor:
        places = [1 + axis for axis in (*self.layout.matched, *self.others)]
        return values.unflatten(-1, (*self.extra, -1)).movedim(sorted(places), places)

    def _output(self, field: Tensor, batch: cd.Batch) -> Tensor:
        return self._read(field, batch).unflatten(2, (-1, self.slots))

    def _read(self, field: Tensor, batch: cd.Batch) -> Tensor:
        return self.reader(field.flatten(1, -2), batch.points)
