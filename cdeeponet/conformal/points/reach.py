"""The band at the points asked for, made in the way that `decide` has allowed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cdeeponet.conformal.guarantees import Pointwise
from cdeeponet.conformal.points.location import Location
from cdeeponet.conformal.points.sampling import Observations
from cdeeponet.conformal.rule import Ends, Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array
from cdeeponet.data.blocks import row_blocks
from cdeeponet.errors import warn
from cdeeponet.operators.operator import Operator


@dataclass(frozen=True, eq=False)
class Reach:
    location: Location | None = None
    """Of the points on the calibration grid, unless they are that grid or there is none."""
    banded: Array | None = None
    """`(N or 1, P, C or 1)`: false where there is no band. None if there is one everywhere."""
    crowding: float = 1.0
    """See `Request.crowding`."""
    from_values: bool = False
    """Whether a maximum or minimum is read from a band that holds all values at once."""
    own: bool = False
    """Whether each calibration function had its own points."""
    on_meshes: bool = False
    """Whether those were the points of its own mesh."""
    whole: bool = False
    """Whether the promise is about all of a function's values at once."""
    mask_needed: bool = False
    """Whether the promise is about observed values, and nothing says which those will be."""
    mask_varies: bool = False
    """Whether the calibration functions were observed at different points of their grid."""

    @property
    def interpolates(self) -> bool:
        return self.location is not None and bool(self.location.between.any())

    @property
    def condition(self) -> str:
        """What the promise must add about the points."""
        if self.on_meshes:
            return ", if its shape is drawn and meshed as theirs were"
        if self.own:
            return ", at points drawn like theirs"
        observed = ", if it is observed as they were" if self.mask_varies else ""
        if self.interpolates:
            return observed + (
                ", at these points; between the calibration points the band adds the error of "
                "interpolating, as measured by leaving points out, which cannot see detail finer "
                "than the grid"
            )
        return observed if self.location is None else f"{observed}, at these points"

    def asking(self, request: Request) -> Request:
        """The request as a rule must see it."""
        crowding = np.inf if self.from_values else self.crowding
        return request if crowding == 1 else replace(request, crowding=crowding)

    def bands(
        self, rule: Rule, operator: Operator, scorer: Scorer, request: Request
    ) -> Iterator[Ends]:
        """The band of the target for consecutive blocks, infinite where there is none."""
        asked = Observations(request.query.domain, request.mask, scorer.schema.channels)
        of_values = scorer
        if self.from_values:
            of_values = replace(scorer, functional=None, guarantee=Pointwise())
        done, unbanded = 0, False
        for ends in self._at_points(rule, operator, of_values, self.asking(request)):
            rows = np.arange(done, done + len(ends[0]))
            done += len(rows)
            if self.from_values:
                ends = _functional_of(ends, scorer, asked, rows)
            if self.from_values and self.location is None:
                # A function may have few points by chance, and must then keep its usual band.
                ends = _widest(ends, rule.bands(operator, scorer, request.take(rows)))
            if (missing := self._without_band(scorer, asked, rows)) is not None:
                center, lower, upper = ends
                ends = center, np.where(missing, -np.inf, lower), np.where(missing, np.inf, upper)
                unbanded |= bool((missing & asked.flags(rows)).any())
            yield tuple(map(scorer.clipped, ends))
        if unbanded:
            warn(
                "The band is infinite at points that lie outside the calibrated domain or that "
                "calibration never observed; only the centre is given there. Calibrate on such "
                "points, or leave them out with coords= or mask=."
            )

    def _without_band(self, scorer: Scorer, asked: Observations, rows: Array) -> Array | None:
        """The target's values that get no band. A functional needs one at all of its points."""
        if self.banded is None or self.banded.all():
            return None
        missing = ~(self.banded if len(self.banded) == 1 else self.banded[rows])
        if scorer.functional is None:
            return missing
        if self.mask_needed:  # it is of whichever values are observed
            return None
        return np.asarray((missing & asked.flags(rows)).any(axis=(1, 2), keepdims=True))

    def _at_points(
        self, rule: Rule, operator: Operator, scorer: Scorer, request: Request
    ) -> Iterator[Ends]:
        """Other points than a grid's get their band from the band on the whole grid."""
        if self.location is None:
            yield from map(scorer.without_diverged, rule.bands(operator, scorer, request))
            return
        assert scorer.schema.grid is not None
        query, done = request.query, 0
        on_grid = replace(request, query=query.at(scorer.schema.grid))
        off_nodes = not self.location.on_nodes.all()
        for ends in map(scorer.without_diverged, rule.bands(operator, scorer, on_grid)):
            rows = np.arange(done, done + len(ends[0]))
            done += len(rows)
            for part in row_blocks(len(rows), query.domain.size * scorer.schema.channels):
                center = None
                if off_nodes:
                    center = scorer.predict(operator, query.take(rows[part])).center
                yield self.location.take(rows[part]).band(tuple(end[part] for end in ends), center)


def _widest(ends: Ends, others: Iterator[Ends]) -> Ends:
    center, lower, upper = map(np.concatenate, zip(*others, strict=True))
    return center, np.minimum(ends[1], lower), np.maximum(ends[2], upper)


def _functional_of(ends: Ends, scorer: Scorer, asked: Observations, rows: Array) -> Ends:
    """A monotone functional of values lies between that of their lower and of their upper ends."""
    assert scorer.functional is not None
    observed, domain = asked.flags(rows), asked.domain.take(rows)
    observed = observed | ~observed.any(axis=1, keepdims=True)  # for a channel with no values
    return tuple(
        scorer.functional(np.where(observed, end, np.nan), domain, scorer.schema.channel_axis)
        for end in ends
    )
