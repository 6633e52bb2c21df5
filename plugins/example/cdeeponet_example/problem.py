import numpy as np
from pydantic import PositiveFloat

from cdeeponet import OperatorData, Problem


class Cooling(Problem):
    """Heating q(t) to temperature T(t): T' = q - kT, from T = 0."""

    rate: PositiveFloat = 2.0

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        t = np.linspace(0, 1, 40)
        heating = rng.normal(size=(n, 4)) @ np.cos(np.pi * np.outer(range(4), t))
        memory = np.triu(np.exp(-self.rate * np.abs(t - t[:, None])), 1) * t[1]
        return OperatorData(heating, t, heating @ memory)
