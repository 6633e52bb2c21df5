"""Operators that are a kernel ridge regression, and so have an exact full-conformal band."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.query import Query
from cdeeponet.errors import SettingsError
from cdeeponet.operators.operator import Operator, Tensors


@dataclass(frozen=True, eq=False)
class Regression:
    """The solution for `c` neighbouring channels that share a kernel, over `m` functions."""

    factor: Array
    """`(m, m)`: the lower Cholesky factor of the kernel matrix K, with its ridge."""
    coefficients: Array
    """`(m, P, c)`: K⁻¹Y."""
    typical: Array
    """`(P, c)`: the usual size of an error in Y, which `solved_for` leaves as it was."""
    outputs: Callable[[Array], Array]
    """From `(N, P, c)` values like those of Y to the data's units. It must be increasing, and
    reach every real number. For `to_torch` it must take tensors too."""


class Solvable(Operator):
    """A kernel ridge regression that can be solved again without being tuned again."""

    channels_apart: ClassVar[bool] = False
    """Whether each channel has a regression of its own, which can leave some functions out."""

    @abstractmethod
    def solved_for(self, data: OperatorData, solved: Array) -> Self:
        """The same kernel, ridge and transforms, solved for these functions on its grid.

        Nothing but the solution may depend on them, and it must treat them all alike. Raises
        `TrainingError` if the kernel matrix is singular.

        Args:
            solved: `(N, C)`, all true unless it has its `channels_apart`. Where it is false, the
                function must have no coefficient, and no covariance with any other.
        """

    @abstractmethod
    def regressions(self) -> Iterator[Regression]:
        """Of an operator from `solved_for`, in the order of the channels."""

    @abstractmethod
    def covariances(self, query: Query) -> Iterator[tuple[Array, Array]]:
        """For each regression: the `(N, m)` kernel between these functions and those that were
        solved for, and the `(N,)` kernel of each with itself, with the ridge."""

    def covariances_on_tensors(self, inputs: Tensors, domain: Domain) -> Iterator[tuple[Any, Any]]:
        """As `covariances`, in the manner of `on_tensors`."""
        raise SettingsError(f"{type(self).__name__} does not compute its covariances in torch.")
