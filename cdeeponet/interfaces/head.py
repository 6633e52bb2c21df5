"""From a model to a prediction with a spread."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.interfaces.settings import Component
from cdeeponet.operators.operator import Operator

if TYPE_CHECKING:
    from torch import Tensor


class UncertaintyHead(Component):
    """Says what the output slots of a network mean: a loss, and a centre with its spreads.

    A model that is a network is trained on that loss. Any other model is fitted first, and a
    small network is then trained on the same loss, with the model's held-out errors as its
    targets and 0 in slot 0.
    """

    kind: ClassVar[str] = "head"

    slots: ClassVar[int] = 1
    """How many numbers the network gives for each value."""
    score: ClassVar[str] = "normalized"
    """The name of the score that suits it."""
    has_spread: ClassVar[bool] = True
    joint: ClassVar[bool] = True
    """False for a head that is fitted to held-out errors even where the model is a network."""

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The loss of each value: `(N, P, C, slots)` against `(N, P, C)` gives `(N, P, C)`."""

    @abstractmethod
    def read(self, members: Tensor) -> tuple[Tensor, ...]:
        """`(center, below, above)`, or `(center,)` for a head without spread, each `(N, P, C)`.

        `members` is `(M, N, P, C, slots)`, with `M = 1` unless `fit` made an ensemble.
        """

    def for_alpha(self, alpha: float) -> UncertaintyHead:
        """Itself, with any settings that depend on the miss rate filled in."""
        return self

    def fit(self, model: OperatorModel, data: OperatorData, context: Context) -> Operator:
        """Optional: take over the whole fit, as a sampler must. See `toolkit.fit_model`."""
        raise PluginError(f"The head {type(self).__name__} has no `fit` of its own.")

    @property
    def has_own_fit(self) -> bool:
        """Whether a subclass supplies `fit`."""
        return type(self).fit is not UncertaintyHead.fit
