from bisect import bisect_left
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest

import cdeeponet as cd
from cdeeponet.conformal.rank import rank
from cdeeponet.conformal.sorted_scores import SortedScores


def ragged(longest, even):
    rng = np.random.default_rng(longest)
    scores = rng.normal(size=(30, longest))
    sizes = np.full(30, longest) if even else rng.integers(1, longest + 1, size=30)
    scores[np.arange(longest) >= sizes[:, None]] = np.nan
    return scores, sizes


def definition(scores, sizes, members):
    """The threshold for a level, in exact arithmetic."""
    pairs = sorted(
        (score, Fraction(1, int(size) * members))
        for row, size in zip(scores, sizes, strict=True)
        for score in row[:size]
    )
    values, masses = [*(v for v, _ in pairs), np.inf], list(accumulate(m for _, m in pairs))
    return lambda mass: values[bisect_left(masses, mass)]


@pytest.mark.parametrize("longest", [3, 7, 400], ids=["thirds", "short", "beyond-64-bits"])
@pytest.mark.parametrize("members", [1, 3])
@pytest.mark.parametrize("even", [True, False])
def test_thresholds_follow_their_definition_in_exact_arithmetic(longest, members, even):
    scores, sizes = ragged(longest, even)
    n, expected = 30 // members, definition(scores, sizes, members)
    found = SortedScores.of(scores[..., None], np.arange(30) // members)
    for alpha in ["0.01", "0.05", "0.0537", "0.1", "0.123", "0.5", "0.999"]:
        assert found.threshold(float(alpha)) == expected((n + 1) * (1 - Fraction(alpha)))
    assert found.threshold(0.4, delta=0.2) == expected(rank(n, 0.4, 0.2, averaged=True))


def test_a_level_with_many_digits_lies_between_its_own_threshold_and_the_next_short_levels():
    scores, sizes = ragged(400, even=True)
    expected = definition(scores, sizes, 1)
    found = SortedScores.of(scores[..., None], np.arange(30))
    for alpha in np.random.default_rng(0).uniform(0.1, 0.9, 50):
        own, short = (expected(31 * (1 - Fraction(a))) for a in (alpha, alpha - 0.001))
        assert own <= found.threshold(alpha) <= short


@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 40)], ids=["plain", "weighted"])
def test_the_file_does_not_grow_with_the_number_of_scores(weights, tmp_path):
    outputs = np.random.default_rng(0).normal(size=(40, 100_000))
    zero = cd.wrap(lambda u: np.zeros((len(u), 100_000)))
    data = cd.OperatorData(np.arange(40), None, outputs, weights=weights)
    cd.calibrate(zero, data).save(tmp_path / "m.zarr.zip")
    assert (tmp_path / "m.zarr.zip").stat().st_size < 100_000
