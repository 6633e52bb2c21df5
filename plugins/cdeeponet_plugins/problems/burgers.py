"""The viscous Burgers equation."""

import numpy as np
from pydantic import Field

from cdeeponet import Array, OperatorData, Problem

_WAVES = np.arange(1, 91)  # the narrowest bump has fallen to 3e-18 by the last


class Burgers(Problem):
    """Start s(x, 0) to s(x, 0.3): s s_x + s_t = 0.05 s_xx, periodic on [0, 2π)."""

    viscosity: float = Field(0.05, ge=0.02, le=1)
    time: float = Field(0.3, ge=0.05, le=0.5)
    sensors: int = Field(100, ge=3, le=10_000)

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        bumps = rng.uniform([0, 0, 0.1], [5, 2 * np.pi, 1], size=(n, 2, 3))
        x = np.linspace(0, 2 * np.pi, self.sensors, endpoint=False)
        start, end = self.solve(bumps, x)
        return OperatorData(start, x, end, sensors=x)

    def solve(self, bumps: Array, x: Array, nodes: int = 512) -> tuple[Array, Array]:
        """The start and the end at `x`, for `(n, bumps, 3)` weights, means and deviations.

        Cole-Hopf: s is the mean of (x - y) / t under the density in y proportional to
        exp(-(∫ start + (x - y)² / 2t) / 2ν). Every term is positive, so nothing cancels.
        """
        weight, mean, deviation = np.moveaxis(bumps[..., None], 2, 0)
        series = (weight * np.exp(-((_WAVES * deviation) ** 2) / 2 - 1j * _WAVES * mean)).sum(1)
        level = weight.sum(axis=1) / (2 * np.pi)

        def waves(coefficients: Array, at: Array) -> Array:
            phases = np.outer(_WAVES, at)
            return (coefficients.real @ np.cos(phases) - coefficients.imag @ np.sin(phases)) / np.pi

        reach = np.sqrt(2 * self.time * (15 + 72 * self.viscosity))
        y = np.arange(-reach, 2 * np.pi + reach, 2 * np.pi / nodes)
        potential = level * (y - np.pi) + waves(series / (1j * _WAVES), y)
        density = np.exp(-potential / (2 * self.viscosity))
        distance = x - y[:, None]
        heat = np.exp(-(distance**2) / (4 * self.viscosity * self.time))
        heat[np.abs(distance) > reach] = 0  # negligible, and slow to multiply
        return level + waves(series, x), density @ (heat * distance) / (density @ heat) / self.time
