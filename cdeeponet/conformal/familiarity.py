"""Whether new inputs are like the calibration inputs, on which the guarantee rests."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from cdeeponet.conformal.chance import beta_binomial
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.query import Query
from cdeeponet.data.sketch import Sketch
from cdeeponet.data.splitting import shuffled

_MOST = 10_000
_FALSE_ALARMS = 0.002
_CUTS = (0.1, 0.5, 0.9, 0.99)


@dataclass(frozen=True, eq=False)
class Familiarity:
    sketch: Sketch
    scores: dict[str | None, Array]
    """The sorted novelty of calibration functions, one for each unit, by group."""

    @classmethod
    def of(cls, data: OperatorData, sketch: Sketch | None) -> "Familiarity":
        """Without a sketch of the training inputs, every other calibration unit stands in."""
        most = min(_MOST, max(1000, 2**20 // data.query.width))
        rows = data.representatives
        rows = rows[shuffled(np.arange(len(rows)), 0) < most]
        if sketch is None:
            sketch, rows = Sketch.of(data.query.take(rows[::2])), rows[1::2]
        novelty = sketch.novelty(data.query.take(rows)) if len(rows) else np.empty(0)
        groups = rows_by_group(None if data.groups is None else data.groups[rows])
        return cls(sketch, {group: np.sort(novelty[part]) for group, part in groups.items()})

    def judge(self, query: Query, groups: Array | None, independent: Any) -> tuple[Array, bool]:
        """Each function's p = (1 + #{a_i ≥ a}) / (n + 1), and whether the batch is unfamiliar.

        `independent` picks one function of each cluster.
        """
        novelty, p_values, unlike = self.sketch.novelty(query), np.ones(len(query)), False
        counted = np.zeros(len(query), dtype=bool)
        counted[independent] = True
        parts = {None: slice(None)} if None in self.scores else rows_by_group(groups)
        for group, rows in parts.items():
            known = self.scores.get(group, np.empty(0))
            p_values[rows] = 1 - known.searchsorted(novelty[rows]) / (len(known) + 1)
            batch = np.sort(novelty[rows][counted[rows]])
            unlike |= _unlike(_distinct(known), _distinct(batch), _FALSE_ALARMS / len(parts))
        return p_values, unlike

    def state(self) -> dict[str, Any]:
        return {"sketch": self.sketch.state(), "scores": list(self.scores.items())}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Familiarity":
        return cls(Sketch.restore(state["sketch"]), dict(state["scores"]))


def _unlike(known: Array, batch: Array, level: float) -> bool:
    """Exact tests of how many of the batch fall under several calibration scores."""
    n, m = len(known), len(batch)
    if n < 10 or not m:
        return False
    # Ranks cannot tell that a few functions are beyond all others by far.
    if batch[m // 2] > known[-1] + (1 + 10 / n) * (known[-1] - known[n // 2]):
        return True
    ranks, least, most = _usual_counts(n, m, level)
    under, not_over = (batch.searchsorted(known[ranks - 1], side) for side in ("left", "right"))
    return bool(((not_over < least) | (under > most)).any())


@lru_cache
def _usual_counts(n: int, m: int, level: float) -> Array:
    """For each cut: its rank among n, and the least and most of m that chance puts under it."""
    found, tail = [], level / (2 * len(_CUTS))
    for k in (int(cut * n) + 1 for cut in _CUTS):
        law = beta_binomial(m, k, n + 1 - k)
        found.append(
            (k, law.cumsum().searchsorted(tail), m - law[::-1].cumsum().searchsorted(tail))
        )
    return np.array(found).T


def _distinct(ordered: Array) -> Array:
    """Repeats tell nothing new."""
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
