"""A way to learn a map from inputs and coordinates to values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import field_validator

from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import PluginError
from cdeeponet.interfaces.context import Context
from cdeeponet.interfaces.settings import Component, Training
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import fingerprints_of
from cdeeponet.operators.prediction import Prediction

if TYPE_CHECKING:
    from torch import Tensor, nn

    from cdeeponet.interfaces.batch import Batch, Points

Facts = dict[str, "Tensor"]
"""Named tensors that a model computes from the training data before its network is trained."""


@dataclass(frozen=True)
class Validated:
    """A fitted operator with a fair sample of its errors."""

    operator: Operator
    held_out: OperatorData
    """Some of the training functions, in memory."""
    prediction: Prediction
    """For those, with error features, and made without fitting to their outputs."""
    keeps_spread: bool = field(default=False, kw_only=True)
    """Whether the operator's own spread should serve as the `scale` head's, where too few
    functions are held out to improve on it."""


def _recording_what_it_sees(fit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fit)
    def recorded(self: OperatorModel, data: OperatorData, *arguments: Any, **options: Any) -> Any:
        result, seen = fit(self, data, *arguments, **options), [fingerprints_of(data)]
        if data.low_fidelity is not None:
            seen.append(data.low_fidelity.query.fingerprints)
        if isinstance(result, Validated):
            return replace(result, operator=result.operator.having_seen(*seen))
        return result.having_seen(*seen) if isinstance(result, Operator) else result

    return recorded


class OperatorModel(Component):
    """The settings of a model. A subclass supplies one of two methods.

    - `build` makes a torch module. The core scales the data, trains, predicts and stores.
    - `fit` learns in any other way, and returns an `Operator`.
    """

    kind: ClassVar[str] = "model"

    validates_itself: ClassVar[bool] = False
    """Whether `fit` takes all the functions and returns a `Validated`, as a model with
    leave-one-out errors can. Otherwise the core holds functions out before it calls `fit`."""
    reads_meshes: ClassVar[bool] = False
    """Whether it makes use of each run's own mesh. If not, and only the nodes move between runs,
    it is fitted on a reference mesh. A network that says so trains on some points of each mesh,
    and must see the rest through `encode_points`."""

    training: Training = Training()
    """How its network is trained. Of these settings, only `held_out` applies to `fit`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "fit" in vars(cls):
            cls.fit = _recording_what_it_sees(cls.fit)  # type: ignore[method-assign]

    @field_validator("training", mode="before")
    @classmethod
    def _over_defaults(cls, given: Any) -> Any:
        """A dict changes only the settings that it names, of the model's own."""
        own = cls.model_fields["training"].default
        return Training(**own.model_dump() | given) if isinstance(given, dict) else given

    def build(self, example: Batch, facts: Facts, slots: int) -> nn.Module:
        """An untrained module that maps a `Batch` to `(N, P, C, slots)`. Slot 0 is the centre.

        Its tensors are standardised, and its coordinates lie in the unit box. It may have complex
        weights, and may look across the points of a function, but never across functions.
        A subclass of `toolkit.Network` can add losses and error features.

        Args:
            example: One encoded function of zeros at one point, to read sizes from.
            facts: What `study` returned.
            slots: How many numbers the head needs for each value.
        """
        raise PluginError(f"The model {type(self).__name__} has neither `build` nor `fit`.")

    def fit(self, data: OperatorData, context: Context) -> Operator | Validated:
        """Learn the outputs from these functions, which are in their own units.

        All randomness must come from `context.seed`. The head is fitted afterwards, to the errors
        on held-out functions. Data that the model cannot take is refused with a `SettingsError`.
        Whoever calls it, the result remembers these functions, and cannot calibrate on them.
        """
        raise PluginError(f"The model {type(self).__name__} has no `fit` of its own.")

    @property
    def has_own_fit(self) -> bool:
        """Which of the two routes it takes."""
        return type(self).fit is not OperatorModel.fit

    @property
    def by_gradient(self) -> bool:
        """Whether fitting ends in a network that is trained under the context it was given.

        Heads and equations then reach its loss. A `fit` that hands its context on to a network
        should say True.
        """
        return not self.has_own_fit

    @property
    def gains_from_budget(self) -> bool:
        """Whether `auto` should give it a share of its steps, and the rest if it does well."""
        return self.by_gradient

    def suits(self, data: OperatorData) -> bool:
        """Whether the `auto` model should try it on these functions.

        A model with its own `fit` gets masked data only if this says so, since it must then leave
        out the zeros that stand for unobserved values.
        """
        return self.by_gradient or not data.masked

    def sized_for(self, data: OperatorData) -> OperatorModel:
        """Before `build`: itself, with any settings that depend on the data filled in.

        Of models for which this is the same, `auto` tries only the first.
        """
        return self

    def study(self, train: Batch) -> Facts:
        """Before `build`: tensors that need no training, such as a basis. The core stores them."""
        return {}

    def encode(self, facts: Facts, inputs: Tensor) -> Tensor:
        """What the module gets in place of the flat `(N, F)` inputs. It runs once, in float64."""
        return inputs

    def encode_points(self, facts: Facts, points: Points) -> Tensor:
        """What the module gets in place of `points.distinct`: a row for each. It runs once.

        `points.places` has any meshes. The `example` of `build` does not pass through here.
        """
        return points.distinct
