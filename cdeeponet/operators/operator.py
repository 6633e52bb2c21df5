"""The one thing that calibration needs from a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from cdeeponet.data.arrays import Array, require_finite
from cdeeponet.data.blocks import MEDIUM
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query
from cdeeponet.errors import GuaranteeError, PluginError, SettingsError
from cdeeponet.operators.origin import Origin
from cdeeponet.operators.prediction import Prediction

Tensors = dict[str, Any]
"""The inputs of some functions, named and shaped as in `Query.named`."""


class Operator(ABC):
    """A fixed map from input functions to predictions, in the data's own units.

    A subclass supplies `predict`, `state` and `restore`. To be saved it needs a name, from the
    `cdeeponet_operators` hook or from `register`.
    """

    kind: ClassVar[str] = "operator"

    parts: Sequence["Operator"] = ()
    """The operators that it calls. The core stores them, and refuses to calibrate on any function
    that one of them was trained on."""
    own_origin: Origin = Origin()
    """Set by the core. It leaves out what the parts were trained on, which `origin` adds."""
    block_size: int = MEDIUM
    """About how many values the core asks it for at a time."""

    @abstractmethod
    def predict(self, query: Query) -> Prediction:
        """Finite `(N, P, C)` arrays, for the N functions of the query at its P points.

        A function's answer must not depend on the other functions. Points that it cannot answer
        for are refused with a `DataError`, as `query.require_points` does.
        """

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that `restore` needs beside the parts: NumPy arrays and JSON values, at any depth."""

    @classmethod
    @abstractmethod
    def restore(cls, state: dict[str, Any], parts: list["Operator"], device: str | None) -> Self:
        """The operator that had this `state` and these `parts`. Lists come back as tuples.

        `device` is the one that the user asked for, if any. The state comes from a file, so
        nothing in it may be unpickled or run.
        """

    def predict_with_features(self, query: Query) -> Prediction:
        """As `predict`, with any `error_features` from which a head can learn a spread."""
        return self.predict(query)

    def on_tensors(self, inputs: Tensors, domain: Domain, features: bool = False) -> Prediction:
        """As `predict` on a shared grid, but differentiable: for `to_torch` and `export`.

        It takes and gives float64 tensors on the CPU, and must not branch on their values.
        Raises `SettingsError` for an operator that cannot.
        """
        raise SettingsError(f"{type(self).__name__} does not compute in torch.")

    @property
    def looks_across_points(self) -> bool:
        """Whether its value at one point depends on which other points are asked for."""
        return any(part.looks_across_points for part in self.parts)

    @property
    def rounding(self) -> Array | None:
        """If it computes in single precision: `(C,)`, how far that may move its centre from one
        batch to another. Its bands are padded by as much."""
        found = [own for part in self.parts if (own := part.rounding) is not None]
        return np.sum(found, axis=0) if found else None

    @property
    def natural_score(self) -> str | None:
        """The name of the score that suits its spread, or None for the usual one."""
        return None

    @property
    def components(self) -> list["Operator"]:
        """Itself, then its parts and theirs, depth first."""
        return [self, *(inner for part in self.parts for inner in part.components)]

    @property
    def origin(self) -> Origin:
        """How it was made, with every function that it or any of its parts has seen."""
        # An operator that it holds counts too, even if its author forgot to list it.
        inner = {id(part): part for part in (*self.parts, *_operators_among(vars(self).values()))}
        return self.own_origin.including([part.origin for part in inner.values()])

    @property
    def plugins(self) -> Sequence[Any]:
        """Itself, and any model or head whose code it runs when it predicts."""
        return [self]

    def unseen(self, data: OperatorData) -> OperatorData:
        """Those of these functions that played no part in training and are not marked
        `trains_only`, and so may calibrate.

        Raises `GuaranteeError` if there are none, or if it cannot tell which they are.
        """
        origin = self.origin
        data = data.aligned_to(origin.schema)
        trained = origin.has_trained_on(data)
        if trained.all():
            raise GuaranteeError(f"All {len(data)} of these functions were used in training.")
        in_doubt = origin.has_seen(data.query) & ~trained
        if trained.any() and in_doubt.any() and not (trained & data.tied).any():
            raise GuaranteeError(
                "Some of these functions were used in training, and those with equal inputs can "
                "be told apart only by their rows. Keep the rows as they were in training."
            )
        if (barred := trained | data.trains_only).all():
            raise GuaranteeError("Those functions that did not train are marked trains_only.")
        return data[~barred] if barred.any() else data

    def having_seen(self, *fingerprints: Array) -> Self:
        """A shallow copy that counts these functions as seen in training too."""
        seen = np.unique(np.concatenate([self.own_origin.seen, *fingerprints]))
        return self.with_origin(replace(self.own_origin, seen=seen))

    def with_origin(self, origin: Origin) -> Self:
        """A shallow copy with this as its `own_origin`."""
        changed = copy.copy(self)
        object.__setattr__(changed, "own_origin", origin)  # a subclass may be frozen
        return changed

    def with_notes(self, notes: dict[str, str]) -> Self:
        """A shallow copy with these lines added to what the summary and the report say of it."""
        return self.with_origin(replace(self.own_origin, notes=self.own_origin.notes | notes))

    def __repr__(self) -> str:
        return f"Operator({self.own_origin.description})"


def _operators_among(values: Iterable[Any]) -> Iterator[Operator]:
    """Also those in a list, a tuple or a dict."""
    for value in values:
        items = value.values() if isinstance(value, dict) else value
        for item in items if isinstance(value, dict | list | tuple) else [value]:
            if isinstance(item, Operator):
                yield item


def checked_prediction(operator: Operator, query: Query, features: bool = False) -> Prediction:
    """The operator's answer in float64, with positive spreads. Refuses one that breaks the
    contract of `Operator.predict`."""
    found = operator.predict_with_features(query) if features else operator.predict(query)
    name = type(operator).__name__
    if not isinstance(found, Prediction):
        raise PluginError(f"{name}.predict must give a Prediction; got {type(found).__name__}.")
    center = np.asarray(found.center, dtype=np.float64)
    if center.ndim != 3 or center.shape[:2] != (len(query), query.domain.size):
        raise PluginError(
            f"{name}.predict gave shape {center.shape}, but (N, P, C) is "
            f"({len(query)}, {query.domain.size}, channels)."
        )
    require_finite(center, f"The prediction of {name}")
    if found.below is None and found.above is None:
        return Prediction(center, error_features=found.error_features)
    below, above = (np.asarray(side, dtype=np.float64) for side in found.spreads)
    if not below.shape == above.shape == center.shape:
        raise PluginError(f"{name}.predict gave spreads of another shape than its centre.")
    smallest = np.minimum(below.min(), above.min())
    if not smallest >= 0:
        raise PluginError(f"{name}.predict gave a spread that is negative or NaN.")
    prediction = Prediction(center, below, above, found.error_features)
    return prediction if smallest > 0 else prediction.floored()
