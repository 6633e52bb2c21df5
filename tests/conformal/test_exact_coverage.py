"""Leave each of n + 1 arbitrary functions out in turn, and count: no sampling error."""

import math
from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import cdeeponet as cd


@given(
    st.lists(st.lists(st.integers(-20, 20), min_size=1, max_size=5), min_size=5, max_size=12),
    st.sampled_from([1e-30, 0.1, 1.0, 1e30]),
    st.sampled_from(["0.2", "0.3", "0.5", "0.75"]),
)
def test_pointwise_coverage_meets_both_bounds(rows, scale, alpha):
    outputs = np.array([row + [np.nan] * (5 - len(row)) for row in rows]) * scale
    data = cd.OperatorData(np.arange(len(rows)), None, outputs, mask=~np.isnan(outputs))
    zero = cd.wrap(lambda inputs, coords: np.zeros((len(inputs), 5)))
    total, jumps = 0, {}
    for i, row in enumerate(rows):
        calibrated = cd.calibrate(zero, data[np.arange(len(rows)) != i])
        band = calibrated.predict([i], alpha=float(alpha))
        total += Fraction(int(band.contains(outputs[i]).sum()), len(row))
        for value in row:
            jumps[abs(value)] = jumps.get(abs(value), 0) + Fraction(1, len(row))
    k = math.ceil(len(rows) * (1 - Fraction(alpha)))
    assert k <= total < k + 1 + max(jumps.values())
