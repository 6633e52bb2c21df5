"""Small systems that evolve in time. Each gives `(runs, times, ...)` states."""

import numpy as np


def waves(runs, times, points=16, seed=0):
    """Three modes on a circle, each at its own speed."""
    sizes, phases = np.random.default_rng(seed).normal(size=(2, runs, 3, 1, 1))
    k, x, t = (
        np.arange(1, 4)[:, None, None],
        np.arange(points) * 2 * np.pi / points,
        np.arange(times),
    )
    return (sizes * np.sin(k * x + 3 * phases - 0.1 * k**2 * t[:, None])).sum(axis=1)


def walks(runs, times, *shape, seed=0):
    return np.random.default_rng(seed).normal(size=(runs, times, *shape)).cumsum(axis=1)


def driven(runs, times, seed=0):
    """A stiffening spring, and the force on it."""
    force, x = np.random.default_rng(seed).normal(size=(runs, times)), np.zeros((runs, times))
    x[:, :2] = 0.3 * force[:, :2]
    for t in range(2, times):
        x[:, t] = (
            1.2 * x[:, t - 1] - 0.6 * x[:, t - 2] - 0.05 * x[:, t - 1] ** 3 + 0.3 * force[:, t]
        )
    return x, force


def persistence(inputs, coords):
    """A forecast that nothing changes."""
    return np.repeat(np.asarray(inputs)[:, None], len(coords[0]), axis=1)
