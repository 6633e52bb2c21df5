"""A map from inputs and coordinates to values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import field_validator

from cdeeponet.errors import PluginError
from cdeeponet.interfaces.settings import Component, Training

if TYPE_CHECKING:
    from torch import Tensor, nn

    from cdeeponet.data.dataset import OperatorData
    from cdeeponet.interfaces.head import UncertaintyHead
    from cdeeponet.operators.batch import Batch
    from cdeeponet.operators.operator import Operator
    from cdeeponet.operators.prediction import Prediction
    from cdeeponet.training.job import Job
    from cdeeponet.training.trainer import Trainer

Facts = dict[str, "Tensor"]
Curve = Sequence[Sequence[float]]
"""Each time that progress was judged: the step, the training loss and the held-out loss."""


@dataclass(frozen=True)
class Fit:
    """A fitted operator, and a fair sample of its errors for a later stage to learn from."""

    operator: Operator
    held: OperatorData
    prediction: Prediction
    """For `held`, with clues, made without having seen those functions' outputs."""
    job: Job | None = None
    """If it was trained by gradient, for a head that goes on to train or sample more."""
    curve: Curve = ()


class OperatorModel(Component):
    """Describes a network. The core scales the data, trains, predicts and stores.

    Supply `build`, or for a model made of other models `fit`. The tensors that a model sees
    are standardised, with coordinates in the unit box.
    """

    kind: ClassVar[str] = "model"

    training: Training = Training()

    @field_validator("training", mode="before")
    @classmethod
    def _over_defaults(cls, given: Any) -> Any:
        """A dict changes only the settings that it names, of the model's own."""
        own = cls.model_fields["training"].default
        return Training(**own.model_dump() | given) if isinstance(given, dict) else given

    @property
    def by_gradient(self) -> bool:
        """Whether `fit` can train any head's loss. If not, it only ever fits a centre."""
        return True

    def suits(self, data: OperatorData) -> bool:
        """Whether the `auto` model should try it on these functions."""
        return True

    def rival(self, fit: Fit) -> OperatorModel | None:
        """Other settings that the `auto` model should try against these, given a short fit."""
        return None

    def sized_for(self, data: OperatorData) -> OperatorModel:
        """Itself, with any training settings that depend on the size of the data filled in."""
        return self

    def study(self, train: Batch) -> Facts:
        """What is learned in closed form before training, such as a basis. Stored as it is."""
        return {}

    def encode(self, facts: Facts, inputs: Tensor) -> Tensor:
        """A fixed map of the flat `(N, F)` inputs, applied once and in float64."""
        return inputs

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        """An untrained module that maps a `Batch` to `(N, P, C, slots)`, slot 0 the centre.

        `example` is one encoded function of zeros, to read sizes from. The module may have
        more methods:

        - `clues(batch)` gives `(N, P, C, K)` features that predict its error, or to save a pass
          its output and those.
        - `rehearse(batch)` replaces it in training, and gives an output and a term for the loss.
        - `review(train, held)` may change its buffers whenever its progress is judged.

        With `replayable = True` it says that a step changes no Python state, so that a GPU may
        record one step and replay it. A module with `fixed = False` gets True once its weights
        are final, and may then keep what it computes from them.
        """
        raise PluginError(f"The model {type(self).__name__} has neither `build` nor `fit`.")

    def fit(
        self,
        data: OperatorData,
        head: UncertaintyHead,
        trainer: Trainer,
        base: Operator | None = None,
    ) -> Fit:
        """Learn what the frozen `base` leaves of the outputs, by default by gradient."""
        return trainer.train(self.sized_for(data), head, data, base)
