"""Figures that cost no test set: each calibration function gets its band from the others."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from cdeeponet.conformal.allotment import without_stray_repeats
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.calibration import rule_for
from cdeeponet.conformal.full import Full, FullLeftOut
from cdeeponet.conformal.rank import exact
from cdeeponet.conformal.rule import Law, Request, Thresholds
from cdeeponet.conformal.scored import Scored
from cdeeponet.conformal.shift import Shifted
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.stored import view
from cdeeponet.errors import CdeeponetWarning, GuaranteeError
from cdeeponet.operators.remembering import remembering

_MOST_SINGLY, _PARTS = 100, 10
"""Beyond so many units, they are left out in so many parts."""
_OTHER_FUNCTIONS = (
    "These functions do not hold those that calibrated this model. Pass the data that it was made "
    "from, or use evaluate for new functions."
)


@dataclass(frozen=True, eq=False)
class SplitLeftOut(Thresholds):
    """For the calibration functions themselves: the threshold that each gets from the others."""

    leaves_out = True

    whole: Split | Shifted
    without: list[Thresholds]
    """The rule without each part."""
    part_of: dict[int, int]
    """By fingerprint."""
    sizes: Array
    """The units in each part."""

    @property
    def groups(self) -> list[str]:
        return self.whole.groups

    def thresholds(self, request: Request) -> Array:
        parts = np.array([self.part_of[own] for own in request.query.fingerprints.tolist()])
        whole = self.whole.thresholds(request)
        q = np.empty((len(parts), whole.shape[1]))
        with warnings.catch_warnings(action="ignore", category=CdeeponetWarning):
            for part in np.unique(parts):
                rows = np.flatnonzero(parts == part)
                asked = replace(request.take(rows), alpha=self._alpha_without(part, request))
                q[rows] = self.without[part].thresholds(asked)
        return np.where(np.isinf(q), whole, q)  # where the others are too few for the level

    def _alpha_without(self, part: int, request: Request) -> float:
        """At which m of n units aim at the same share of their scores, (1 - α)(n + 1) / n, as all
        do. At α itself, 19 of 20 would take their very largest score."""
        if request.delta is not None:
            return request.alpha
        n, m = self.sizes.sum(), self.sizes.sum() - self.sizes[part]
        return float(1 - (1 - exact(request.alpha)) * Fraction(int((n + 1) * m), int(n * (m + 1))))

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        return self.whole.promise(claim, request)

    def law(self, request: Request) -> Law:
        return self.whole.law(request)

    def state(self) -> dict[str, Any]:
        return self.whole.state()


def left_out(calibrated: Calibrated, data: OperatorData) -> tuple[Calibrated, OperatorData]:
    """The calibration functions among these, and a model that answers for them alone."""
    data, rule = calibrated.aligned(data), calibrated.rule
    if not isinstance(rule, Full | Split | Shifted):
        raise GuaranteeError("After CV+ or an update, only new functions can evaluate a model.")
    for given in (without_stray_repeats(data), data):
        if isinstance(rule, Full):  # the sample knows of those that diverged, too
            known = np.r_[rule.fingerprints, calibrated.sample.inputs]
            calibrates = np.isin(given.query.fingerprints, known)
        else:
            calibrates = ~calibrated.operator.origin.has_trained_on(given)
        if calibrates.any() and calibrated.sample.found_in(cal := given[calibrates]):
            break
    else:
        raise GuaranteeError(_OTHER_FUNCTIONS)
    if isinstance(rule, Full):
        return replace(calibrated, rule=FullLeftOut(**vars(rule))), cal
    calibrated = replace(calibrated, operator=remembering(calibrated.operator))
    return replace(calibrated, rule=_without_each_part(calibrated, rule, cal)), cal


def _without_each_part(
    calibrated: Calibrated, rule: Split | Shifted, cal: OperatorData
) -> SplitLeftOut:
    operator, scorer = calibrated.operator, calibrated.scorer
    scored, ratio = Scored.of(operator, cal, scorer.score, scorer), getattr(rule, "ratio", None)
    # Equal inputs are left out together, since a band is asked for by its input.
    _, first, same = np.unique(cal.query.fingerprints, return_index=True, return_inverse=True)
    units = np.unique(cal.units[first][same], return_inverse=True)[1]
    parts = units if units.max() < _MOST_SINGLY else units % _PARTS
    if not parts.any():
        raise GuaranteeError("Leaving one out needs calibration functions with different inputs.")
    without = []
    for part in range(parts.max() + 1):
        rows = np.flatnonzero(parts != part)
        worst = None if scored.worst is None else scored.worst[rows]
        others = replace(scored, scores=view(scored.scores, rows), worst=worst)
        without.append(rule_for(operator, cal[rows], others, ratio))
    part_of = dict(zip(cal.query.fingerprints.tolist(), parts.tolist(), strict=True))
    return SplitLeftOut(
        rule, without, part_of, np.bincount(parts[cal.representatives], minlength=len(without))
    )
