"""Finding the points of the unit cube whose score is within a threshold, however few they are.

This is subset simulation (Au and Beck 2001): a population moves under a level, which then falls.
"""

from collections.abc import Callable

import numpy as np

import cdeeponet as cd

Score = Callable[[cd.Array], cd.Array]

_WALKERS, _KEPT = 400, 0.25
_MOVES, _FINAL_MOVES, _MOST_LEVELS = 8, 30, 120
_HOPELESS = 50
"""It gives up once the threshold is so many of the latest steps below the level, twice running."""


def sample_level_set(
    score: Score, threshold: float, dimension: int, rng: np.random.Generator
) -> tuple[cd.Array, cd.Array, float]:
    """Points that are about uniform in the set, the best point, and the set's share of the cube.

    There are no points if the search finds none.
    """
    walkers = _Walkers(score, rng.random((4 * _WALKERS, dimension)), rng)
    share, stalled = 1.0, 0
    for _ in range(_MOST_LEVELS):
        level = max(threshold, float(np.quantile(walkers.scores, _KEPT, method="lower")))
        step = np.quantile(walkers.scores, 0.9) - level
        stalled = stalled + 1 if walkers.scores.min() - threshold > _HOPELESS * step else 0
        if stalled == 2:
            break
        share *= walkers.keep_within(level)
        if level == threshold:
            visited = [walkers.move(level) for _ in range(_FINAL_MOVES)]
            return np.unique(np.concatenate(visited[_MOVES // 2 :]), axis=0), walkers.best, share
        for _ in range(_MOVES):
            walkers.move(level)
    inside = walkers.scores <= threshold
    return np.unique(walkers.points[inside], axis=0), walkers.best, share * float(inside.mean())


class _Walkers:
    """Each moves along the difference of two others (ter Braak 2006), which follows the shape of
    the set. A whole difference can carry it to another part."""

    def __init__(self, score: Score, points: cd.Array, rng: np.random.Generator) -> None:
        self.score, self.points, self.scores, self.rng = score, points, score(points), rng
        self.stride = 1 / points.shape[1] ** 0.5

    @property
    def best(self) -> cd.Array:
        return np.asarray(self.points[self.scores.argmin()])

    def keep_within(self, level: float) -> float:
        """Copies of those within the level take the others' places. Returns their share."""
        inside = self.scores <= level
        kept = np.resize(self.rng.permutation(np.flatnonzero(inside)), _WALKERS)
        self.points, self.scores = self.points[kept], self.scores[kept]
        return float(inside.mean())

    def move(self, level: float) -> cd.Array:
        """One Metropolis step for each. Returns where they are then."""
        rng, (count, dimension) = self.rng, self.points.shape
        differences = self.points[rng.permutation(count)] - self.points[rng.permutation(count)]
        strides = np.where(rng.random(count) < 0.1, 1, self.stride * rng.lognormal(0, 0.5, count))
        jitter = 1e-3 * self.points.std(axis=0) * rng.normal(size=(count, dimension))
        proposed = self.points + strides[:, None] * differences + jitter
        rows = np.flatnonzero(((proposed >= 0) & (proposed <= 1)).all(axis=1))
        scores = self.score(proposed[rows]) if len(rows) else np.empty(0)
        accepted = rows[scores <= level]
        self.points[accepted], self.scores[accepted] = proposed[accepted], scores[scores <= level]
        self.stride *= np.exp(2 * (len(accepted) / count - 0.3))
        return self.points.copy()
