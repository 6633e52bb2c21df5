"""The rank rule, in exact arithmetic. Every guarantee goes through it."""

import math
from fractions import Fraction
from numbers import Real

from cdeeponet.errors import SettingsError


def exact(level: float, name: str = "alpha") -> Fraction:
    """The fraction that the user meant: `1 - 0.9` is 1/10, and so is `float32(0.1)`."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise SettingsError(f"{name} must be a number strictly between 0 and 1; got {level!r}.")
    written = Fraction(str(level))
    simple = written.limit_denominator(10**6)
    return simple if 0 < simple < 1 and abs(simple - written) <= 1e-15 else written


def rank(n: int, alpha: float) -> int:
    """k = ⌈(n + 1)(1 - α)⌉. Above `n`, no finite band keeps the promise."""
    return math.ceil((n + 1) * (1 - exact(alpha)))


def calibration_size(alpha: float) -> int:
    """The fewest calibration functions that give a finite band."""
    return math.ceil(1 / exact(alpha)) - 1
