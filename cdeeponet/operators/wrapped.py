"""A model that exists already, as an operator."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from cdeeponet.data.arrays import chunks, whole_number
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query, as_inputs
from cdeeponet.data.repeats import Repeats
from cdeeponet.data.sketch import Sketch
from cdeeponet.errors import SettingsError
from cdeeponet.operators.answers import as_prediction
from cdeeponet.operators.calling import coords_passing
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction


class Wrapped(Operator):
    block = 2**25

    def __init__(self, model: Callable[..., Any], quantiles: bool, batch_size: int | None) -> None:
        if not callable(model):
            raise SettingsError(
                f"wrap takes a function of (inputs, coords) or a torch module; got "
                f"{type(model).__name__}. For arrays of predictions, use cdeeponet.Given()."
            )
        self.model, self.quantiles, self.batch_size = model, quantiles, batch_size
        torch = sys.modules.get("torch")
        self.is_module = torch is not None and isinstance(model, torch.nn.Module)
        self._coords_passing = coords_passing(model)

    @property
    def natural_score(self) -> str | None:
        return "cqr" if self.quantiles else None

    def predict(self, query: Query, clues: bool = False) -> Prediction:
        usual = min(256, max(1, 2**20 // (query.width + query.domain.size)))
        size = self.batch_size or (usual if self.is_module else len(query))
        parts = [self._predict(query.take(rows).loaded()) for rows in chunks(len(query), 1, size)]
        return Prediction.joined(parts)

    def _predict(self, query: Query) -> Prediction:
        if self.is_module:
            from cdeeponet.operators.torch_module import call_module

            answer = call_module(self.model, query)  # type: ignore[arg-type]
        else:
            coords = query.domain.coords if query.domain.shared else query.domain.points
            # Copies, since a model may normalise its arguments in place.
            inputs, coords = copy.deepcopy(query.inputs), copy.deepcopy(coords)
            answer = self._coords_passing.call(self.model, inputs, coords)
        return as_prediction(answer, query, self.quantiles)

    def state(self) -> dict[str, Any]:
        return {"kind": "wrapped", "quantiles": self.quantiles, "batch_size": self.batch_size}

    @classmethod
    def restore(cls, state: dict[str, Any], model: Callable[..., Any]) -> "Wrapped":
        model = model.model if isinstance(model, Wrapped) else model
        return cls(model, state["quantiles"], state["batch_size"])


def wrap(
    model: Callable[..., Any],
    trained_on: Any = None,
    *,
    quantiles: bool = False,
    batch_size: int | None = None,
) -> Operator:
    """Use a function or a torch module as an operator.

    It returns an array shaped like the outputs, a pair `(center, spread)`, or a `Prediction`.

    Args:
        model: Takes `inputs`, and the coordinates too if it has a parameter called `coords` or
            a second one without a default. A function gets copies, in the form they have in the
            data. A module gets tensors, with coordinates as `(P, d)` or `(N, P, d)`.
        trained_on: Its training inputs. Calibrating on any of those is then refused, and
            unfamiliar inputs are judged against all of the calibration functions and not half.
        quantiles: Whether it returns `(lower, upper)` or `(lower, center, upper)`.
        batch_size: The most functions in one call; by default up to 256 for a module.
    """
    size = None if batch_size is None else whole_number(batch_size, "batch_size")
    operator = Wrapped(model, quantiles, size)
    if trained_on is not None:
        query = Query(as_inputs(trained_on), Domain.of(None))
        repeats = Repeats(query, None)
        seen = np.concatenate([query.fingerprints, repeats.row_fingerprints[repeats.counts > 1]])
        operator.origin = Origin(seen=np.unique(seen), sketch=Sketch.of(query))
    return operator
