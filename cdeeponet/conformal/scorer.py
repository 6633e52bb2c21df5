"""From predictions to the scores that a guarantee ranks, and from thresholds back to bands."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.functionals import Functional
from cdeeponet.conformal.guarantees import (
    MEASURES,
    FractionOfPoints,
    Guarantee,
    PerTime,
    as_guarantee,
)
from cdeeponet.conformal.rollouts import after_divergence
from cdeeponet.conformal.scoring import EPSILON, ends_of
from cdeeponet.data.arrays import Array, first_index, nan_mean
from cdeeponet.data.blocks import LARGE, row_blocks
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.names import Names
from cdeeponet.data.query import Query
from cdeeponet.data.schema import Schema
from cdeeponet.data.tensors import is_tensor, library_of, like
from cdeeponet.errors import DataError, FileError, GuaranteeError, warn
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.operator import Operator, Tensors, checked_prediction
from cdeeponet.operators.prediction import Prediction

_DIVERGES = "A rollout diverges: it goes far beyond every state of the calibration runs"


@dataclass(frozen=True, eq=False)
class Scorer:
    """The target of a band is the output, or a functional of it."""

    score: ScoreFunction
    guarantee: Guarantee
    schema: Schema
    functional: Functional | None
    bounds: Array | None
    """`(2, channels or 1)`: limits that the target obeys."""
    channel_units: Array | None
    """The size of each channel in the training data."""
    limits: Array | None = None
    """`(2, C)`, for trajectories: a rollout that passes them has diverged, and gets no band."""

    @property
    def names(self) -> Names:
        """Of the target."""
        names = self.schema.names
        if self.functional is None:
            return names
        outputs, units = f"{self.functional.name} of {names.outputs}", {}
        if self.functional.name in ("maximum", "minimum", "mean"):
            units = {outputs if key == names.outputs else key: u for key, u in names.units.items()}
        return Names(outputs=outputs, channels=names.channels, units=units)

    def blocks(self, operator: Operator, source: Query | OperatorData) -> list[slice]:
        """The functions to take at a time, so that memory does not grow with their number."""
        query = source if isinstance(source, Query) else source.query
        row_size = query.width + query.domain.size * self.schema.channels + query.domain.mesh_size
        return row_blocks(len(query), row_size, source.block_size(operator.block_size))

    def predict(self, operator: Operator, query: Query) -> Prediction:
        """The operator's prediction of the target."""
        prediction = self.predict_outputs(operator, query)
        if self.functional and self._diverged(prediction.center) is not None:
            raise GuaranteeError(f"{_DIVERGES}, so its {self.functional.name} means nothing.")
        return self.of_target(prediction, query)

    def on_tensors(self, operator: Operator, inputs: Tensors, example: Query) -> Prediction:
        """As `predict`, at the points of the example."""
        return self.of_target(operator.on_tensors(inputs, example.domain), example)

    def _diverged(self, center: Array) -> Array | None:
        grid = self.schema.grid
        if self.limits is None or grid is None or center.shape[1] != grid.size:
            return None
        return after_divergence(center, self.limits, grid.shape[0])

    def without_diverged(self, ends: tuple[Array, ...]) -> tuple[Array, ...]:
        """The centre and the ends, which are infinite from where a rollout diverges."""
        center, lower, upper = ends
        if self.functional or (diverged := self._diverged(center)) is None:
            return ends
        if not is_tensor(center):
            warn(f"{_DIVERGES}. From there on, its band is infinite.")
        where = library_of(center).where
        return center, where(diverged, -np.inf, lower), where(diverged, np.inf, upper)

    def predict_outputs(self, operator: Operator, query: Query) -> Prediction:
        """The operator's answer, refused unless it fits the outputs."""
        if labels := self.schema.outputs_at(query.domain):
            query = copy.copy(query)
            query.outputs = labels
        prediction = checked_prediction(operator, query)
        if prediction.center.shape[2] != self.schema.channels:
            raise DataError(
                f"The operator gives {prediction.center.shape[2]} channels, "
                f"but the outputs have {self.schema.channels}."
            )
        return _with_padding_like_the_first(prediction, query.domain)

    def of_target(self, prediction: Prediction, query: Query) -> Prediction:
        """From a prediction of the output."""
        if self.functional is None:
            return prediction
        functional, grid = self.functional, self.schema.grid
        if functional.observed is not None and not (grid and grid.same_grid(query.domain)):
            functional = replace(functional, observed=None)  # which is a mask of that grid
        return functional.predict(prediction, query.domain, self.schema.channel_axis)

    def target(self, data: OperatorData) -> OperatorData:
        """The data, with its outputs replaced by their functional if there is one."""
        data.require_channels(self.schema.channels)
        if self.functional is None:
            return data
        y = np.where(data.observed, data.values, np.nan)
        y = self.functional(y, data.domain, data.channel_axis)
        target = OperatorData(
            data.query.labelled, [0.0], y, mask=~np.isnan(y), clusters=data.clusters
        )
        target.names = self.names
        return target

    def truth(self, data: OperatorData) -> tuple[Array, Array]:
        """The target's values, and where they were observed."""
        target = self.target(data)
        return target.values, target.observed

    def reduced(self, scores: Array, prediction: Prediction, domain: Domain) -> Array:
        """From the `(N, P, C)` scores of the target to `(N, values, cells)`."""
        units = self._units(prediction)
        return self._reduce(scores if units is None else scores / units, domain)

    def _reduce(self, scores: Array, domain: Domain) -> Array:
        if isinstance(self.guarantee, PerTime):
            scores = scores.reshape(len(scores), domain.shape[0], -1, scores.shape[2])
        if self.guarantee.measure is None:
            return self.guarantee.reduce(scores, None)
        if (sizes := domain.measure) is None:
            raise GuaranteeError(
                f"A share of the {self.guarantee.measure} needs the cells of a mesh, and these "
                "points have none."
            )
        return self.guarantee.reduce(scores, sizes)

    def require_bounds(self, data: OperatorData) -> None:
        if self.bounds is None:
            return
        for rows in row_blocks(len(data), data.row_size, LARGE):
            y, observed = self.truth(data.block(rows))
            if (beyond := observed & (self.clipped(y) != y)).any():
                raise GuaranteeError(
                    f"Function {rows.start + first_index(beyond)[0]} has the value "
                    f"{y[beyond][0]:g}, outside bounds. Clipping keeps the guarantee only for "
                    "bounds that the truth obeys."
                )

    def ends(
        self, prediction: Prediction, q: Array, rounding: Array | None = None
    ) -> tuple[Array, Array]:
        """For `(N or 1, cells)` thresholds, with padding for the operator's `rounding`."""
        rounding = None if rounding is None else self.rounding_of_target(rounding)
        q = q.reshape(len(q), -1, 1 if self.guarantee.joint else prediction.center.shape[2])
        if 1 < q.shape[1] < (points := prediction.center.shape[1]):  # one for each time
            q = q.repeat(points // q.shape[1], axis=1)
        if (units := self._units(prediction)) is not None:
            q = like(units, q * (1 + 2 * EPSILON * np.sign(q))) * units
        return ends_of(self.score, prediction, q, rounding)

    def rounding_of_target(self, rounding: Array) -> Array:
        """In a functional other than an extreme it averages out, and the units are others."""
        return np.zeros(1) if self.functional and not self.functional.is_extreme else rounding

    def clipped(self, values: Array) -> Array:
        if self.bounds is None:
            return values
        if self.bounds.shape[1] not in (1, values.shape[2]):
            raise DataError(f"bounds has {self.bounds.shape[1]} channels, not {values.shape[2]}.")
        return values.clip(*like(values, self.bounds))

    def _units(self, prediction: Prediction) -> Any:
        """Brings channels that share a threshold to one scale, without calibration data."""
        center, library = prediction.center, library_of(prediction.center)
        if not self.guarantee.joint or self.score.unitless or center.shape[2] == 1:
            return None
        if prediction.below is not None:
            # Unlike a mean, the largest does not depend on how much padding a mesh has.
            typical = np.max if self.schema.meshes else library.mean
            return typical(library.stack(prediction.spreads), axis=(0, 2))[:, None]
        if self.channel_units is not None and self.functional is None:
            return self.channel_units
        largest = partial(library.amax, axis=1, keepdims=True)
        size = largest(center) + largest(-center) + 1e-3 * largest(abs(center))
        return library.where(size > 0, size, 1.0)

    def misses(self, inside: Array, observed: Array, domain: Domain) -> Array:
        """`(N, cells)`: how far each function breaks the promise, from 0 to 1; NaN if unobserved.

        Reducing the misses as if they were scores says whether the promise was kept.
        """
        missed = self._reduce(np.where(observed, ~inside, np.float32("nan")), domain)
        return nan_mean(missed, axis=1)

    def subject(self, masked: bool) -> str:
        """What the band is about, in words."""
        name = self.schema.names.outputs
        values = "output" if name == "output" else f"output {name}"
        if masked:
            values = f"observed {values}"
        return values if self.functional is None else f"{self.functional.name} of the {values}"

    def claim(self, level: str, masked: bool) -> str:
        """The guarantee as a clause."""
        values = "observed values" if masked else "values"
        if self.functional is None and self.schema.outputs.separate and not self.guarantee.joint:
            observed = "observed " * masked
            return f"each {observed}output lies inside its band with probability at least {level}"
        if self.functional is None:
            claim = self.guarantee.promise(level, values) + self._counting
        elif self.guarantee.joint and (self.schema.channels > 1 or callable(self.functional.rule)):
            claim = self.guarantee.promise(level, f"{self.functional.name} values")
            if masked:
                claim += ", each taken over the observed values"
        else:
            claim = (
                f"the {self.functional.name} of its {values} lies inside the interval "
                f"with probability at least {level}"
            )
        if self.schema.channels > 1 and not self.guarantee.joint:
            claim += ", in each channel"
        return claim

    @property
    def _counting(self) -> str:
        """On a mesh with cells, what a share of its values is a share of."""
        kind, guarantee = self.schema.mesh_kind, self.guarantee
        is_share = guarantee.averaged or isinstance(guarantee, FractionOfPoints)
        if not (kind and kind["dimension"] and is_share) or guarantee.measure:
            return ""
        return f", counted by {kind['at']} and not by {MEASURES[kind['dimension'] - 1]}"

    def state(self) -> dict[str, Any]:
        rule = None if self.functional is None else self.functional.rule
        return {
            "score": registry.record(self.score),
            "guarantee": {"name": self.guarantee.name, "params": self.guarantee.model_dump()},
            "schema": self.schema.state(),
            "functional": {"own": True} if callable(rule) else rule,
            "functional_mask": self.functional and self.functional.observed,
            "bounds": self.bounds,
            "channel_units": self.channel_units,
            "limits": self.limits,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], functional: Any) -> "Scorer":
        rule = state["functional"]
        if isinstance(rule, dict) and not callable(rule := functional):
            raise FileError(
                "This model was calibrated for a Python function of the output, which a file "
                "cannot hold. Open it with cdeeponet.load(path, functional=your_function)."
            )
        return cls(
            registry.restore(ScoreFunction, state["score"]),
            as_guarantee(state["guarantee"]["name"], **state["guarantee"]["params"]),
            Schema.restore(state["schema"]),
            None if rule is None else Functional(rule, state["functional_mask"]),
            state["bounds"],
            state["channel_units"],
            state["limits"],
        )


def _with_padding_like_the_first(prediction: Prediction, domain: Domain) -> Prediction:
    """Whatever a model gives at the padding of a mesh, no band then depends on it."""
    if not domain.meshes or domain.real.all():
        return prediction

    def filled(values: Array | None) -> Any:
        return None if values is None else np.where(domain.real[..., None], values, values[:, :1])

    return Prediction(filled(prediction.center), filled(prediction.below), filled(prediction.above))
