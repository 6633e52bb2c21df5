"""Whether the surrogate is any good: its error beside that of predicting the mean."""

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain

_PLACES = 64
"""Functions with their own points have their mean taken in about so many boxes."""


class Accuracy:
    """Sums over blocks of `(N, P, C)` values, in units that keep their squares finite."""

    def __init__(self, domain: Domain) -> None:
        self.corners = None
        if not domain.shared:
            low, high = domain.box
            self.corners = low[:3], high[:3]
        self.unit: Array | None = None
        self.count = self.mean = self.squares = self.errors = np.zeros(())
        self.lowest, self.highest = np.array(np.inf), np.array(-np.inf)

    def add(self, y: Array, observed: Array, center: Array, domain: Domain) -> None:
        """`y` is 0 where it was not observed."""
        if self.unit is None:
            size = np.abs(y).max(axis=(0, 1))
            self.unit = np.where(size > 0, size, 1.0)
        self.lowest = np.minimum(self.lowest, y.min((0, 1), where=observed, initial=np.inf))
        self.highest = np.maximum(self.highest, y.max((0, 1), where=observed, initial=-np.inf))
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.square((center - y) / self.unit)
            self.errors = self.errors + errors.sum(axis=(0, 1), where=observed)
            count, mean, squares = self._moments(y / self.unit, observed, domain)
            # The squares about the mean of two samples together (Chan, Golub and LeVeque).
            total, gap = np.maximum(self.count + count, 1), mean - self.mean
            self.squares = self.squares + squares + gap**2 * self.count * count / total
            self.mean = self.mean + gap * count / total
        self.count = self.count + count

    @property
    def error(self) -> Array:
        """For each channel: the root mean square."""
        return self._root(self.errors, self.count.sum(axis=0))

    @property
    def error_of_mean(self) -> Array:
        """NaN where no place has two values."""
        return self._root(self.squares.sum(axis=0), (self.count - 1).clip(0).sum(axis=0))

    @property
    def range(self) -> Array:
        return np.where(self.lowest <= self.highest, self.highest - self.lowest, np.nan)

    def _root(self, squares: Array, count: Array) -> Array:
        """To eight digits, so that the size of the blocks leaves no trace in the rounding."""
        roots = np.sqrt(squares / np.where(count, count, np.nan)) * self.unit
        return np.array([float(f"{root:.8g}") for root in roots])

    def _moments(self, y: Array, observed: Array, domain: Domain) -> tuple[Array, Array, Array]:
        """At each place and channel: the count, the mean and the squares about it."""
        if self.corners is None:
            count = observed.sum(axis=0)
            mean = y.sum(axis=0) / np.maximum(count, 1)
            return count, mean, np.square(y - mean).sum(axis=0, where=observed)
        low, high = self.corners
        sides, channels = round(_PLACES ** (1 / len(low))), y.shape[2]
        shares = (domain.points[..., :3] - low) / np.where(high > low, high - low, 1.0)
        boxes = (shares * sides).astype(int).clip(max=sides - 1) @ sides ** np.arange(len(low))
        places = (boxes[..., None] * channels + np.arange(channels))[observed]
        values, size = y[observed], sides ** len(low) * channels
        count = np.bincount(places, minlength=size)
        mean = np.bincount(places, values, size) / np.maximum(count, 1)
        squares = np.bincount(places, np.square(values - mean[places]), size)
        shape = (-1, channels)
        return count.reshape(shape), mean.reshape(shape), squares.reshape(shape)
