from pydantic import PositiveInt
from torch import Tensor, nn

from cdeeponet import Batch, Facts, OperatorModel


class Concatenated(OperatorModel):
    """One network that sees the whole input and one coordinate."""

    width: PositiveInt = 32

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        return Network(example, self.width, slots)


class Network(nn.Module):
    def __init__(self, example: Batch, width: int, slots: int) -> None:
        super().__init__()
        self.function = nn.Linear(example.inputs.shape[1], width)
        self.point = nn.Linear(example.points.distinct.shape[1], width)
        self.output = nn.Sequential(nn.GELU(), nn.Linear(width, example.channels * slots))

    def forward(self, batch: Batch) -> Tensor:
        points = batch.points.spread(self.point(batch.points.distinct))
        hidden = self.function(batch.inputs)[:, None] + points
        return self.output(hidden).unflatten(2, (batch.channels, -1))
