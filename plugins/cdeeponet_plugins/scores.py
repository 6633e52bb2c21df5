"""The built-in scores."""

import numpy as np

from cdeeponet import Array, Prediction, ScoreFunction


class Residual(ScoreFunction):
    """The absolute error: a band of constant width."""

    def score(self, prediction: Prediction, y: Array) -> Array:
        return np.abs(y - prediction.center)

    def interval(self, prediction: Prediction, q: Array) -> tuple[Array, Array]:
        return prediction.center - q, prediction.center + q


class Normalized(ScoreFunction):
    """The error in units of the spread: a band that widens where the spread does."""

    needs_spread = True
    unitless = True

    def score(self, prediction: Prediction, y: Array) -> Array:
        below, above = prediction.spreads
        error = y - prediction.center
        return np.maximum(-error / below, error / above)

    def interval(self, prediction: Prediction, q: Array) -> tuple[Array, Array]:
        below, above = prediction.spreads
        return prediction.center - q * below, prediction.center + q * above


class CQR(ScoreFunction):
    """The distance outside a pair of quantiles: a band that moves both by the same amount."""

    needs_spread = True

    def score(self, prediction: Prediction, y: Array) -> Array:
        below, above = prediction.spreads
        error = y - prediction.center
        return np.maximum(-error - below, error - above)

    def interval(self, prediction: Prediction, q: Array) -> tuple[Array, Array]:
        below, above = prediction.spreads
        return prediction.center - (below + q), prediction.center + (above + q)
