"""What sampling alone explains."""

from functools import lru_cache

import numpy as np

from cdeeponet.conformal.rule import Law
from cdeeponet.data.arrays import Array


def beta_binomial(m: int, a: float, b: float) -> Array:
    """P(0), ..., P(m): with a = k and b = n + 1 - k, of how many fall under the k-th of n."""
    j = np.arange(m)
    logs = np.r_[0, np.cumsum(np.log((m - j) * (j + a) / ((j + 1) * (m - j - 1 + b))))]
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def coverage_range(shares: Array, law: Law, tail: float = 0.005) -> tuple[float, float]:
    """Where the mean of the test units' covered shares falls, but for this chance on each side.

    Exact for a unit that is covered or not. Shares between 0 and 1 vary less, which makes each
    unit worth several such; below 30 units that cannot be measured and is not counted on.
    """
    worth = 1.0
    if len(shares) >= 30 and not np.isin(shares, (0, 1)).all():
        variance_if_binary = shares.mean() * (1 - shares.mean())
        worth = float(np.clip(variance_if_binary / (shares.var() + 1e-12), 1, 1e6 / len(shares)))
    # A sample with few misses also understates how they bunch, so it is trusted less.
    missed = float((1 - shares).sum())
    worth_if_high = 1 + (worth - 1) * missed / (missed + 4)

    def quantile(level: float, probability: float, worth: float) -> float:
        if not 0 < level < 1:
            return min(level, 1.0)
        m, n = max(len(shares), round(len(shares) * worth)), (law.size + 1) * max(worth, 1)
        cumulative = beta_binomial(m, level * n, (1 - level) * n).cumsum()
        return int(np.searchsorted(cumulative, probability)) / m

    return quantile(law.lowest, tail, worth), quantile(law.highest, 1 - tail, worth_if_high)


def rank_test(
    known: Array, batch: Array, level: float, quantiles: tuple[float, ...]
) -> tuple[bool, bool]:
    """Whether a sorted batch is lower, and whether it is higher, than sorted known values.

    It counts the batch under the known values at these quantiles. If all are exchangeable, the
    chance of either answer being true is at most `level`, with or without ties.
    """
    if not len(known) or not len(batch):
        return False, False
    ranks, least, most = _usual_counts(len(known), len(batch), level, quantiles)
    under, not_over = (batch.searchsorted(known[ranks - 1], side) for side in ("left", "right"))
    return bool((under > most).any()), bool((not_over < least).any())


def thinned(ordered: Array, factor: float) -> Array:
    """Evenly spaced ones of sorted values: as many as they are worth in clusters of this size."""
    count = max(1, int(len(ordered) / factor))
    if count >= len(ordered):
        return ordered
    return ordered[((np.arange(count) + 0.5) * len(ordered) / count).astype(int)]


@lru_cache
def _usual_counts(n: int, m: int, level: float, quantiles: tuple[float, ...]) -> Array:
    """For each quantile: its rank among n, and the least and most of m that fall under it."""
    found, tail = [], level / (2 * len(quantiles))
    for k in (min(int(quantile * n) + 1, n) for quantile in quantiles):
        law = beta_binomial(m, k, n + 1 - k)
        found.append(
            (k, law.cumsum().searchsorted(tail), m - law[::-1].cumsum().searchsorted(tail))
        )
    return np.array(found).T
