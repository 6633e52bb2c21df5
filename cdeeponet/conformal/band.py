"""The product: a band and its promise."""

from dataclasses import dataclass

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain


@dataclass(frozen=True, eq=False, repr=False)
class Band:
    """`center`, `lower` and `upper` are float64 arrays shaped like the outputs."""

    center: Array
    lower: Array
    upper: Array
    alpha: float
    promise: str
    """What is guaranteed, in one sentence."""
    domain: Domain

    @property
    def width(self) -> Array:
        return self.upper - self.lower

    def contains(self, outputs: Array) -> Array:
        """Whether each value is inside."""
        return (self.lower <= outputs) & (outputs <= self.upper)

    def __repr__(self) -> str:
        return (
            f"Band(shape {self.center.shape}, mean width {self.width.mean():.3g}. {self.promise})"
        )
