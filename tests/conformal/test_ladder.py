from fractions import Fraction

import numpy as np
import pytest

from cdeeponet.conformal.ladder import Ladder


@pytest.mark.parametrize("longest", [3, 7, 400], ids=["thirds", "short", "beyond-64-bits"])
@pytest.mark.parametrize("members", [1, 3])
def test_rungs_follow_their_definition_in_exact_arithmetic(longest, members):
    rng = np.random.default_rng(longest)
    scores = rng.normal(size=(30, longest))
    sizes = rng.integers(1, longest + 1, size=30)
    scores[np.arange(longest) >= sizes[:, None]] = np.nan
    masses = sorted(
        (score, Fraction(1, int(size) * members))
        for row, size in zip(scores, sizes, strict=True)
        for score in row[:size]
    )
    expected, total = [], 0
    for score, mass in masses:
        total += mass
        if total >= len(expected) + 1:
            expected.append(score)
    ladder = Ladder.of(scores[..., None], np.arange(30) // members)
    assert ladder.rungs[0].tolist() == [*expected, np.inf]
