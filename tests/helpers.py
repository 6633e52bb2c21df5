import subprocess
import sys

import numpy as np

import cdeeponet as cd


def python(code, *args):
    """The output of code run in a new process."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def noisy(n, points=6, seed=0):
    """Outputs that are the inputs plus noise of deviation 0.1."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(n, points))
    return cd.OperatorData(inputs, None, inputs + 0.1 * rng.normal(size=inputs.shape))


def echo(inputs, coords):
    return inputs


def assert_same_band(a, b):
    for name in ("center", "lower", "upper", "p_values"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))
    assert a.promise == b.promise


def assert_covers(metrics):
    """Coverage of test functions within the range that 99% of exact calibrations give."""
    lowest, highest = metrics.expected_range
    assert lowest <= metrics.promised_coverage <= highest, metrics
