"""How a network learns the size of its own error."""

from torch import Tensor

import cdeeponet as cd

_WEIGHT = 0.3


def log_error_loss(batch: cd.Batch, center: Tensor, log_error: Tensor) -> Tensor:
    """A Laplace likelihood for the error over its mean, scaled like the centre's own loss."""
    assert batch.targets is not None
    error = (center.detach() - batch.targets).abs()
    likelihood = batch.means(error).mean() * log_error + error * (-log_error).exp()
    return _WEIGHT * batch.means(likelihood).mean()
