import numpy as np
from pydantic import PositiveFloat

from cdeeponet import Array, Prediction, ScoreFunction


class Relative(ScoreFunction):
    """The error as a share of the prediction: a band that is wide where the output is large."""

    unitless = True

    floor: PositiveFloat = 0.1
    """Keeps the band open where the prediction is zero."""

    def score(self, prediction: Prediction, y: Array) -> Array:
        return np.abs(y - prediction.center) / (np.abs(prediction.center) + self.floor)

    def interval(self, prediction: Prediction, q: Array) -> tuple[Array, Array]:
        reach = q * (np.abs(prediction.center) + self.floor)
        return prediction.center - reach, prediction.center + reach
