"""The one place that decides whether, and how, a band holds at the points asked for."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from cdeeponet.conformal.guarantees import PerLocation, PerTime, Pointwise, Simultaneous
from cdeeponet.conformal.points.horizon import require_whole_states
from cdeeponet.conformal.points.location import Location
from cdeeponet.conformal.points.reach import Reach
from cdeeponet.conformal.points.sampling import Difference, Observations
from cdeeponet.conformal.points.support import Samplings, Support
from cdeeponet.conformal.rule import Request
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array
from cdeeponet.data.ids import named_runs
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.repeats import one_of_each
from cdeeponet.errors import DataError, GuaranteeError

_ACROSS_POINTS = (
    "This model looks across all the points that it is asked about, so its errors at these points "
    "are not those that were calibrated. Ask at points like the calibration functions', or "
    "calibrate on ones like these."
)


class Claim(Enum):
    """The kinds of promise, by how they carry over to other points."""

    AVERAGE = auto()
    """Pointwise: to any points inside the grid, if the level allows for their crowding."""
    EACH = auto()
    """Per-location: to any of the grid's points. Per-time: to any of its whole states."""
    ALL = auto()
    """Simultaneous: to fewer points."""
    EXTREME = auto()
    """A maximum or minimum: to fewer points, where it is read from a band for all values."""
    SAME_POINTS = auto()
    """A fraction or any other functional, which is noisier on fewer points: to none."""

    @classmethod
    def of(cls, scorer: Scorer) -> "Claim":
        if scorer.functional is not None:
            apart = scorer.schema.channels == 1 or not scorer.guarantee.joint
            return cls.EXTREME if scorer.functional.is_extreme and apart else cls.SAME_POINTS
        kinds = {
            Pointwise: cls.AVERAGE,
            PerLocation: cls.EACH,
            PerTime: cls.EACH,
            Simultaneous: cls.ALL,
        }
        return kinds.get(type(scorer.guarantee), cls.SAME_POINTS)


def decide(
    support: Support,
    scorer: Scorer,
    request: Request,
    *,
    online: bool,
    given: bool,
    across_points: Callable[[], bool],
) -> Reach:
    """How to give a valid band at the points asked for. Raises `GuaranteeError` if there is none.

    An `online` band adapts to whatever points it is updated on, so those need not be like
    calibration's. Neither it nor `given` predictions can leave a shared grid. If the operator looks
    `across_points`, its errors change with the points asked for, so a band holds only at nodes of
    the grid, where it is cut from the band on the whole grid, or at own points drawn alike.
    """
    decision, grid = _Decision(support, scorer, request, online, across_points), scorer.schema.grid
    domain = request.query.domain
    known = grid.points if grid else None
    if support.region:
        known = support.region.box
    if known is not None and known.shape[-1] != domain.dimension:
        raise DataError(
            f"coords has {domain.dimension} dimensions, but the calibration points have "
            f"{known.shape[-1]}."
        )
    if scorer.schema.evolution:
        require_whole_states(scorer, request)
    if scorer.schema.meshes:
        reach = decision.on_own_meshes()
    elif grid is None:
        reach = decision.at_own_points()
    elif grid.same_grid(domain):
        reach = decision.on_grid()
    elif online or given:
        raise GuaranteeError(
            f"{'An online band holds' if online else 'Bands around given predictions hold'} only "
            "on the grid of the calibration. Leave out coords, or calibrate on these points."
        )
    else:
        reach = decision.off_grid(Location.of(grid, domain))
    mask_needed = support.hidden and request.mask is None
    if reach.from_values and mask_needed:
        raise GuaranteeError(
            f"Calibration observed only some values, so the {decision.name} on other points "
            "needs to know which will be observed: pass mask=."
        )
    whole, varies = decision.is_whole(reach), support.hidden and support.mask_varies
    return replace(reach, whole=whole, mask_needed=mask_needed, mask_varies=varies)


class _Decision:
    def __init__(
        self,
        support: Support,
        scorer: Scorer,
        request: Request,
        online: bool,
        across_points: Callable[[], bool],
    ) -> None:
        self.across_points = across_points
        self.support, self.scorer, self.request = support, scorer, request
        self.claim, self.online = Claim.of(scorer), online
        self.name = (scorer.functional or scorer.guarantee).name
        self.asked = Observations(request.query.domain, request.mask, scorer.schema.channels)

    def on_own_meshes(self) -> Reach:
        """A new mesh is part of a new input, so any promise holds if it is drawn as theirs were.

        One that is far finer or coarser is not. An average may still be about right there, and is
        flagged. A promise about a whole field depends on the number of its values.
        """
        support, query, guarantee = self.support, self.request.query, self.scorer.guarantee
        assert support.shapes and query.domain.meshes
        is_average = guarantee.averaged and not self.scorer.functional
        otherwise = support.shapes.meshed_otherwise(query.domain.meshes)
        if otherwise.any() and not (is_average or self.online):
            raise GuaranteeError(
                f"The {self.name} band holds only for shapes that are meshed as the calibration "
                f"shapes were, but {named_runs(query.ids, np.flatnonzero(otherwise))} have far "
                "more points or far fewer. Mesh them alike, or calibrate on meshes like these; "
                "calibrated.center gives the prediction alone."
            )
        reach = Reach(own=True, on_meshes=True)
        if self.request.mask is None or (support.hidden and is_average):
            return reach
        if not (support.hidden or self._hides_values()):
            return reach
        if self.claim is Claim.AVERAGE:  # the values that are left may be just those missed
            return replace(reach, crowding=np.inf)
        if support.hidden:
            return self._allowing(self._difference(support.observed, None), reach)
        return self._allowing(Difference(fewer=True), reach)

    def _hides_values(self) -> bool:
        rows = np.arange(len(self.request.query))
        return bool((self.asked.counts(rows) < replace(self.asked, mask=None).counts(rows)).any())

    def at_own_points(self) -> Reach:
        """Where each calibration function had its own points."""
        support, domain = self.support, self.asked.domain
        if domain.shared and self.claim is not Claim.AVERAGE:
            raise GuaranteeError(
                f"The {self.name} band holds only for points drawn like the calibration "
                f"functions', which had up to {self.scorer.schema.points} of their own: pass such "
                "(N, P, d) coords."
            )
        banded = None
        if support.region:
            banded = support.region.holds(domain.points, drawn=not domain.shared)[..., None]
        if support.unmasked and self.request.mask is None:
            difference = self._difference(support.unmasked, None)
        else:
            difference = self._difference(support.observed, banded)
        if (domain.shared or difference != Difference()) and self.across_points():
            raise GuaranteeError(_ACROSS_POINTS)
        reach = self._allowing(difference, Reach(banded=banded, own=True))
        too_few_to_judge = len(self.request.query) * domain.size < 30
        if self.claim is Claim.AVERAGE and difference.fewer and too_few_to_judge:
            return replace(reach, crowding=np.inf)
        return reach

    def on_grid(self) -> Reach:
        """On the calibration grid, where only a mask can make a difference."""
        support = self.support
        reach = Reach(banded=None if support.calibrated is None else support.calibrated[None])
        if self.request.mask is None or self.claim is Claim.EACH:
            return reach
        always = None if support.always is None else support.always[None]
        if support.mask_varies and not self._only_at(always, reach.banded):
            return self._allowing(self._difference(support.observed, reach.banded), reach)
        if not self._difference(support.observed, None).fewer:
            return reach
        if self.claim is Claim.AVERAGE:
            return replace(reach, crowding=self._crowding_of_mask(reach.banded))
        return self._allowing(Difference(fewer=True), reach)

    def off_grid(self, location: Location) -> Reach:
        """At other points than the calibration grid."""
        if not location.on_nodes.all() and self.across_points():
            raise GuaranteeError(_ACROSS_POINTS)
        self._require_nodes(location)
        support, calibrated = self.support, self.support.calibrated
        if calibrated is None:
            calibrated = np.ones((len(location.order), self.asked.channels), dtype=bool)
        banded = location.all_around(calibrated)
        reach = Reach(location, banded)
        if self.claim is Claim.EACH:
            return reach
        always = None if support.always is None else location.all_around(support.always)
        sometimes_observed = support.mask_varies and not self._only_at(always, banded)
        if sometimes_observed:
            self._require_some_observed(location)
        if self.claim is Claim.AVERAGE:
            return replace(reach, crowding=self._crowding(location, banded, calibrated))
        difference = Difference()
        if sometimes_observed and self.request.mask is not None:
            difference = self._difference(support.observed, banded)
        return self._allowing(replace(difference, fewer=True), reach)

    def is_whole(self, reach: Reach) -> bool:
        """Whether the band holds for all that it shows of a function and channel at once."""
        guarantee, domain = self.scorer.guarantee, self.asked.domain
        if guarantee.joint:
            return isinstance(guarantee, Simultaneous)
        if self.scorer.functional is not None:
            return True
        if domain.size > 1 or reach.interpolates:
            return False
        return not reach.own or (self.scorer.schema.points == 1 and not domain.shared)

    def _allowing(self, difference: Difference, reach: Reach) -> Reach:
        """For points that are drawn at random, and differ so from the calibration functions'."""
        if difference.elsewhere:
            raise GuaranteeError(
                f"The {self.name} band holds only for points drawn like the calibration "
                "functions', but these are spread differently. Ask at such points, or calibrate on "
                "ones like these; calibrated.center gives the prediction alone."
            )
        too_many = difference.more and self.claim is not Claim.AVERAGE
        too_few = difference.fewer and self.claim is Claim.SAME_POINTS
        if too_many or too_few:
            fewest, most = self.support.fewest, self.support.most
            had = f"{most}" if fewest == most else f"{fewest} to {most}"
            raise GuaranteeError(
                f"The {self.name} band does not hold for {'more' if too_many else 'fewer'} values "
                f"than the calibration functions had, which is {had} each. Calibrate on as many "
                "as are asked for, or use the pointwise guarantee."
            )
        return replace(reach, from_values=difference.fewer and self.claim is Claim.EXTREME)

    def _require_nodes(self, location: Location) -> None:
        if self.claim is Claim.AVERAGE:
            return
        chosen_alike = self.asked.domain.shared or self.claim is not Claim.EACH
        if self.claim is Claim.SAME_POINTS or not (location.on_nodes.all() and chosen_alike):
            some = "" if self.claim is Claim.SAME_POINTS else ", or on some of its points"
            raise GuaranteeError(
                f"The {self.name} band holds only on the grid that it was calibrated on{some}. "
                "Calibrate on these points, or use the pointwise guarantee."
            )

    def _require_some_observed(self, location: Location) -> None:
        """A promise about a function's observed values at these points needs it to have some."""
        support, touched = self.support, location.node_weights(location.inside) > 0
        if support.always is None or support.calibrated is None:
            sure = bool(touched.all())
        else:
            left_out = np.count_nonzero(support.calibrated[~touched])
            sure = bool(left_out < support.fewest / self.asked.channels)
            sure |= bool(support.always[touched].any(axis=0).all())
        if not sure:
            raise GuaranteeError(
                "Calibration observed these points in only some functions, which says nothing "
                "about the others. Ask on the calibration grid, or calibrate on these points."
            )

    def _difference(self, samplings: Samplings, banded: Array | None) -> Difference:
        """Points that get no band are not judged."""
        if self.online:
            return Difference()
        request, unit_size = self.request, 1.0
        units = request.clusters
        if units is None:
            units, unit_size = np.arange(len(request.query)), self.support.unit_size
        rows = one_of_each(units)
        groups = None if request.groups is None else request.groups[rows]
        found = [
            samplings[group].compare(replace(self.asked, within=banded), rows[own], unit_size)
            for group, own in rows_by_group(groups, samplings).items()
            if group in samplings
        ]
        return Difference(
            fewer=any(own.fewer for own in found),
            more=any(own.more for own in found),
            elsewhere=any(own.elsewhere for own in found),
        )

    def _only_at(self, flags: Array | None, banded: Array | None) -> bool:
        """Whether the flags hold at every value that is asked for and gets a band."""
        if flags is None:
            return False
        rows = np.arange(len(self.request.query))
        flagged, every = (replace(self.asked, within=at).counts(rows) for at in (flags, banded))
        return bool((flagged == every).all())

    def _crowding_of_mask(self, banded: Array | None) -> float:
        """See `Request.crowding`: the largest over functions and channels."""
        if self.support.mask_varies:
            return np.inf
        asked = replace(self.asked, within=banded)
        nodes = asked.domain.size if banded is None else banded.sum(axis=1)
        blocks = asked.blocks(np.arange(len(self.request.query)))
        counts = np.concatenate([asked.flags(rows).sum(axis=1) for rows in blocks])
        return float(np.max(nodes / np.maximum(counts, 1), where=counts > 0, initial=1.0))

    def _crowding(self, location: Location, banded: Array, calibrated: Array) -> float:
        """See `Request.crowding`. Points that vary between functions may seek out the errors."""
        if self.support.mask_varies or not self.asked.domain.shared or self.asked.mask is not None:
            return np.inf
        found = [1.0]
        for channel in np.flatnonzero(banded.any(axis=(0, 1))):
            weights = location.node_weights(banded[..., channel])
            found.append(calibrated[:, channel].sum() * weights.max() / weights.sum())
        return round(float(max(found)), 12)
