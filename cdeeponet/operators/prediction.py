"""What an operator answers."""

from dataclasses import dataclass

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.tensors import is_tensor, library_of
from cdeeponet.errors import SettingsError


@dataclass(frozen=True, eq=False)
class Prediction:
    """A centre and, optionally, a heuristic spread to each side, all of one shape."""

    center: Array
    below: Array | None = None
    above: Array | None = None
    error_features: Array | None = None
    """`(N, P, C, K)` numbers that may predict the size of the error, for a head to learn from."""

    @property
    def spreads(self) -> tuple[Array, Array]:
        """`(below, above)`."""
        if self.below is None or self.above is None:
            raise SettingsError(
                "This score needs a spread, but the operator gives only a centre. "
                "Use score='residual', or a head such as 'scale'."
            )
        return self.below, self.above

    @classmethod
    def joined(cls, parts: list["Prediction"]) -> "Prediction":
        """The predictions for consecutive blocks of functions, as one."""
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part._arrays for part in parts), strict=True)
        center, *others = (None if own[0] is None else np.concatenate(own) for own in columns)
        assert center is not None
        return cls(center, *others)

    def take(self, rows: Rows) -> "Prediction":
        """For some of the functions."""
        others = (None if own is None else own[rows] for own in self._arrays[1:])
        return Prediction(self.center[rows], *others)

    @property
    def _arrays(self) -> tuple[Array | None, ...]:
        return self.center, self.below, self.above, self.error_features

    def floored(self) -> "Prediction":
        """With spreads that can divide: at least 1e-12 of their function's size."""
        if self.below is None:
            return self
        below, above = self.spreads
        if not is_tensor(below) and self._is_clear_of_the_floor():  # usual, and much quicker
            return self
        library = library_of(below)
        size = library.amax(abs(self.center) + below + above, axis=1, keepdims=True)
        below, above = (library.maximum(side, 1e-12 * size + 1e-150) for side in (below, above))
        return Prediction(self.center, below, above, self.error_features)

    def _is_clear_of_the_floor(self) -> bool:
        below, above = self.spreads
        largest = max(self.center.max(), -self.center.min()) + below.max() + above.max()
        return bool(min(below.min(), above.min()) > 1e-12 * largest + 1e-150)
