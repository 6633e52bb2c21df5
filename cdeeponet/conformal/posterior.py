"""The closed form of full conformal prediction for one kernel ridge regression.

At each location, a function's score is its studentised leave-one-out error |(HY)_i| / √H_ii, where
H is the inverse kernel matrix over all functions and the new one (Burnaev and Nazarov 2016).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.conformal.scoring import EPSILON
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import CACHE, row_blocks
from cdeeponet.data.tensors import is_tensor, library_of, like
from cdeeponet.operators.solvable import Regression


class Posterior(NamedTuple):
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


def posterior_of(regression: Regression, n: int, between: Array, prior: Array) -> Posterior:
    """For new functions with these covariances. The last `n` of the solution calibrate."""
    library, root = library_of(between), _root_of_precision(regression, n)
    white, coefficients = (
        _whitened(regression.factor, between),
        like(between, regression.coefficients),
    )
    variance = library.maximum(prior - library.square(white).sum(axis=0), EPSILON * prior)
    return Posterior(
        library.tensordot(between, coefficients, 1),
        library.sqrt(variance),
        white[len(white) - n :].T @ like(between, root),
        like(between, np.square(root).sum(axis=0)),
        coefficients[len(white) - n :],
        _rounding(regression, prior),
    )


def _whitened(factor: Array, between: Array) -> Any:
    if is_tensor(between):
        return library_of(between).linalg.solve_triangular(
            like(between, factor), between.T, upper=False
        )
    from scipy.linalg import solve_triangular  # slow to import

    return solve_triangular(factor, between.T, lower=True, check_finite=False)


def left_out_posteriors(regression: Regression, n: int, places: Array) -> Iterator[Posterior]:
    """For calibration functions, each from the others: a rank-one step back from the solution."""
    root, factor = _root_of_precision(regression, n), regression.factor
    matrix, precision = factor[len(factor) - n :] @ factor.T, root.T @ root
    values = np.tensordot(matrix[places], regression.coefficients, 1)
    coefficients = regression.coefficients[len(factor) - n :]
    for value, place in zip(values, places, strict=True):
        others, own = np.arange(n) != place, precision[place, place]
        weights = -precision[place, others] / own
        yield Posterior(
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


def _rounding(regression: Regression, prior: Array) -> Any:
    """Where the regression is exact its errors are those of rounding, and are not exchangeable."""
    size = like(prior, np.linalg.norm(regression.coefficients, axis=0))
    return 8 * EPSILON * (prior[:, None, None] * size + 1)


def _gains(posterior: Posterior) -> tuple[Array, Array]:
    """Both `(N, n)`. The new score is at most that of function i while the new value less its
    mean lies between each of them times (HY)_i. They are (±√(s² H_ii + v²) − v) / H_ii."""
    root = (posterior.deviation[:, None] ** 2 * posterior.precision + posterior.weights**2) ** 0.5
    positive, negative = root - posterior.weights, -root - posterior.weights
    return positive / posterior.precision, negative / posterior.precision


def reaches(posterior: Posterior, outer: int) -> tuple[Array, Array]:
    """`(N, P, c)`: how far the band goes below the mean and above it."""
    positive, negative = _gains(posterior)
    if is_tensor(positive):
        return _reaches_of_tensors(positive, negative, posterior.coefficients, outer)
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


def _reaches_of_tensors(positive: Any, negative: Any, coefficients: Any, outer: int) -> Any:
    one, other = (
        gain[:, None, None] * coefficients.movedim(0, -1) for gain in (positive, negative)
    )
    return [end.topk(outer).values[..., -1] for end in (-one.minimum(other), one.maximum(other))]


def reach_of_all_values(posterior: Posterior, typical: Array, outer: int) -> Array:
    """For a band that holds all values of a channel at once. The score is then the largest of a
    function's, each over its typical error, and the triangle inequality bounds the new one."""
    positive, negative = _gains(posterior)
    worst = (np.abs(posterior.coefficients) / typical).max(axis=1)
    of_each = np.maximum(positive, -negative)[..., None] * worst
    return np.asarray(np.sort(of_each, axis=1)[:, -outer, None] * typical)
