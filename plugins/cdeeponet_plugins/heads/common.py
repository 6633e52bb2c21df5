"""What the heads with a learned spread share."""

from pydantic import Field
from torch import Tensor

from cdeeponet import UncertaintyHead


def bounded(log_spread: Tensor) -> Tensor:
    """Keep a log spread, in units of the targets' deviation, clear of overflow and of zero."""
    return 32 * (log_spread / 8).sigmoid() - 16  # 16 tanh(x / 16), which is several times slower


class HeadWithAlpha(UncertaintyHead):
    """A head whose loss depends on the miss rate."""

    alpha: float = Field(0.05, gt=0, lt=1)
    """Unless it is given, that of the fit."""

    def for_alpha(self, alpha: float) -> UncertaintyHead:
        if "alpha" in self.model_fields_set:
            return self
        return self.model_copy(update={"alpha": alpha})
