"""The rank rule, in exact arithmetic. Every guarantee goes through it."""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import lru_cache
from numbers import Real

from cdeeponet.errors import SettingsError

Level = float | Fraction
_LEVELS = [number / 10**digits for digits in range(7, 1, -1) for number in range(10, 100)]


def exact(level: Level, name: str = "alpha") -> Fraction:
    """The fraction that the user meant: `1 - 0.9` is 1/10, and so is `float32(0.1)`."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise SettingsError(f"{name} must be a number strictly between 0 and 1; got {level!r}.")
    return _simplest(str(level))


@lru_cache
def _simplest(text: str) -> Fraction:
    written = Fraction(text)
    simple = written.limit_denominator(10**6)
    return simple if 0 < simple < 1 and abs(simple - written) <= 1e-15 else written


def rank(n: int, alpha: Level, delta: Level | None = None, averaged: bool = False) -> int:
    """Which of `n` sorted scores to take. Above `n`, no finite band keeps the promise.

    k = ⌈(n + 1)(1 - α)⌉, or with δ the least k with BinomCDF(k - 1; n, 1 - α) ≥ 1 - δ. Where
    coverage is `averaged` over several values of a unit, Bentkus's inequality asks for δ / e.
    """
    level = 1 - exact(alpha)
    if delta is None:
        return math.ceil((n + 1) * level)
    risk = exact(delta, "delta") / (Fraction(math.e) if averaged else 1)
    return bisect_left(range(n + 1), True, lo=1, key=lambda k: _tail_is_within(n, k, level, risk))


def required_mass(n: int, alpha: Level, delta: Level | None, averaged: bool) -> Fraction:
    """What Σ F_i(t) must reach at the threshold t, F_i being unit i's share of scores ≤ t.

    It is the rank, but where a unit's coverage is `averaged` (n + 1)(1 - α) is not rounded up.
    """
    if averaged and delta is None:
        return (n + 1) * (1 - exact(alpha))
    return Fraction(rank(n, alpha, delta, averaged))


def _tail_is_within(n: int, k: int, level: Fraction, risk: Fraction) -> bool:
    """Whether P(Binomial(n, level) ≥ k) ≤ risk."""
    from scipy.special import betainc  # slow to import

    tail = betainc(k, n - k + 1, float(level))
    if math.isclose(tail, risk, rel_tol=1e-11):  # too close for floats to call
        tail = sum(math.comb(n, j) * level**j * (1 - level) ** (n - j) for j in range(k, n + 1))
    return bool(tail <= risk)


def calibration_size(alpha: Level, delta: Level | None = None, averaged: bool = False) -> int:
    """The fewest calibration functions that give a finite band."""

    def enough(n: int) -> bool:
        return rank(n, alpha, delta, averaged) <= n

    most = next((2**power for power in range(62) if enough(2**power)), 2**62)
    return bisect_left(range(most), True, key=enough)


def advice_on_alpha(units: int, delta: Level | None = None, averaged: bool = False) -> str:
    """A sentence on what so many calibration units allow, to two digits."""
    place = bisect_left(
        _LEVELS, True, key=lambda own: calibration_size(own, delta, averaged) <= units
    )
    if place == len(_LEVELS):
        return "These allow no alpha."
    return f"The smallest alpha that these allow is {_LEVELS[place]:g}."
