"""Which functions of a data set depend on each other, through a cluster or an equal input.

Equal inputs have two readings. As *replicates* they are runs of one design, which counts once.
As *ties* they are independent draws that happen to be equal, and each counts.
"""

import hashlib
from functools import cached_property

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.data.splitting import fixed_rng, merge, number_by_appearance
from cdeeponet.errors import SettingsError, unknown

REPLICATES, TIES = "replicates", "ties"
IF_TIES = (
    "If equal inputs are independent draws and not replicates of one design, pass "
    "equal_inputs='ties' with the data, or --equal-inputs ties."
)
WHICH_READING = (
    "Some inputs occur more often than others. Pass equal_inputs='replicates' with the data if "
    "they are runs of one design, or 'ties' if they are independent draws; on the command line, "
    "--equal-inputs."
)
_COMMON = 5
"""An input is common if it occurs this many times more often than nine inputs in ten."""


class Repeats:
    """Of a whole data set. Its parts share this object, so that no part forgets its units."""

    def __init__(self, query: Query, clusters: Array | None) -> None:
        self.query, self.clusters = query, clusters

    @cached_property
    def inputs(self) -> Array:
        """A number for each function, which equal inputs share."""
        return number_by_appearance(self.query.identities())

    @cached_property
    def counts(self) -> Array:
        """For each function, how often its input occurs."""
        return np.bincount(self.inputs)[self.inputs]

    @cached_property
    def common(self) -> Array:
        """Whether each function's input occurs far more often than the other inputs do."""
        return self.counts > _COMMON * np.quantile(np.bincount(self.inputs), 0.9, method="lower")

    @cached_property
    def designs(self) -> Array:
        """A number for each function, shared by those with an equal input or one cluster."""
        return self._with_clusters(self.inputs)

    @cached_property
    def designs_but_common(self) -> Array:
        """Like `designs`, but a common input joins no functions."""
        rows = np.arange(len(self.inputs))
        separate = np.where(self.common, len(rows) + rows, self.inputs)
        return self._with_clusters(number_by_appearance(separate))

    @cached_property
    def row_fingerprints(self) -> Array:
        """Tells rows with equal inputs apart, by their places in this very data set."""
        digest = hashlib.sha256(self.query.fingerprints.tobytes()).digest()[:8]
        return np.frombuffer(digest, "<u8") + np.arange(len(self.query), dtype=np.uint64)

    def _with_clusters(self, numbers: Array) -> Array:
        if self.clusters is None:
            return numbers
        return merge(numbers, number_by_appearance(self.clusters))


def as_reading(equal_inputs: str | None) -> str | None:
    if equal_inputs not in (None, REPLICATES, TIES):
        raise SettingsError(unknown("equal_inputs", equal_inputs, (REPLICATES, TIES)))
    return equal_inputs


def one_of_each(units: Array) -> Array:
    """The row of one random member of each unit, in random order. The choice is seeded.

    The first member would not do, since members often come in a telling order.
    """
    rng = fixed_rng("one of each")
    order = rng.permutation(len(units))
    if np.bincount(units).max() == 1:
        return order
    return rng.permutation(order[np.unique(units[order], return_index=True)[1]])


def typical_size(units: Array) -> float:
    """How many functions the unit of a random function holds."""
    return float(np.bincount(units)[units].mean())
