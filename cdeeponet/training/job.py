"""Everything that training one network needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from cdeeponet.interfaces.settings import Training
from cdeeponet.operators.batch import Batch
from cdeeponet.operators.learned import Learned

_STEPS_ON_A_WINDOW = 200


@dataclass(frozen=True, eq=False)
class Job:
    operator: Learned
    """Without weights as yet."""
    train: Batch
    """The first window on the training functions, which mostly holds them all."""
    held: Batch
    recipe: Training
    penalty: Callable[[nn.Module], Tensor] | None
    window: Callable[[int], Batch]
    functions: int
    """In all windows together."""

    def batches(self, seed: int = 0, first_step: int = 0) -> Iterator[Batch]:
        """Endless random batches. A subset of the points follows torch's random state."""
        n, points = len(self.train), self.recipe.points
        size = min(self.recipe.batch_size, n)
        epoch = n // size
        stay = -(-_STEPS_ON_A_WINDOW // epoch) * epoch

        @lru_cache(1)
        def order(number: int) -> Tensor:
            rows = np.random.default_rng([seed, number]).permutation(n)[: epoch * size]
            return torch.from_numpy(rows).view(epoch, size).to(self.train.inputs.device)

        data, shown = self.train, 0
        for step in count(first_step):
            if self.functions > n and step // stay != shown:
                del data  # before the next is read
                shown = step // stay
                data = self.window(seed + shown)
            thinned = points is not None and data.size > points
            columns = torch.randperm(data.size)[:points] if thinned else slice(None)
            yield data.take(order(step // epoch)[step % epoch], columns)
