"""An equation that the outputs obey, and unlabelled inputs to enforce it on."""

import math
from collections.abc import Callable
from typing import Any

from cdeeponet.data.domain import Domain
from cdeeponet.data.intake import inputs_from
from cdeeponet.data.query import Query
from cdeeponet.errors import SettingsError


class Physics:
    """A physics-informed term for `fit`.

    Args:
        residual: `residual(inputs, coords, outputs)` is zero where the equation holds. It gets
            torch tensors in the data's units and shapes, and must be differentiable in `outputs`.
        inputs: Input functions that need no outputs. They count as training functions.
        coords: The shared points or grid on which the residual is taken.
        weight: Beside the data's loss, with the residual measured against that of a constant.
    """

    def __init__(
        self, residual: Callable[..., Any], inputs: Any, coords: Any, weight: float = 1.0
    ) -> None:
        if not callable(residual):
            raise SettingsError("residual must be a function of (inputs, coords, outputs).")
        if not 0 < weight < math.inf:
            raise SettingsError(f"weight must be a positive number; got {weight!r}.")
        self.residual, self.weight = residual, weight
        self.query = Query.of(inputs_from(inputs), Domain.of(coords))
        if coords is None or not self.query.domain.shared:
            raise SettingsError("Physics needs coords that all functions share.")
