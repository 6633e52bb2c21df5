"""What an operator answers."""

from dataclasses import dataclass

import numpy as np

from cdeeponet.data.arrays import Array, Rows
from cdeeponet.errors import SettingsError


@dataclass(frozen=True, eq=False)
class Prediction:
    """A centre and, optionally, a heuristic spread to each side, all of one shape."""

    center: Array
    below: Array | None = None
    above: Array | None = None
    clues: Array | None = None
    """Features that may predict the error, on one more axis."""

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
        if len(parts) == 1:
            return parts[0]
        names = [name for name, values in vars(parts[0]).items() if values is not None]
        return cls(**{k: np.concatenate([getattr(part, k) for part in parts]) for k in names})

    def take(self, rows: Rows) -> "Prediction":
        return Prediction(**{k: part[rows] for k, part in vars(self).items() if part is not None})

    def floored(self) -> "Prediction":
        """With spreads that can divide: at least 1e-12 of their function's size."""
        if self.below is None:
            return self
        below, above = self.spreads
        size = (np.abs(self.center) + below + above).max(axis=1, keepdims=True)
        floor = 1e-12 * size + 1e-150
        return Prediction(
            self.center, np.maximum(below, floor), np.maximum(above, floor), self.clues
        )
