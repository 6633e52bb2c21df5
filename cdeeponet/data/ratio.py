"""How much likelier an input is after a shift than before, estimated from samples of both."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.data.sketch import Sketch

_COMPONENTS, _RIDGE = 8, 3.0


@dataclass(frozen=True, eq=False)
class LikelihoodRatio:
    """The odds of a ridge logistic regression that tells the two samples apart."""

    sketch: Sketch
    coefficients: Array

    @classmethod
    def between(cls, before: Query, after: Query, sketch: Sketch) -> "LikelihoodRatio":
        from scipy.optimize import minimize  # slow to import

        x = np.vstack([_features(sketch, before), _features(sketch, after)])
        sign = np.r_[-np.ones(len(before)), np.ones(len(after))]
        ridge = np.r_[0, np.full(x.shape[1] - 1, _RIDGE)]

        def loss(beta: Array) -> tuple[float, Array]:
            margin = sign * (x @ beta)
            slope = -sign * np.exp(-np.logaddexp(0, margin))
            return np.logaddexp(0, -margin).sum() + ridge @ beta**2 / 2, slope @ x + ridge * beta

        return cls(sketch, minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x)

    def __call__(self, query: Query) -> Array:
        return np.exp(np.clip(_features(self.sketch, query) @ self.coefficients, -200, 200))

    def state(self) -> dict[str, Any]:
        return {"sketch": self.sketch.state(), "coefficients": self.coefficients}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "LikelihoodRatio":
        return cls(Sketch.restore(state["sketch"]), state["coefficients"])


def _features(sketch: Sketch, query: Query) -> Array:
    """Linear and square terms hold the exact ratio for a shifted or stretched Gaussian."""
    components, traits = (np.clip(part, -30, 30) for part in sketch.describe(query))
    leading = components[:, :_COMPONENTS]
    return np.column_stack([np.ones(len(query)), leading, (leading**2 - 1) / 2, traits])
