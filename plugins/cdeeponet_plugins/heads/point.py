"""A centre and nothing more."""

from typing import Literal

from torch import Tensor

from cdeeponet import UncertaintyHead


class Point(UncertaintyHead):
    """The model alone, for a band of constant width."""

    score = "residual"
    has_spread = False

    norm: Literal["l1", "l2"] = "l1"

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        error = output[..., 0] - target
        return error.abs() if self.norm == "l1" else error.square()

    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        return (members[0, ..., 0],)
