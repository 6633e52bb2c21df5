"""Gaussian random fields that can be evaluated anywhere."""

import numpy as np

from cdeeponet import Array


class GaussianFields:
    """`n` draws on [0, 1] of the zero-mean field with kernel `exp(-(x - x')² / 2ℓ²)`.

    Each is a Fourier series weighted by the kernel's spectrum. The period is 1 + 9ℓ and the
    frequencies reach 9 / ℓ, which leaves both cuts at exp(-81 / 2) of the variance: below
    rounding. So a solver can use the exact forcing on any grid.
    """

    def __init__(self, n: int, length: float, rng: np.random.Generator) -> None:
        spacing = 2 * np.pi / (1 + 9 * length)
        self.frequencies = np.arange(0, 9 / length + spacing, spacing)
        power = np.exp(-0.5 * (self.frequencies * length) ** 2)
        power[1:] *= 2
        self.deviations = np.tile(np.sqrt(power / power.sum()), 2)
        self.coefficients = rng.standard_normal((n, len(self.deviations))) * self.deviations

    def __call__(self, x: Array) -> Array:
        """The values at `x`, as `(n, len(x))`."""
        phases = np.outer(self.frequencies, x)
        return self.coefficients @ np.vstack([np.cos(phases), np.sin(phases)])
