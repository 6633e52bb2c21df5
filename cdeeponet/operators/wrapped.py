"""A model that exists already, as an operator."""

import sys
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, chunks, whole_number
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query, as_inputs
from cdeeponet.data.sketch import Sketch
from cdeeponet.errors import GuaranteeError, SettingsError
from cdeeponet.operators.answers import as_prediction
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
        self.takes_coords = self.is_module or _takes_two(model)
        self.witness: tuple[Query, Array] | None = None
        """The first function that it was asked about, and its answer."""

    @property
    def natural_score(self) -> str | None:
        return "cqr" if self.quantiles else None

    def predict(self, query: Query, clues: bool = False) -> Prediction:
        usual = min(256, max(1, 2**20 // (query.width + query.domain.size)))
        size = self.batch_size or (usual if self.is_module else len(query))
        parts = [self._predict(query.take(rows).loaded()) for rows in chunks(len(query), 1, size)]
        if self.witness is None:
            self.witness = query.take(np.arange(1)).loaded(), parts[0].center[:1].copy()
        return Prediction.joined(parts)

    def _predict(self, query: Query) -> Prediction:
        if self.is_module:
            from cdeeponet.operators.torch_module import call_module

            answer = call_module(self.model, query)  # type: ignore[arg-type]
        else:
            coords = query.domain.coords if query.domain.shared else query.domain.points
            answer = self.model(query.inputs, *[coords] * self.takes_coords)
        return as_prediction(answer, query, self.quantiles)

    def _repeats(self, query: Query, center: Array) -> bool | None:
        """None for a model that cannot answer for one function alone."""
        with suppress(Exception):
            size = np.ptp(center) or np.abs(center).max()
            return bool(np.abs(self._predict(query).center - center).max() <= 0.02 * size)
        return None

    def state(self) -> dict[str, Any]:
        state = {"kind": "wrapped", "quantiles": self.quantiles, "batch_size": self.batch_size}
        if self.witness and all(self._repeats(*self.witness) for _ in range(3)):  # not if random
            query, center = self.witness
            inputs = list(query.named.items()) if isinstance(query.inputs, dict) else query.inputs
            return state | {"witness": (inputs, query.domain.coords, query.domain.shape, center)}
        return state

    @classmethod
    def restore(cls, state: dict[str, Any], model: Callable[..., Any]) -> "Wrapped":
        model = model.model if isinstance(model, Wrapped) else model
        operator = cls(model, state.get("quantiles", False), state.get("batch_size"))
        if "witness" in state:
            inputs, coords, shape, center = state["witness"]
            query = Query(
                dict(inputs) if isinstance(inputs, tuple) else inputs, Domain.of(coords, shape)
            )
            if operator._repeats(query, center) is False:
                raise GuaranteeError(
                    "This is not the model that was calibrated: it answers differently for a "
                    "stored input. Load its weights first, or calibrate it anew."
                )
        return operator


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
        model: Takes `(inputs, coords)`, or only `inputs`. A function gets them in the form they
            have in the data. A module gets tensors, with coordinates as `(P, d)` or `(N, P, d)`.
        trained_on: Its training inputs. Calibrating on any of those is then refused, and
            unfamiliar inputs are judged against all of the calibration functions and not half.
        quantiles: Whether it returns `(lower, upper)` or `(lower, center, upper)`.
        batch_size: The most functions in one call; by default up to 256 for a module.
    """
    size = None if batch_size is None else whole_number(batch_size, "batch_size")
    operator = Wrapped(model, quantiles, size)
    if trained_on is not None:
        query = Query(as_inputs(trained_on), Domain.of(None))
        operator.origin = Origin(seen=np.unique(query.fingerprints), sketch=Sketch.of(query))
    return operator


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        signature(function).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # compiled code need not say
        pass
    return True
