"""The forced pendulum."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from cdeeponet import Array, OperatorData, Physics, Problem
from cdeeponet_plugins.problems.fields import GaussianFields


class Pendulum(Problem):
    """Forcing u(t) to angle s(t): s'' = -k sin s + u, from rest, for t in [0, 1]."""

    stiffness: float = Field(1.0, ge=0, le=100)
    length: float = Field(0.2, ge=0.02, le=10)
    """The correlation length of the forcing."""
    amplitude: float = Field(1.0, gt=0, le=100)
    sensors: int = Field(100, ge=3, le=10_000)

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        fields = GaussianFields(n, self.length, rng)
        t = np.linspace(0, 1, self.sensors)
        angles = self.solve(lambda times: self.amplitude * fields(times))
        return OperatorData(self.amplitude * fields(t), t, angles, sensors=t)

    def physics(self, rng: np.random.Generator) -> Physics:
        """The equation integrated twice, s = ∫∫ (u - k sin s).

        This form holds the start from rest, and does not magnify rounding as s'' would.
        """
        from scipy.interpolate import make_interp_spline  # slow to import

        t = np.linspace(0, 1, self.sensors)
        twice = make_interp_spline(t, np.eye(len(t)), min(5, len(t) - 1)).antiderivative(2)(t).T

        def residual(forcing: Any, _: Any, angle: Any) -> Any:
            return angle - (forcing - self.stiffness * angle.sin()) @ angle.new_tensor(twice)

        return Physics(residual, self.amplitude * GaussianFields(2000, self.length, rng)(t), t)

    def solve(self, forcing: Callable[[Array], Array], steps: int = 300) -> Array:
        """The angles at the sensors, by at least `steps` Runge-Kutta-Nyström steps of order 4."""
        between = -(-steps // (self.sensors - 1))
        h = 1 / (between * (self.sensors - 1))
        angle = speed = np.zeros(len(forcing(np.zeros(1))))
        angles = [angle]
        for sensor in range(self.sensors - 1):
            u = forcing(h * (sensor * between + np.arange(2 * between + 1) / 2)).T
            for start, middle, end in zip(u[:-1:2], u[1::2], u[2::2], strict=True):
                a = start - self.stiffness * np.sin(angle)
                b = middle - self.stiffness * np.sin(angle + h / 2 * speed + h**2 / 8 * a)
                c = end - self.stiffness * np.sin(angle + h * speed + h**2 / 2 * b)
                angle = angle + h * speed + h**2 / 6 * (a + 2 * b)
                speed = speed + h / 6 * (a + 4 * b + c)
            angles.append(angle)
        return np.stack(angles, axis=1)
