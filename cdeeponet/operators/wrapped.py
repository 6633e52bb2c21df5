"""A model that exists already, as an operator."""

import copy
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cdeeponet.data.arrays import whole_number
from cdeeponet.data.blocks import LARGE, LARGEST, row_blocks
from cdeeponet.data.domain import Domain
from cdeeponet.data.intake import inputs_from
from cdeeponet.data.meshes.intake import NO_PARAMETERS
from cdeeponet.data.query import SINGLE, Query
from cdeeponet.data.repeats import Repeats
from cdeeponet.data.schema import Schema
from cdeeponet.data.sketch import Sketch
from cdeeponet.errors import SettingsError
from cdeeponet.operators.answers import as_prediction, in_order_of_outputs
from cdeeponet.operators.calling import coords_passing, with_channels_first, with_channels_last
from cdeeponet.operators.operator import Operator, Tensors
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


class Wrapped(Operator):
    """Calls a user's function or module. A file holds its options, and never the model."""

    own_origin = Origin("a wrapped model")
    block_size = LARGEST

    def __init__(
        self,
        model: Callable[..., Any],
        quantiles: bool,
        batch_size: int | None,
        channels_first: bool,
    ) -> None:
        if not callable(model):
            raise SettingsError(
                f"wrap takes a function of (inputs, coords) or a torch module; got "
                f"{type(model).__name__}. For arrays of predictions, use cdeeponet.Given()."
            )
        self.model, self.quantiles, self.batch_size = model, quantiles, batch_size
        self.channels_first = channels_first
        torch = sys.modules.get("torch")
        self.is_module = torch is not None and isinstance(model, torch.nn.Module)
        if self.is_module:
            from cdeeponet.operators.torch_module import coords_passing_of_module

            self._coords_passing = coords_passing_of_module(model)
        else:
            self._coords_passing = coords_passing(model)

    @property
    def natural_score(self) -> str | None:
        return "cqr" if self.quantiles else None

    def predict(self, query: Query) -> Prediction:
        size = self.batch_size or len(query)
        if self.is_module and not self.batch_size:
            size = min(256, max(1, LARGE // 2 // (query.width + query.domain.size)))
        blocks = row_blocks(len(query), 1, size)
        return Prediction.joined([self._predict(query.take(rows).loaded()) for rows in blocks])

    def _predict(self, query: Query) -> Prediction:
        inputs, domain = query.inputs if self.is_module else query.with_text(), query.domain
        if self.channels_first:
            inputs = with_channels_first(inputs, len(domain.shape))
        if self.is_module:
            from cdeeponet.operators.torch_module import call_module

            coords = domain.points[0] if domain.shared else domain.points
            answer = call_module(self.model, self._coords_passing, inputs, coords)
        else:
            # Copies, since a model may normalise its arguments in place.
            coords = domain.coords if domain.shared or domain.meshes else domain.points
            given = copy.deepcopy((None if NO_PARAMETERS in query.shapes else inputs, coords))
            answer = self._coords_passing.call(self.model, *given)
        answer = in_order_of_outputs(answer, query.outputs)
        if self.channels_first:
            answer = with_channels_last(answer)
        return as_prediction(answer, query, self.quantiles)

    def on_tensors(self, inputs: Tensors, domain: Domain, features: bool = False) -> Prediction:
        if not self.is_module:
            raise SettingsError("A wrapped function does not compute in torch. Wrap a module.")
        from cdeeponet.operators.torch_module import call_module, prediction_of_tensors

        given = inputs.get(SINGLE, inputs)
        if self.channels_first:
            given = with_channels_first(given, len(domain.shape))
        answer = call_module(self.model, self._coords_passing, given, domain.points[0])
        return prediction_of_tensors(answer, domain.size, self.quantiles, self.channels_first)

    def state(self) -> dict[str, Any]:
        return {
            "quantiles": self.quantiles,
            "batch_size": self.batch_size,
            "channels_first": self.channels_first,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        """The caller adds the user's function to the state, under "model"."""
        model = state["model"].model if isinstance(state["model"], Wrapped) else state["model"]
        return cls(model, state["quantiles"], state["batch_size"], state["channels_first"])


def wrap(
    model: Callable[..., Any],
    trained_on: Any = None,
    *,
    quantiles: bool = False,
    batch_size: int | None = None,
    channels_first: bool = False,
) -> Operator:
    """Use a function or a torch module as an operator.

    It returns an array shaped like the outputs, a pair `(center, spread)`, or a `Prediction`.

    Args:
        model: Takes `inputs`, and the coordinates too if it has a parameter called `coords` or
            a second one without a default. A function gets copies, in the form they have in the
            data: a table with categories comes as a pandas frame. A module gets tensors, with
            coordinates as `(P, d)` or `(N, P, d)`. Where each run has its own mesh, a function
            gets `Meshes`, and may return a list with an array for each.
        trained_on: Its training inputs, laid out as the data's are. Calibrating on any of those
            is then refused, and unfamiliar inputs are judged against all of the calibration
            functions and not half.
        quantiles: Whether it returns `(lower, upper)` or `(lower, center, upper)`.
        batch_size: The most functions in one call; by default up to 256 for a module.
        channels_first: Whether it takes and gives `(N, channels, *grid)`, as an FNO does. The
            data keeps its channels last, and an input without any gets an axis for one.
    """
    size = None if batch_size is None else whole_number(batch_size, "batch_size")
    operator = Wrapped(model, quantiles, size, channels_first)
    if trained_on is None:
        return operator
    query = Query.of(inputs_from(trained_on), Domain.of(None))
    repeats = Repeats(query, None)
    seen = np.concatenate([query.fingerprints, repeats.row_fingerprints[repeats.counts > 1]])
    origin = replace(
        operator.own_origin,
        seen=np.unique(seen),
        sketch=Sketch.of(query),
        schema=Schema.of_inputs(query),
    )
    return operator.with_origin(origin)
