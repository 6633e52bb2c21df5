"""When two names are the same name, and which columns are numbered parts of one thing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from cdeeponet.data.arrays import Array
from cdeeponet.errors import DataError

_NUMBERED = re.compile(r"(\D*?)[ _=@\[(]*(-?\d+[.,]?\d*(?:e[-+]?\d+)?)[\])]?(\D*)", re.IGNORECASE)
_UNITS = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]$")


class Numbered(NamedTuple):
    """The parts of a name such as u3, t=0.5 or 400 nm."""

    stem: str
    number: float
    suffix: str


def folded(text: object) -> str:
    """Without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


@lru_cache(2**16)
def numbered(name: str) -> Numbered | None:
    if (match := _NUMBERED.fullmatch(name)) is None:
        return None
    return Numbered(match[1], float(match[2].replace(",", ".")), match[3].strip())


def series_among(names: Iterable[str]) -> dict[str, list[str]]:
    """Numbered names by what they share: f1, f2, u1 and mass give f and u."""
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    spelled: dict[tuple[str, str], Numbered] = {}
    for name in names:
        if parts := numbered(name):
            key = (folded(parts.stem), folded(parts.suffix))
            members[key].append(name)
            spelled.setdefault(key, parts)
    stems = [stem for stem, _ in members]
    found = {}
    for key, (stem, _, suffix) in spelled.items():
        by_stem_alone = stem and stems.count(key[0]) == 1
        found[stem if by_stem_alone else stem + suffix] = members[key]
    return found


class Finder:
    """Finds a name among others as it is spelt, or else in any letter case.

    A name without units, `mass`, also finds one with them, `mass [kg]`, and the reverse.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)
        self._alike: dict[object, list[str]] = defaultdict(list)

    def get(self, name: str) -> str | None:
        """None if there is no such name. Raises `DataError` if there are several."""
        if name in self.names:
            return name
        if not self._alike:
            for own in self.names:
                self._alike[_key(own)].append(own)
        alike = self._alike.get(_key(name), [])
        found = [own for own in alike if folded(own) == folded(name)] or alike
        found = [own for own in found if same_units(_units_in(own), _units_in(name))]
        if len(found) > 1:
            raise DataError(f"{name!r} may mean any of {', '.join(map(repr, found))}.")
        return found[0] if found else None


def same_units(ours: str | None, theirs: str | None) -> bool:
    """True if either is unknown. Letter case matters only between mega and milli."""
    if not (ours and theirs):
        return True
    mega_and_milli = {ours[0], theirs[0]} == {"M", "m"} and ours[1:] == theirs[1:] != ""
    return folded(ours).replace(" ", "") == folded(theirs).replace(" ", "") and not mega_and_milli


def listed(names: Sequence[object] | Array, most: int = 8) -> str:
    """For a message: the first few, and how many more there are."""
    shown = [f'"{name}"' if "," in str(name) else str(name) for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")


def _units_in(name: str) -> str | None:
    """Brackets around a number, as in u[3], hold no units."""
    match = _UNITS.search(name)
    return match[1] if match and match.start() and re.search(r"[^\d.,+-]", match[1]) else None


def _key(name: str) -> object:
    bare = folded(_UNITS.sub("", name) if _units_in(name) else name)
    return numbered(bare) or bare
