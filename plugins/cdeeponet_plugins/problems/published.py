"""The Darcy and Burgers benchmarks of Li et al. (2021), drawn anew from their recipes."""

import numpy as np
from pydantic import Field

from cdeeponet import Array, OperatorData, Problem

_TOLERANCE = 1e-7
_AT_A_TIME = 4
_BURGERS_NODES = 1024


class Darcy85(Problem):
    """Permeability a to pressure u: -∇·(a∇u) = 1 on the unit square, with u = 0 on its edge."""

    size: int = Field(85, ge=5, le=1025)
    """Points along each side. It is solved on a grid that is twice as fine."""

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        fine = 2 * self.size - 1
        waves, x = np.pi * np.arange(fine), np.linspace(0, 1, fine)
        sizes = 1 / (waves[:, None] ** 2 + waves**2 + 9)
        sizes[0, 0] = 0
        cosines = np.cos(np.outer(x, waves))
        inputs, outputs = np.empty((2, n, self.size, self.size))
        for start in range(0, n, _AT_A_TIME):
            coefficients = sizes * rng.standard_normal((min(_AT_A_TIME, n - start), fine, fine))
            permeability = np.where(cosines @ coefficients @ cosines.T > 0, 12.0, 3.0)
            rows = slice(start, start + _AT_A_TIME)
            inputs[rows] = permeability[:, ::2, ::2]
            outputs[rows] = pressure(permeability)[:, ::2, ::2]
        return OperatorData(inputs, (x[::2], x[::2]), outputs)


def pressure(permeability: Array) -> Array:
    """For `(n, size, size)` fields, by five-point differences.

    Conjugate gradients, preconditioned with the solution for a constant permeability.
    """
    inner = permeability.shape[1] - 2
    angles = np.pi * np.arange(1, inner + 1) / (inner + 1)
    sines = np.sqrt(2 / (inner + 1)) * np.sin(np.outer(angles, np.arange(1, inner + 1)))
    eigenvalues = 4 - 2 * np.cos(angles)[:, None] - 2 * np.cos(angles)
    along_x = (permeability[:, 1:, 1:-1] + permeability[:, :-1, 1:-1]) / 2
    along_y = (permeability[:, 1:-1, 1:] + permeability[:, 1:-1, :-1]) / 2

    def outflow(u: Array) -> Array:
        flux_x = along_x * np.diff(u, axis=1, prepend=0, append=0)
        flux_y = along_y * np.diff(u, axis=2, prepend=0, append=0)
        return np.asarray(-np.diff(flux_x, axis=1) - np.diff(flux_y, axis=2))

    def dot(first: Array, second: Array) -> Array:
        return np.asarray(np.einsum("nij,nij->n", first, second)[:, None, None])

    residual = np.full((len(permeability), inner, inner), 1 / (inner + 1) ** 2)
    u, direction = np.zeros_like(residual), np.zeros_like(residual)
    sizes: list[Array] = []
    while len(sizes) < 2 or (sizes[-1] > _TOLERANCE**2 * sizes[0]).any():
        guess = sines @ (sines @ residual @ sines / eigenvalues) @ sines
        sizes.append(dot(residual, guess) + 1e-100)
        direction = guess + direction * (sizes[-1] / sizes[-2] if len(sizes) > 1 else 0)
        change = outflow(direction)
        step = sizes[-1] / (dot(direction, change) + 1e-100)
        u += step * direction
        residual -= step * change
    return np.pad(u, [(0, 0), (1, 1), (1, 1)])


class Burgers256(Problem):
    """Start u(x, 0) to u(x, 1): u_t + u u_x = 0.1 u_xx, on a circle of length 2π."""

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        waves = np.arange(1, _BURGERS_NODES // 4)
        sizes = 25 / ((2 * np.pi * waves) ** 2 + 25)
        draws = rng.standard_normal((n, len(waves), 2)) @ np.array([1, 1j]) / np.sqrt(2)
        start, end = burgers_by_cole_hopf(sizes * draws, viscosity=0.1)
        stride = _BURGERS_NODES // 256
        x = np.linspace(0, 2 * np.pi, 256, endpoint=False)
        return OperatorData(start[:, ::stride].copy(), x, end[:, ::stride].copy(), sensors=x)


def burgers_by_cole_hopf(coefficients: Array, viscosity: float) -> tuple[Array, Array]:
    """The start and the state at t = 1, from the start's coefficients of exp(ikx), k ≥ 1."""

    def field(spectrum: Array) -> Array:
        return np.fft.irfft(spectrum, _BURGERS_NODES, norm="forward")

    given = np.pad(coefficients, [(0, 0), (1, 0)])
    potential = field(given / (1j * np.arange(given.shape[1]).clip(1)))
    heat = np.fft.rfft(np.exp(-potential / (2 * viscosity)), norm="forward")
    waves = np.arange(heat.shape[1])
    heat *= np.exp(-viscosity * waves**2)
    return field(given), -2 * viscosity * field(1j * waves * heat) / field(heat)
