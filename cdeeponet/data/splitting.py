"""Cutting functions into parts without separating those that belong together."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

from cdeeponet.data.arrays import Array, whole_number
from cdeeponet.errors import SettingsError


def number_by_appearance(labels: Array) -> Array:
    """0 for the first label met, 1 for the next new one, and so on."""
    ordered = np.sort(labels)
    if (ordered[1:] != ordered[:-1]).all():  # the usual case, and much quicker
        return np.arange(len(labels))
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def merge(first: Array, second: Array) -> Array:
    """Two numberings as one, in which rows that share either number share the new one."""
    from scipy import sparse  # slow to import

    n = len(first)
    links = sparse.coo_array((np.ones(n), (first, n + second)), shape=(2 * n, 2 * n))
    return number_by_appearance(
        sparse.csgraph.connected_components(links, directed=False)[1][first]
    )


def fixed_rng(purpose: str) -> np.random.Generator:
    """The same numbers on every call. A small seed would not do: the user's data may have been
    drawn from it, and a choice among that data would then depend on its values."""
    return np.random.default_rng(list(purpose.encode()))


def shuffled(units: Array, seed: int) -> Array:
    """Each row's place in a random order of the units."""
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    return rng.permutation(int(units.max()) + 1)[units]


def split_rows(units: Array, sizes: Sequence[float], seed: int, shuffle: bool) -> list[Array]:
    """The rows of each part. Whole units are dealt out, whatever their size.

    Cutting by the number of units, not of functions, keeps the units of all parts exchangeable.
    """
    count = int(units.max()) + 1
    ends = np.rint(np.cumsum(_shares(sizes, len(units))) * count).astype(int)
    if (np.diff(ends, prepend=0) < 1).any():
        repeats = f" ({count} independent ones)" if count < len(units) else ""
        raise SettingsError(
            f"Splitting {len(units)} functions{repeats} as {tuple(sizes)} leaves a part empty."
        )
    place = shuffled(units, seed) if shuffle else units
    order = np.argsort(place, kind="stable")
    return np.split(order, np.searchsorted(place[order], ends))[:-1]


def split_rows_but(
    marked: Array, units: Array, sizes: Sequence[float], seed: int, shuffle: bool
) -> list[Array]:
    """As `split_rows` for the units without a marked row. The others join the first part."""
    if not marked.any():
        return split_rows(units, sizes, seed, shuffle)
    marked = np.isin(units, units[marked])
    if not len(free := np.flatnonzero(~marked)):
        raise SettingsError("Every function is marked trains_only, so none can be set aside.")
    first, *others = split_rows(number_by_appearance(units[free]), sizes, seed, shuffle)
    return [np.r_[free[first], np.flatnonzero(marked)], *(free[rows] for rows in others)]


def split_in_time(places: Array, sizes: Sequence[float]) -> list[Array]:
    """The rows of consecutive parts. Each but the last gives up its latest row, as a gap."""
    order = np.argsort(places)
    *earlier, last = split_rows(np.arange(len(places)), sizes, seed=0, shuffle=False)
    if any(len(rows) < 2 for rows in earlier):
        raise SettingsError(f"{len(places)} windows are too few to split as {tuple(sizes)}.")
    return [*(order[rows[:-1]] for rows in earlier), order[last]]


def _shares(sizes: Sequence[float], total: int) -> Array:
    if not sizes or not all(isinstance(size, Real) and size > 0 for size in sizes):
        raise SettingsError(f"split takes positive fractions or counts; got {tuple(sizes)}.")
    shares = np.array([s / total if isinstance(s, Integral) else s for s in sizes], dtype=float)
    if shares.sum() > 1 + 1e-9:
        raise SettingsError(f"{tuple(sizes)} asks for more than the {total} functions there are.")
    return shares
