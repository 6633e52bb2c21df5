"""A discontinuous function at two fidelities."""

import numpy as np
from pydantic import Field

from cdeeponet import Array, OperatorData, Problem


class Jump(Problem):
    """u = a x - 4 to a function with a jump, with cheaper low-fidelity runs attached."""

    low_fidelity_runs: int = Field(5, ge=0, le=1000)
    """Independent low-fidelity functions for each high-fidelity one."""
    sensors: int = Field(100, ge=3, le=10_000)

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        x = np.linspace(0, 1, self.sensors)
        u, cheap = np.split(rng.uniform(10, 14, (n * (1 + self.low_fidelity_runs), 1)) * x - 4, [n])
        low = OperatorData(cheap, x, _low(cheap, x), sensors=x) if len(cheap) else None
        return OperatorData(u, x, 2 * _low(u, x) - 20 * x + 20, sensors=x, low_fidelity=low)


def _low(u: Array, x: Array) -> Array:
    return 0.5 * (6 * x - 2) ** 2 * np.sin(u) + 10 * (x - 0.5) - np.where(x <= 0.5, 5, 2)
