import numpy as np
import pytest

import cdeeponet as cd
from cdeeponet.conformal.rank import calibration_size, rank

RANKS = [
    (149, 0.18, 123),
    (24, 0.44, 14),
    (99, 0.29, 71),
    (9, 0.3, 7),
    (9, 1 - 0.9, 9),
    (99, np.float32(0.01), 99),
    (19, 0.05, 19),
    (18, 0.05, 19),
]


@pytest.mark.parametrize(("n", "alpha", "k"), RANKS)
@pytest.mark.filterwarnings("ignore:The band is infinite")
def test_the_band_is_the_kth_score(n, alpha, k):
    scores = np.random.default_rng(0).permutation(n) + 1.0
    data = cd.OperatorData(np.arange(n), None, scores)
    calibrated = cd.calibrate(cd.wrap(lambda inputs, coords: 0.0 * inputs), data)
    band = calibrated.predict([5], alpha=alpha)
    assert rank(n, alpha) == k
    assert band.upper[0] == pytest.approx(k if k <= n else np.inf, rel=1e-14)


@pytest.mark.parametrize("alpha", [0.5, 0.3, 0.1, 1 - 0.9, 0.05, 0.013, 1e-4])
def test_the_size_that_is_asked_for_is_the_smallest_with_a_finite_band(alpha):
    n = calibration_size(alpha)
    assert rank(n, alpha) <= n
    assert rank(n - 1, alpha) > n - 1


@pytest.mark.parametrize("alpha", [0, 1, -0.1, 5, float("nan"), "0.1", None, True])
def test_alpha_outside_the_open_interval_is_refused(alpha):
    with pytest.raises(cd.SettingsError, match="between 0 and 1"):
        rank(10, alpha)
