"""The product: a band and its promise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array, as_array, require_finite
from cdeeponet.data.domain import Domain
from cdeeponet.errors import DataError, GuaranteeError

UNFAMILIAR = (
    "These inputs are unlike the calibration inputs, so the guarantee may not hold for them."
)


@dataclass(frozen=True, eq=False, repr=False)
class Band:
    """`center`, `lower` and `upper` are float64 arrays shaped like the outputs, or like their
    functional."""

    center: Array
    lower: Array
    upper: Array
    alpha: float
    promise: str
    """What is guaranteed, in one sentence."""
    domain: Domain
    p_values: Array
    """For each function: the chance that an input like the calibration inputs is as unusual."""
    unfamiliar: bool
    """Whether the batch as a whole is unlike the calibration inputs."""
    whole: bool
    """Whether the promise is about all of a function's values at once."""

    @property
    def width(self) -> Array:
        return self.upper - self.lower

    def contains(self, outputs: Array) -> Array:
        """Whether each value is inside."""
        return (self.lower <= outputs) & (outputs <= self.upper)

    def exceeds(self, limit: Any) -> Array:
        """Does the output rise above `limit` anywhere? "yes", "no" or "unsure" for each function
        and channel. A wrong "yes" or "no" is no likelier than a miss of the band."""
        limit = self._limit(limit)
        return self._answer(self.lower > limit, self.upper > limit)

    def falls_below(self, limit: Any) -> Array:
        """Like `exceeds`, downwards."""
        limit = self._limit(limit)
        return self._answer(self.upper < limit, self.lower < limit)

    def _limit(self, limit: Any) -> Array:
        if not self.whole:
            raise GuaranteeError(
                "This band may miss somewhere in most functions, so it cannot say whether one "
                "crosses a limit. Calibrate with guarantee='simultaneous' or functional='max'."
            )
        require_finite(limit := as_array(limit, "limit"), "limit")
        try:
            return np.broadcast_to(limit, self.center.shape)
        except ValueError:
            raise DataError(f"limit has shape {limit.shape}, not {self.center.shape}.") from None

    def _answer(self, surely: Array, possibly: Array) -> Array:
        points = tuple(range(1, 1 + len(self.domain.shape)))
        return np.select([surely.any(points), possibly.any(points)], ["yes", "unsure"], "no")

    def __repr__(self) -> str:
        flag = f" {UNFAMILIAR}" * self.unfamiliar
        size = f"shape {self.center.shape}, mean width {self.width.mean():.3g}"
        return f"Band({size}. {self.promise}{flag})"
