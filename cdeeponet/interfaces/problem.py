"""A source of exchangeable functions."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cdeeponet.data.arrays import whole_number
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.physics import Physics
from cdeeponet.errors import SettingsError
from cdeeponet.interfaces.settings import Component


class Problem(Component):
    """Draws independent input functions and solves for their outputs."""

    kind: ClassVar[str] = "problem"

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        """`n` independent functions, using no randomness but `rng`."""

    def sample(self, n: int, seed: int = 0, points: int | None = None) -> OperatorData:
        """`n` functions, on the whole grid or each at its own `points` random points of it."""
        rng = np.random.default_rng(whole_number(seed, "seed", least=0))
        data = self.draw(whole_number(n, "n"), rng)
        return data if points is None else data.scatter(whole_number(points, "points"), rng)

    def physics(self, rng: np.random.Generator) -> Physics:
        """Its equation, with unlabelled inputs drawn from `rng`."""
        raise SettingsError(f"The problem {type(self).__name__} supplies no equation.")
