"""How many of a study's runs calibrate, and which."""

import math
from dataclasses import dataclass

import numpy as np

from cdeeponet.conformal.rank import advice_on_alpha, calibration_size, exact
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.repeats import IF_TIES, TIES
from cdeeponet.errors import GuaranteeError

FEW_RUNS = 500
"""With no more than these, every run counts: `run` keeps none for a test, and a closed form is
solved for all of them."""
_FEWEST_IN_TRAINING = 5
_LARGEST_SHARE = 0.4
_STRAY_REPEATS = 0.05
_RISK = 1e-3
"""That missing values leave a channel too few calibration functions."""


@dataclass(frozen=True)
class Allotment:
    """How runs are shared out between training and calibration, for a level."""

    alpha: float
    delta: float | None
    averaged: bool
    """Whether a unit can keep the promise in part."""
    generous: bool
    """Whether each calibration function is worth less than one, or more certainty is wanted."""

    @classmethod
    def of(
        cls,
        data: OperatorData,
        scorer: Scorer,
        alpha: float,
        delta: float | None,
        shifted: bool = False,
    ) -> "Allotment":
        data = without_stray_repeats(data)
        is_single = len(data.representatives) == len(data)
        averaged = not is_single or (scorer.guarantee.averaged and not scorer.functional)
        is_weighted = data.weights is not None or shifted
        return cls(alpha, delta, averaged, is_weighted or not is_single or delta is not None)

    @property
    def fewest_in_calibration(self) -> int:
        """One more than a finite band needs, so that each can be left out in turn."""
        return calibration_size(self.alpha, self.delta, self.averaged) + 1

    def calibration_units(self, units: int) -> int:
        """About √(N / α) of N: the band's excess falls as 1 / (n α), and the error that training
        loses grows as n / N. A multiple of the fewest wastes least in rounding the rank."""
        wanted = math.sqrt(units / exact(self.alpha)) * (2 if self.generous else 1)
        step = self.fewest_in_calibration
        return step * max(1, int(min(wanted, _LARGEST_SHARE * units) / step))

    def parts(self, data: OperatorData, seed: int) -> tuple[OperatorData, OperatorData]:
        """The functions that train, and those that calibrate, drawn at random from each group.

        Raises `GuaranteeError` if there are too few.
        """
        data = without_stray_repeats(data)
        if data.trains_only.any():
            return self._parts_of_marked(data, seed)
        groups = {group: data[rows] for group, rows in rows_by_group(data.groups).items()}
        counts = {group: len(own.representatives) for group, own in groups.items()}
        shares = {}
        for group, count in counts.items():
            self._require_enough(data, count, group)
            wanted = self.calibration_units(count)
            shares[group] = max(wanted, self._despite_gaps(groups[group], wanted)) / count
        if len(groups) == 1 or sum(counts.values()) > len(data.representatives):
            # A unit that spans groups must stay whole, so the groups are not dealt out apart.
            train, cal = data.split(1 - max(shares.values()), max(shares.values()), seed=seed)
            return train, cal
        drawn = [own.split(1 - shares[g], shares[g], seed=seed)[1] for g, own in groups.items()]
        calibrates = np.isin(data.places, np.concatenate([own.places for own in drawn]))
        train, cal = data[~calibrates], data[calibrates]
        train.dealt_together = cal.dealt_together = max(own.dealt_together for own in drawn)
        return train, cal

    def _parts_of_marked(self, data: OperatorData, seed: int) -> tuple[OperatorData, OperatorData]:
        """Only functions without the mark calibrate: all of them, unless there are plenty."""
        is_free = ~np.isin(data.units, data.units[data.trains_only])
        if (free := len(np.unique(data.units[is_free]))) < self.fewest_in_calibration:
            raise GuaranteeError(
                f"alpha={self.alpha} needs at least {self.fewest_in_calibration} independent runs "
                f"that are not marked trains_only, but there are {free}. Add some that are drawn "
                "at random."
            )
        wanted = self.calibration_units(len(data.representatives))
        if wanted >= free or data.groups is not None or data.masked:
            return data[~is_free], data[is_free]
        train, cal = data.split(1 - wanted / free, wanted / free, seed=seed)
        return train, cal

    def _despite_gaps(self, data: OperatorData, wanted: int) -> int:
        """So many units are nearly sure to hold enough values of each channel that some lack. A
        channel that half of them lack is not allowed for."""
        units = len(data.representatives)
        if not data.masked or units > 10 * FEW_RUNS:
            return wanted
        from scipy.stats import hypergeom  # slow to import

        seen = np.concatenate([block.observed.any(axis=1) for block in data.blocks()])
        sizes = np.arange(wanted, units - _FEWEST_IN_TRAINING + 1)
        found = [wanted]
        for having in {len(np.unique(data.units[own])) for own in seen.T}:
            too_few = hypergeom.cdf(self.fewest_in_calibration - 2, units, having, sizes)
            enough = sizes[too_few < _RISK]
            found += enough[:1].tolist() if having > units / 2 else []
        return max(found)

    def _require_enough(self, data: OperatorData, units: int, group: str | None) -> None:
        if units >= self.fewest_in_calibration + _FEWEST_IN_TRAINING:
            return
        level = f"alpha={self.alpha}" + (f" with delta={self.delta}" if self.delta else "")
        where = "" if group is None else f" in group {group!r}"
        smallest = advice_on_alpha(units - _FEWEST_IN_TRAINING - 1, self.delta, self.averaged)
        advice = f" {IF_TIES}" if data.has_replicates and not data.equal_inputs else ""
        if data.clusters is not None:
            where += ", since a cluster counts once"
        raise GuaranteeError(
            f"{level} needs at least {self.fewest_in_calibration + _FEWEST_IN_TRAINING} "
            f"independent runs ({self.fewest_in_calibration} to calibrate and "
            f"{_FEWEST_IN_TRAINING} to train), but there are {units}{where}. {smallest}{advice}"
        )


def without_stray_repeats(data: OperatorData) -> OperatorData:
    """Of few runs among which a few repeat an input, the first run of each input.

    To serve both readings of equal inputs would cost them far more than those repeats are worth.
    """
    repeats = len(data) - len(data.representatives)
    is_stray = 0 < repeats <= _STRAY_REPEATS * len(data) and len(data) <= FEW_RUNS
    if not is_stray or data.clusters is not None or data.equal_inputs == TIES:
        return data
    return data[data.representatives]
