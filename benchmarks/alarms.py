"""False alarms of the unfamiliar flag and of the verdict: `python benchmarks/alarms.py [TRIALS]`.

In each trial the calibration and the test functions are drawn alike, so every alarm is false.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from tables import show
from threadpoolctl import threadpool_limits

import cdeeponet as cd

POINTS = 12
SIZES = [(19, 1), (19, 50), (200, 200), (3000, 200)]
"""Calibration and test functions; for clustered kinds, clusters."""
MODEL = cd.wrap(lambda inputs: np.repeat(inputs[:, :1], POINTS, axis=1))


def runs(inputs, rng, shared=0.0, step=None, **options):
    """Errors have a part that a whole function shares, whose size varies between functions."""
    n = len(inputs)
    size = np.exp(0.5 * rng.normal(size=(n, 1)))
    errors = size * (rng.normal(size=(n, 1)) + rng.normal(size=(n, POINTS))) + shared
    errors = errors if step is None else step * (errors / step).round()
    return cd.OperatorData(inputs, None, inputs[:, :1] + errors, **options)


def continuous(n, rng):
    return runs(rng.normal(size=(n, 10)), rng)


def heavy_tailed(n, rng):
    return runs(rng.standard_t(2, size=(n, 3)), rng)


def discrete(n, rng):
    return runs(rng.poisson(3, size=(n, 2)).astype(float), rng)


def discrete_said_to_tie(n, rng):
    return runs((rng.random((n, 3)) < [0.5, 0.2, 0.03]).astype(float), rng, equal_inputs="ties")


def one_common_value(n, rng):
    return runs(rng.normal(size=(n, 4)) * (rng.random((n, 1)) > 0.3), rng)


def rounded(n, rng):
    return runs(rng.normal(size=(n, 1)).round(1), rng, step=2.0)


def replicated(n, rng):
    design = np.repeat(np.arange(n), rng.integers(1, 6, n))
    return runs(rng.normal(size=(n, 4))[design], rng, shared=rng.normal(size=(n, 1))[design])


def clustered(n, rng):
    site = np.repeat(np.arange(n), rng.integers(1, 10, n))
    inputs = rng.normal(size=(n, 4))[site] + 0.05 * rng.normal(size=(len(site), 4))
    return runs(inputs, rng, shared=2 * rng.normal(size=(n, 1))[site], clusters=site)


def masked(n, rng):
    """A third of the points are never observed, and the others with different chances."""
    mask = rng.random((n, POINTS)) < np.r_[1, np.linspace(0.9, 0.3, 7), 0, 0, 0, 0]
    return runs(rng.normal(size=(n, 4)), rng, mask=mask)


def shifted(n, rng, new=False):
    inputs = rng.normal(size=(n, 4)) + np.array([0.7, 0, 0, 0]) * new
    return runs(inputs, rng, weights=np.exp(0.7 * inputs[:, 0]))


KINDS = [
    continuous,
    heavy_tailed,
    discrete,
    discrete_said_to_tie,
    one_common_value,
    rounded,
    replicated,
    clustered,
    masked,
    shifted,
]


def trial(kind, seed):
    rng = np.random.default_rng(seed)
    n, m = SIZES[seed % len(SIZES)]
    guarantee = ("pointwise", "per-location", "simultaneous")[seed % 3]
    calibrated = cd.calibrate(MODEL, kind(n, rng), guarantee=guarantee)
    test = shifted(m, rng, new=True) if kind is shifted else kind(m, rng)
    gross = calibrated.predict(1e6 * (1 + test.inputs), weights=test.weights).unfamiliar
    unlabelled = calibrated.predict(test.inputs, weights=test.weights).unfamiliar
    try:
        metrics = calibrated.evaluate(test)
    except cd.GuaranteeError:  # a lone function with more values than any calibration function
        return unlabelled, unlabelled, False, False, gross
    below, above = (f"is {side} what" in metrics.verdict for side in ("below", "above"))
    return metrics.unfamiliar, unlabelled, below, above, gross


def quiet():
    warnings.simplefilter("ignore", cd.CdeeponetWarning)
    threadpool_limits(1)


if __name__ == "__main__":
    trials, rows = int(sys.argv[1]) if sys.argv[1:] else 6000, []
    titles = ["Flag", "Flag, no labels", "Verdict: below", "Verdict: above", "Gross inputs flagged"]
    with ProcessPoolExecutor(2, initializer=quiet) as pool:
        for kind in KINDS:
            rates = np.mean(list(pool.map(partial(trial, kind), range(trials), chunksize=50)), 0)
            found = {title: f"{rate:.2%}" for title, rate in zip(titles, rates, strict=True)}
            rows.append({"Data": kind.__name__.replace("_", " ")} | found)
    show(rows)
