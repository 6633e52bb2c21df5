"""What sampling alone explains."""

import numpy as np

from cdeeponet.conformal.rule import Law
from cdeeponet.data.arrays import Array


def beta_binomial(m: int, a: float, b: float) -> Array:
    """P(0), ..., P(m): with a = k and b = n + 1 - k, of how many fall under the k-th of n."""
    j = np.arange(m)
    logs = np.r_[0, np.cumsum(np.log((m - j) * (j + a) / ((j + 1) * (m - j - 1 + b))))]
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def coverage_range(shares: Array, law: Law, binary: bool) -> tuple[float, float]:
    """Where the mean of the test units' covered shares falls 99 times in 100.

    Exact for a unit that is covered or not. Shares between 0 and 1 vary less, which makes each
    unit worth several such; below 30 units that cannot be measured and is not counted on.
    """
    worth = 1.0
    if not binary and len(shares) >= 30:
        worth = float(
            np.clip(
                shares.mean() * (1 - shares.mean()) / (shares.var() + 1e-12), 1, 1e6 / len(shares)
            )
        )
    m, n = max(len(shares), round(len(shares) * worth)), (law.size + 1) * max(worth, 1)

    def quantile(level: float, probability: float) -> float:
        if not 0 < level < 1:
            return min(level, 1.0)
        cumulative = beta_binomial(m, level * n, (1 - level) * n).cumsum()
        return int(np.searchsorted(cumulative, probability)) / m

    return quantile(law.lowest, 0.005), quantile(law.highest, 0.995)
