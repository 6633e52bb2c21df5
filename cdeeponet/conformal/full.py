"""Full conformal prediction for a kernel ridge regression, in which calibration functions train.

At each location, a function's score is its studentised leave-one-out error |(HY)_i| / √H_ii, where
H is the inverse kernel matrix over all functions and the new one (Burnaev and Nazarov 2016).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.conformal.guarantees import percent
from cdeeponet.conformal.rank import calibration_size, rank
from cdeeponet.conformal.rule import Ends, Law, Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.scoring import EPSILON
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import CACHE, row_blocks
from cdeeponet.data.query import Query
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.solvable import Regression, Solvable

_DELTA = (
    "No guarantee is known for a full-conformal band with delta=. Give delta to fit_and_calibrate, "
    "or --delta to run, which then keeps calibration functions apart."
)


class _Posterior(NamedTuple):
    """What one regression says of N new functions, beside its n calibration functions."""

    mean: Array
    """`(N, P, c)`."""
    deviation: Array
    """`(N,)`: s, the predictive deviation."""
    weights: Array
    """`(N, n)`: v, the weight of each calibration function in the mean."""
    precision: Array
    """`(n,)`: H_ii without the new function."""
    coefficients: Array
    """`(n, P, c)`: HY without the new function."""
    rounding: Array
    """`(N, P, c)`: a bound on that of the mean."""


@dataclass(frozen=True, eq=False)
class Full(Rule):
    """The band holds every value whose score would be at most the k-th calibration score."""

    fingerprints: Array
    """Of the calibration functions that were solved for, which are the operator's last."""
    diverged: int
    """So many more were not solved for. Their scores are infinite."""
    split: Split
    """Their scores before they were solved for, from which online updates start."""

    @property
    def size(self) -> int:
        return len(self.fingerprints) + self.diverged

    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        (solved,) = operator.parts  # whose spread plays no part
        assert isinstance(solved, Solvable)
        self._check(request)
        for query in request.query.pieces(scorer.blocks(operator, request.query)):
            yield self._ends(solved, scorer, query, request)

    def _ends(self, operator: Solvable, scorer: Scorer, query: Query, request: Request) -> Ends:
        center, sides = scorer.predict(operator, query).center, []
        pairs = zip(operator.regressions(), operator.covariances(query), strict=True)
        for regression, covariances in pairs:
            posterior = _posterior(regression, len(self.fingerprints), *covariances)
            sides.append(self._sides(regression, posterior, request))
        lower, upper = (np.concatenate(own, axis=2) for own in zip(*sides, strict=True))
        return center, np.minimum(lower, center), np.maximum(upper, center)

    def _sides(self, regression: Regression, posterior: _Posterior, request: Request) -> Ends:
        """The lower and upper ends in the data's units."""
        outer = self._outer(len(posterior.precision), request)
        if outer < 1:
            return np.full_like(posterior.mean, -np.inf), np.full_like(posterior.mean, np.inf)
        if _seeks_out_points(request):
            below = above = _reach_of_all_values(posterior, regression.typical, outer)
        else:
            below, above = _reaches(posterior, outer)
        lower = regression.outputs(posterior.mean - below * (1 + 1e-9) - posterior.rounding)
        upper = regression.outputs(posterior.mean + above * (1 + 1e-9) + posterior.rounding)
        return lower - 8 * EPSILON * np.abs(lower), upper + 8 * EPSILON * np.abs(upper)

    def _outer(self, solved: int, request: Request) -> int:
        """The k-th smallest score is this one from the top of those that are finite."""
        return solved + 1 - rank(solved + self.diverged, request.alpha)

    def _check(self, request: Request) -> None:
        if request.delta is not None:
            raise GuaranteeError(_DELTA)
        if request.weights is not None:
            raise GuaranteeError("weights= needs a calibration whose functions had weights too.")
        if self.size < (needed := calibration_size(request.alpha)):
            warn(
                f"The band is infinite: alpha={request.alpha} needs at least {needed} calibration "
                f"functions, but there are {self.size}. Give that alpha to fit_and_calibrate."
            )
        elif self._outer(len(self.fingerprints), request) < 1:
            warn(f"The band is infinite: {self.diverged} calibration functions diverged.")

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        subject = "a new function drawn like the calibration functions"
        return f"For {subject}, {claim(percent(request.alpha))}."

    def law(self, request: Request) -> Law:
        level = min(1.0, rank(self.size, request.alpha) / (self.size + 1))
        return Law(level, 1.0 if _seeks_out_points(request) else level, self.size)

    def state(self) -> dict[str, Any]:
        return {
            "kind": "full",
            "fingerprints": self.fingerprints,
            "diverged": self.diverged,
            "split": self.split.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Full":
        return cls(state["fingerprints"], state["diverged"], Split.restore(state["split"]))


class FullLeftOut(Full):
    """For the calibration functions themselves: the band that each gets from the others."""

    leaves_out = True

    def _ends(self, operator: Solvable, scorer: Scorer, query: Query, request: Request) -> Ends:
        center, lower, upper = super()._ends(operator, scorer, query, request)
        rows, places = np.nonzero(query.fingerprints[:, None] == self.fingerprints)
        first = 0
        for regression in operator.regressions():
            channels = slice(first, first := first + regression.coefficients.shape[2])
            posteriors = _left_out_posteriors(regression, len(self.fingerprints), places)
            for row, posterior in zip(rows, posteriors, strict=True):
                at = slice(row, row + 1), slice(None), channels
                center[at] = regression.outputs(posterior.mean)
                lower[at], upper[at] = self._sides(regression, posterior, request)
        return center, lower, upper


def _seeks_out_points(request: Request) -> bool:
    """Each location keeps the level by itself, and so does any fixed choice of them. Points that
    are chosen for each function may be just those that are missed."""
    return request.crowding == np.inf or (request.crowding > 1 and request.mask is not None)


def _posterior(regression: Regression, n: int, between: Array, prior: Array) -> _Posterior:
    from scipy.linalg import solve_triangular  # slow to import

    factor, coefficients = regression.factor, regression.coefficients
    white = solve_triangular(factor, between.T, lower=True, check_finite=False)
    variance = np.maximum(prior - np.square(white).sum(axis=0), EPSILON * prior)
    root = _root_of_precision(regression, n)
    return _Posterior(
        np.tensordot(between, coefficients, 1),
        np.sqrt(variance),
        white[len(white) - n :].T @ root,
        np.square(root).sum(axis=0),
        coefficients[len(white) - n :],
        _rounding(regression, prior),
    )


def _left_out_posteriors(regression: Regression, n: int, places: Array) -> Iterator[_Posterior]:
    """For calibration functions, each from the others: a rank-one step back from the solution."""
    root, factor = _root_of_precision(regression, n), regression.factor
    matrix, precision = factor[len(factor) - n :] @ factor.T, root.T @ root
    values = np.tensordot(matrix[places], regression.coefficients, 1)
    coefficients = regression.coefficients[len(factor) - n :]
    for value, place in zip(values, places, strict=True):
        others, own = np.arange(n) != place, precision[place, place]
        weights = -precision[place, others] / own
        yield _Posterior(
            (value - coefficients[place] / own)[None],
            own[None] ** -0.5,
            weights[None],
            np.maximum(precision.diagonal()[others] - own * weights**2, EPSILON),
            coefficients[others] + weights[:, None, None] * coefficients[place],
            _rounding(regression, matrix[place, place - n][None]),
        )


def _root_of_precision(regression: Regression, n: int) -> Array:
    """R, such that RᵀR is the block of H for the last n functions."""
    first = len(regression.factor) - n
    return np.linalg.inv(regression.factor[first:, first:])


def _rounding(regression: Regression, prior: Array) -> Array:
    """Where the regression is exact its errors are those of rounding, and are not exchangeable."""
    size = np.linalg.norm(regression.coefficients, axis=0)
    return np.asarray(8 * EPSILON * (prior[:, None, None] * size + 1))


def _gains(posterior: _Posterior) -> tuple[Array, Array]:
    """Both `(N, n)`. The new score is at most that of function i while the new value less its
    mean lies between each of them times (HY)_i. They are (±√(s² H_ii + v²) − v) / H_ii."""
    root = np.hypot(posterior.deviation[:, None] * np.sqrt(posterior.precision), posterior.weights)
    positive, negative = root - posterior.weights, -root - posterior.weights
    return positive / posterior.precision, negative / posterior.precision


def _reaches(posterior: _Posterior, outer: int) -> tuple[Array, Array]:
    """`(N, P, c)`: how far the band goes below the mean and above it."""
    positive, negative = _gains(posterior)
    coefficients = posterior.coefficients.reshape(positive.shape[1], -1).T.copy()
    below, above = np.empty((2, len(positive), len(coefficients)))
    for values in row_blocks(len(coefficients), positive.shape[1], CACHE):
        part = coefficients[values]
        for rows in row_blocks(len(positive), part.size, CACHE):
            ends = positive[rows, None] * part, negative[rows, None] * part
            lower, upper = np.minimum(*ends), np.maximum(*ends)
            lower.partition(outer - 1)
            upper.partition(-outer)
            below[rows, values], above[rows, values] = -lower[..., outer - 1], upper[..., -outer]
    return below.reshape(posterior.mean.shape), above.reshape(posterior.mean.shape)


def _reach_of_all_values(posterior: _Posterior, typical: Array, outer: int) -> Array:
    """For a band that holds all values of a channel at once. The score is then the largest of a
    function's, each over its typical error, and the triangle inequality bounds the new one."""
    positive, negative = _gains(posterior)
    worst = (np.abs(posterior.coefficients) / typical).max(axis=1)
    reaches = np.maximum(positive, -negative)[..., None] * worst
    return np.asarray(np.sort(reaches, axis=1)[:, -outer, None] * typical)
