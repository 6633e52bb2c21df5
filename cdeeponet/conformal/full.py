"""Full conformal prediction for a kernel ridge regression, in which calibration functions train."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.conformal.posterior import (
    Posterior,
    left_out_posteriors,
    posterior_of,
    reach_of_all_values,
    reaches,
)
from cdeeponet.conformal.rank import advice_on_alpha, calibration_size, rank
from cdeeponet.conformal.rule import Ends, Law, Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.scoring import EPSILON
from cdeeponet.conformal.split import Split
from cdeeponet.data.arrays import Array
from cdeeponet.data.query import Query
from cdeeponet.data.tensors import library_of
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.operators.operator import Operator, Tensors
from cdeeponet.operators.solvable import Regression, Solvable

_DELTA = (
    "No guarantee is known for a full-conformal band with delta=. Give delta to fit_and_calibrate, "
    "or --delta to run, which then keeps calibration functions apart."
)


@dataclass(frozen=True, eq=False)
class Full(Rule):
    """The band holds every value whose score would be at most the k-th calibration score."""

    fingerprints: Array
    """Of the calibration functions among those of the solution, in which they come last."""
    solved: Array
    """`(functions, C)`: whether each was solved for in each channel."""
    diverged: Array
    """`(C,)`: so many calibration functions were not, and have an infinite score. Any others were
    not observed."""
    split: Split
    """Their scores before they were solved for, from which online updates start."""

    @property
    def counts(self) -> Array:
        """`(C,)`: the calibration functions that have a score."""
        return np.asarray(self.solved.sum(axis=0) + self.diverged)

    def bands(self, operator: Operator, scorer: Scorer, request: Request) -> Iterator[Ends]:
        (solved,) = operator.parts  # whose spread plays no part
        assert isinstance(solved, Solvable)
        self._check(request)
        for query in request.query.pieces(scorer.blocks(operator, request.query)):
            yield self._ends(solved, scorer, query, request)

    def _ends(self, operator: Solvable, scorer: Scorer, query: Query, request: Request) -> Ends:
        center = scorer.predict(operator, query).center
        lower, upper = np.empty((2, *center.shape))
        pairs = zip(_with_channels(operator), operator.covariances(query), strict=True)
        for (regression, channels), covariances in pairs:
            posterior = posterior_of(regression, len(self.fingerprints), *covariances)
            outer = self._outer(channels.start, request)
            lower[..., channels], upper[..., channels] = _sides(
                regression, posterior, outer, request
            )
        return center, np.minimum(lower, center), np.maximum(upper, center)

    def on_tensors(
        self, operator: Operator, scorer: Scorer, request: Request, inputs: Tensors
    ) -> Ends:
        (solved,), domain = operator.parts, request.query.domain
        assert isinstance(solved, Solvable)
        center = solved.on_tensors(inputs, domain).center
        library, sides = library_of(center), []
        pairs = zip(
            _with_channels(solved), solved.covariances_on_tensors(inputs, domain), strict=True
        )
        for (regression, channels), covariances in pairs:
            posterior = posterior_of(regression, len(self.fingerprints), *covariances)
            sides.append(
                _sides(regression, posterior, self._outer(channels.start, request), request)
            )
        lower, upper = (library.concatenate(own, axis=2) for own in zip(*sides, strict=True))
        return center, library.minimum(lower, center), library.maximum(upper, center)

    def _outer(self, channel: int, request: Request, left_out: int = 0) -> int:
        """The k-th smallest score is this one from the top of those that are finite."""
        count = int(self.counts[channel]) - left_out
        return count + 1 - rank(count, request.alpha) - int(self.diverged[channel])

    def _check(self, request: Request) -> None:
        if request.delta is not None:
            raise GuaranteeError(_DELTA)
        if request.weights is not None:
            raise GuaranteeError("weights= needs a calibration whose functions had weights too.")
        fewest = int(self.counts.min())
        if fewest < (needed := calibration_size(request.alpha)):
            warn(
                f"The band is infinite: alpha={request.alpha} needs at least {needed} calibration "
                f"functions, but there are {fewest}. {advice_on_alpha(fewest)}"
            )
        elif any(self._outer(channel, request) < 1 for channel in range(len(self.diverged))):
            warn("The band is infinite for an output in which too many calibration runs diverged.")

    def promise(self, claim: Callable[[str], str], request: Request) -> str:
        return self.split.promise(claim, request)

    def law(self, request: Request) -> Law:
        levels = [min(1.0, rank(n, request.alpha) / (n + 1)) for n in self.counts.tolist()]
        is_wider = _seeks_out_points(request) or self.diverged.any()
        return Law(min(levels), 1.0 if is_wider else max(levels), max(1, int(self.counts.min())))

    def state(self) -> dict[str, Any]:
        return {
            "kind": "full",
            "fingerprints": self.fingerprints,
            "solved": self.solved,
            "diverged": self.diverged,
            "split": self.split.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Full":
        split = Split.restore(state["split"])
        return cls(state["fingerprints"], state["solved"], state["diverged"], split)


class FullLeftOut(Full):
    """For the calibration functions themselves: the band that each gets from the others."""

    leaves_out = True

    def _ends(self, operator: Solvable, scorer: Scorer, query: Query, request: Request) -> Ends:
        center, lower, upper = super()._ends(operator, scorer, query, request)
        same = query.fingerprints[:, None] == self.fingerprints
        for regression, channels in _with_channels(operator):
            rows, places = np.nonzero(same & self.solved[:, channels.start])
            posteriors = left_out_posteriors(regression, len(self.fingerprints), places)
            # Where the others are one too few for the level, their widest band stands in.
            outer = max(
                self._outer(channels.start, request, 1),
                min(1, self._outer(channels.start, request)),
            )
            for row, posterior in zip(rows, posteriors, strict=True):
                at = slice(row, row + 1), slice(None), channels
                center[at] = regression.outputs(posterior.mean)
                lower[at], upper[at] = _sides(regression, posterior, outer, request)
        return center, lower, upper


def _with_channels(operator: Solvable) -> Iterator[tuple[Regression, slice]]:
    first = 0
    for regression in operator.regressions():
        yield regression, slice(first, first + regression.coefficients.shape[2])
        first += regression.coefficients.shape[2]


def _sides(regression: Regression, posterior: Posterior, outer: int, request: Request) -> Ends:
    """The lower and upper ends in the data's units."""
    if outer < 1:
        endless = library_of(posterior.mean).full_like(posterior.mean, np.inf)
        return -endless, endless
    if _seeks_out_points(request) and posterior.mean.shape[1] > 1:
        below = above = reach_of_all_values(posterior, regression.typical, outer)
    else:
        below, above = reaches(posterior, outer)
    lower = regression.outputs(posterior.mean - below * (1 + 1e-9) - posterior.rounding)
    upper = regression.outputs(posterior.mean + above * (1 + 1e-9) + posterior.rounding)
    return lower - 8 * EPSILON * abs(lower), upper + 8 * EPSILON * abs(upper)


def _seeks_out_points(request: Request) -> bool:
    """Each location keeps the level by itself, and so does any fixed choice of them. Points that
    are chosen for each function may be just those that are missed."""
    return request.crowding == np.inf or (request.crowding > 1 and request.mask is not None)
