"""The inputs that a question is about: ranges and distributions, or a table of candidates."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet.questions.parameters import Parameters

Quantiles = Callable[[cd.Array], Any]

_CHANCE = 1e-5
"""That runs which are drawn like the inputs would leave so much of them beyond their range."""
_SHARES = (np.arange(2000) + 0.5) / 2000


@dataclass(frozen=True, eq=False)
class Independent:
    """Parameters that each have a distribution of their own."""

    quantiles: list[Quantiles]

    @classmethod
    def stated(
        cls,
        parameters: Parameters,
        inputs: Mapping[str, Any],
        others: "Independent | None" = None,
    ) -> "Independent":
        """Parameters that are not stated are as in `others`. Without those, they are an error,
        unless they have one value in all runs."""
        known = parameters.known
        given = {parameters.called(name): own for name, own in inputs.items()}
        if len(given) < len(inputs):
            raise cd.SettingsError("A parameter is stated twice.")
        varying = compress(parameters.names, np.ptp(known, axis=0) > 0)
        if others is None and (missing := [own for own in varying if own not in given]):
            raise cd.SettingsError(
                f"State a range or a distribution for {', '.join(map(repr, missing))}."
            )
        found = dict(zip(parameters.names, (others or cls.like(known)).quantiles, strict=True))
        for name, own in given.items():
            texts = parameters.categories.get(name)
            found[name] = _among(name, own, texts) if texts else _quantiles_of(name, own)
        return cls([found[name] for name in parameters.names])

    @classmethod
    def like(cls, values: cd.Array) -> "Independent":
        """Each parameter takes the values of its column."""
        return cls([partial(_one_of, np.sort(column)) for column in values.T])

    @classmethod
    def around(cls, parameters: Parameters) -> "Independent":
        """Like the runs, but without gaps, and reaching one gap beyond each end."""
        found = cls.like(values := parameters.known).quantiles
        for place, name in enumerate(parameters.names):
            ordered = np.sort(values[:, place])
            if name not in parameters.categories and len(np.unique(ordered)) > len(ordered) / 2:
                knots = np.r_[
                    ordered[0] - _gap(ordered), ordered, ordered[-1] + _gap(ordered[::-1])
                ]
                found[place] = partial(np.interp, xp=np.linspace(0, 1, len(knots)), fp=knots)
        return cls(found)

    def at(self, cube: cd.Array) -> cd.Array:
        """From points of the unit cube to parameters."""
        shares = cube.clip(1e-12, 1 - 1e-12).T
        return np.column_stack([own(u) for own, u in zip(self.quantiles, shares, strict=True)])

    def drawn(self, count: int, rng: np.random.Generator) -> cd.Array:
        return self.at(rng.random((count, len(self.quantiles))))

    @property
    def evenly(self) -> cd.Array:
        """Each column is spread like its parameter."""
        return self.at(np.tile(_SHARES[:, None], len(self.quantiles)))

    def holds(self, parameters: Parameters, values: cd.Array) -> cd.Array:
        """Whether each row lies within the ranges, and has categories that are drawn."""
        low, high = self.at(np.tile([[0.0], [1.0]], len(self.quantiles)))
        room = 1e-9 * np.maximum(np.abs(low), np.abs(high))
        inside = (low - room <= values) & (values <= high + room)
        for place in map(parameters.names.index, parameters.categories):
            inside[:, place] = np.isin(values[:, place], self.evenly[:, place])
        return np.asarray(inside.all(axis=1))


def are_stated(inputs: Any) -> bool:
    """Whether these are ranges and distributions by name, and not candidates."""
    if not isinstance(inputs, Mapping):
        return False
    return not all(
        hasattr(own, "shape") and np.ndim(own) and len(own) > 2 for own in inputs.values()
    )


def require_within_runs(parameters: Parameters, values: cd.Array) -> None:
    """Raises `GuaranteeError` if more of the values lie beyond the runs than chance explains,
    or if any lies very far beyond."""
    low, high = parameters.known.min(axis=0), parameters.known.max(axis=0)
    drawn = np.count_nonzero(~parameters.runs.trains_only)  # chosen runs need not spread
    room = 1e-6 * np.maximum(np.abs(low), np.abs(high))
    beyond = np.maximum((values < low - room).mean(axis=0), (values > high + room).mean(axis=0))
    unlikely = (1 - beyond) ** min(drawn, len(values) + 20) < _CHANCE
    reach = 10 * (high - low) + room
    far = ((values < low - reach) | (values > high + reach)).any(axis=0)
    for place in np.flatnonzero(unlikely | far):
        name, column = parameters.names[place], values[:, place]
        raise cd.GuaranteeError(
            f"These inputs lie outside the calibrated range: {name} goes from {column.min():.4g} "
            f"to {column.max():.4g}, but in the runs from {low[place]:.4g} to {high[place]:.4g}. "
            "Narrow it, or add runs there."
        )


def _quantiles_of(name: str, stated: Any) -> Quantiles:
    """From a number, a range, a list of values, or a distribution of SciPy."""
    if isinstance(stated, list) and stated and (len(stated) != 2 or isinstance(stated[0], str)):
        with suppress(TypeError, ValueError):
            return partial(_one_of, np.sort(np.asarray_chkfinite(stated, dtype=np.float64)))
    quantiles: Quantiles | None = getattr(stated, "ppf", getattr(stated, "icdf", None))
    ends = (stated, stated) if isinstance(stated, Real) else stated
    is_pair = isinstance(ends, Sequence | np.ndarray) and len(ends) == 2
    if is_pair and all(isinstance(end, Real) for end in ends) and ends[0] <= ends[1]:
        quantiles = partial(np.interp, xp=[0, 1], fp=ends)
    try:
        if quantiles and np.isfinite(quantiles(_SHARES)).all():
            return quantiles
    except TypeError:  # as for a distribution that lacks its parameters
        pass
    raise cd.SettingsError(
        f"{name} needs a number, a range (low, high), a list of values or a valid distribution of "
        f"scipy.stats; got {stated!r}."
    )


def _among(name: str, stated: Any, texts: tuple[str, ...]) -> Quantiles:
    """Each of the stated categories is as likely, so one that is stated twice counts twice."""
    numbers = []
    for own in np.atleast_1d(stated).tolist():
        if (found := toolkit.Finder(texts).get(str(own).removesuffix(".0"))) is None:
            raise cd.SettingsError(toolkit.unknown(f"category of {name},", own, texts))
        numbers.append(texts.index(found))
    if not numbers:
        raise cd.SettingsError(f"{name} needs at least one of {', '.join(texts)}.")
    return partial(_one_of, np.sort(numbers))


def _one_of(ordered: cd.Array, shares: cd.Array) -> cd.Array:
    return np.asarray(ordered[(shares * len(ordered)).astype(int)])


def _gap(ordered: cd.Array) -> float:
    """The usual distance between neighbours at the start. It stops short of 0."""
    count = min(5, len(ordered) - 1)
    gap = abs(ordered[count] - ordered[0]) / max(count, 1)
    return float(min(gap, abs(ordered[0]) / 2) if abs(ordered[count]) > abs(ordered[0]) else gap)
