"""The diffusion-reaction system."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from pydantic import Field

from cdeeponet import Array, OperatorData, Problem
from cdeeponet_plugins.problems.fields import GaussianFields


class ReactionDiffusion(Problem):
    """s_t = D s_xx + k s² + u(x) on the unit square, with zero boundary and start."""

    diffusivity: float = Field(0.01, ge=0.005, le=10)
    reaction: float = Field(0.01, ge=-0.1, le=0.1)
    length: float = Field(0.2, ge=0.05, le=10)
    """The correlation length of the source."""
    sensors: int = Field(100, ge=3, le=10_000)

    @property
    def x(self) -> Array:
        return np.linspace(0, 1, self.sensors)

    def solve(
        self, source: Callable[[Array], Array], times: int, degree: int = 64, steps: int = 32
    ) -> Array:
        """`(n, sensors, times)` at even times from 0 to 1.

        Chebyshev collocation in space, which resolves the boundary layers, and exponential
        Runge-Kutta of order 4 in time (Cox and Matthews), in the eigenvectors of the Laplacian.
        """
        nodes = chebyshev.chebpts2(degree + 1)
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, degree))[:, 1:-1]
        laplacian = 4 * chebyshev.chebval(nodes[1:-1], chebyshev.chebder(to_series, 2)).T
        rates, modes = (part.real for part in np.linalg.eig(self.diffusivity * laplacian))
        to_modes, to_nodes = np.linalg.inv(modes).T, modes.T
        to_sensors = (chebyshev.chebvander(2 * self.x - 1, degree) @ to_series @ modes).T
        to_sensors[:, [0, -1]] = 0
        forcing = source((nodes[1:-1] + 1) / 2) @ to_modes

        def drive(state: Array) -> Array:
            return forcing + self.reaction * np.square(state @ to_nodes) @ to_modes

        between = -(-steps // (times - 1))
        h = 1 / (between * (times - 1))
        decay, half, first, middle, last = _exponential_weights(h * rates)
        state, solution = np.zeros_like(forcing), np.zeros((len(forcing), self.sensors, times))
        for time in range(1, times):
            for _ in range(between):
                here = drive(state)
                a = decay * state + h * half * here
                at_a = drive(a)
                at_b = drive(decay * state + h * half * at_a)
                at_c = drive(decay * a + h * half * (2 * at_b - here))
                state = decay**2 * state + h * (first * here + middle * (at_a + at_b) + last * at_c)
            solution[..., time] = state @ to_sensors
        return solution


def _exponential_weights(rates: Array) -> tuple[Array, ...]:
    # Means over a circle around each rate avoid the cancellation in these formulas near 0.
    z = rates + np.exp(1j * np.pi * (np.arange(32) + 0.5) / 32)[:, None]
    weights = (
        np.expm1(z / 2) / z,
        (np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3,
        2 * (np.exp(z) * (z - 2) + 2 + z) / z**3,
        (np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3,
    )
    return np.exp(rates / 2), *(weight.mean(axis=0).real for weight in weights)


class Diffusion(ReactionDiffusion):
    """Source u(x) to s(x, 1): s_t = 0.01 s_xx + 0.01 s² + u."""

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        source = GaussianFields(n, self.length, rng)
        return OperatorData(source(self.x), self.x, self.solve(source, 2)[..., 1], sensors=self.x)


class Diffusion2D(ReactionDiffusion):
    """Source u(x) to the whole of s(x, t): s_t = 0.01 s_xx + 0.01 s² + u."""

    times: int = Field(120, ge=2, le=10_000)

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        source, grid = GaussianFields(n, self.length, rng), (self.x, np.linspace(0, 1, self.times))
        return OperatorData(source(self.x), grid, self.solve(source, self.times), sensors=self.x)
