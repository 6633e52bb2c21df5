"""Which columns of a wide table are samples of one function, and which stand alone."""

from collections.abc import Sequence

import numpy as np

from cdeeponet.data.arrays import Array, evenly_spaced
from cdeeponet.data.labelled import Axis
from cdeeponet.data.matching import numbered, series_among

_FEWEST_SAMPLES = 3
_SHORT, _LONG = 16, 64
"""Up to so many columns, and beyond, separate quantities are likely, and unlikely."""
_VALUES = 2**15


def series_of(names: Sequence[str]) -> dict[str, list[str]]:
    """The numbered columns that are enough to be a function, by their stem."""
    return {stem: own for stem, own in series_among(names).items() if len(own) >= _FEWEST_SAMPLES}


def axis_of(names: Sequence[str]) -> Axis:
    """The numbers in a header such as t=0, t=0.5 are coordinates, unless they only count."""
    parts = [part for name in names if (part := numbered(name))]
    ticks = np.array([part.number for part in parts])
    counts = len(ticks) and ticks[0] in (0, 1) and (np.diff(ticks) == 1).all()
    if len(np.unique(ticks)) < len(names) or counts:
        return Axis()
    stem = parts[0].stem if "=" in names[0] else ""
    return Axis(stem.split()[-1] if stem else "", ticks)


def has_coordinates(names: Sequence[str]) -> bool:
    """Whether the header leaves no doubt: it has bare numbers, t=0.5, or fractions."""
    parts = [part for name in names if (part := numbered(name))]
    return "=" in names[0] or not parts[0].stem or any(part.number % 1 for part in parts)


def differ_in_size(values: Array) -> bool:
    """Whether `(N, columns)` values are too unlike to share one scale.

    The samples of a function change in size gradually, or at least where they are small.
    """
    sample = values[evenly_spaced(len(values), max(50, _VALUES // values.shape[1]))]
    sample = sample[:, np.isfinite(sample).any(axis=0)]
    median = np.median if np.isfinite(sample).all() else np.nanmedian
    with np.errstate(invalid="ignore"):  # of runs with infinite values
        deviations = median(np.abs(sample - median(sample, axis=0)), axis=0)
    varying = deviations > 0
    if varying.sum() < 2 or len(sample) < 3:
        return False
    magnitudes = median(np.abs(sample), axis=0) + deviations
    return _are_unlike(deviations[varying]) or _are_unlike(magnitudes[varying])


def _are_unlike(sizes: Array) -> bool:
    if len(sizes) <= _SHORT and sizes.max() > 100 * sizes.min():
        return True
    larger, smaller = np.maximum(sizes[1:], sizes[:-1]), np.minimum(sizes[1:], sizes[:-1])
    jump = 10 if len(sizes) <= _LONG else 1000
    return bool(((larger > jump * smaller) & (larger > sizes.max() / 10)).any())
