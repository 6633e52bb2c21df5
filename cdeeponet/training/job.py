"""Everything that training one network needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cdeeponet.interfaces.settings import Training
from cdeeponet.operators.batch import Batch
from cdeeponet.operators.learned import Learned


@dataclass(frozen=True, eq=False)
class Job:
    operator: Learned
    """Without weights as yet."""
    train: Batch
    held: Batch
    recipe: Training
    penalty: Callable[[nn.Module], Tensor] | None

    def batches(self) -> Iterator[Batch]:
        """Endless random batches, from torch's random state."""
        data, points = self.train, self.recipe.points
        thinned = points is not None and data.size > points
        size = min(self.recipe.batch_size, len(data))
        while True:
            for rows in torch.randperm(len(data))[: len(data) // size * size].view(-1, size):
                yield data.take(
                    rows, torch.randperm(data.size)[:points] if thinned else slice(None)
                )
