"""From a model to a prediction with a spread."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from cdeeponet.errors import SettingsError
from cdeeponet.interfaces.settings import Component

if TYPE_CHECKING:
    from torch import Tensor

    from cdeeponet.data.dataset import OperatorData
    from cdeeponet.interfaces.model import OperatorModel
    from cdeeponet.operators.operator import Operator
    from cdeeponet.training.trainer import Trainer


class UncertaintyHead(Component):
    """Says what a network's output slots mean, and owns the way it is trained."""

    kind: ClassVar[str] = "head"

    slots: ClassVar[int] = 1
    """How many numbers the network gives for each value."""
    score: ClassVar[str] = "normalized"
    """The name of the score that suits it."""
    has_spread: ClassVar[bool] = True

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The loss of each value: `(N, P, C, slots)` against `(N, P, C)` gives `(N, P, C)`."""

    @abstractmethod
    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        """`(center, below, above)`, or `(center,)` for a head without spread, each `(N, P, C)`.

        `members` is `(M, N, P, C, slots)`, with `M = 1` unless `fit` made an ensemble.
        """

    def fit(self, model: OperatorModel, data: OperatorData, trainer: Trainer) -> Operator:
        """Train once on `loss`. Override for a sampler or a second stage."""
        if self.has_spread and not model.by_gradient:
            raise SettingsError(
                f"The {type(self).__name__} head needs a model that is trained by gradient, "
                f"which {type(model).__name__} is not. Use the scale, prob or quantile head."
            )
        return model.fit(data, self, trainer).operator
