"""Where a band holds: the one place that decides what a calibration says about other points."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from cdeeponet.conformal.guarantees import PerLocation, Pointwise, Simultaneous
from cdeeponet.conformal.location import Location
from cdeeponet.conformal.reach import Reach
from cdeeponet.conformal.rule import Request
from cdeeponet.conformal.sampling import Difference, Observations, Sampling
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.repeats import one_of_each, typical_size
from cdeeponet.errors import DataError, GuaranteeError

Samplings = dict[str | None, Sampling]
"""By group, or under None for all functions."""


class Claim(Enum):
    """The kinds of promise, by how they carry over to other points."""

    AVERAGE = auto()
    """Pointwise: to any points inside the grid, if the level allows for their crowding."""
    EACH = auto()
    """Per-location: to any of the grid's points."""
    ALL = auto()
    """Simultaneous: to fewer points."""
    EXTREME = auto()
    """A maximum or minimum: to fewer points, where it is read from a band for all values."""
    SAME_POINTS = auto()
    """A fraction or any other functional, which is noisier on fewer points: to none."""

    @classmethod
    def of(cls, scorer: Scorer) -> "Claim":
        if scorer.functional is not None:
            apart = scorer.layout.channels == 1 or not scorer.guarantee.joint
            return cls.EXTREME if scorer.functional.is_extreme and apart else cls.SAME_POINTS
        kinds = {Pointwise: cls.AVERAGE, PerLocation: cls.EACH, Simultaneous: cls.ALL}
        return kinds.get(type(scorer.guarantee), cls.SAME_POINTS)


@dataclass(frozen=True, eq=False)
class Support:
    """What calibration observed."""

    observed: Samplings
    """Of the observed values."""
    unit_size: float
    """How many functions an independent unit holds, where a batch has no labels to say."""
    hidden: bool = False
    """Whether a mask hid values at any point but padding."""
    unmasked: Samplings | None = None
    """If so, and each function had its own points: of all of those."""
    box: Array | None = None
    """For own points, `(2, d)`: the lowest and highest coordinates that chance explains."""
    calibrated: Array | None = None
    """For a masked grid, `(P, C)`: where values were observed, or were missed only by chance."""
    always: Array | None = None
    """For a masked grid, `(P, C)`: where every function was observed."""

    @classmethod
    def of(cls, data: OperatorData, masked: bool) -> "Support":
        unit_size, independent = typical_size(data.units), one_of_each(data.units)
        if data.domain.shared and not masked:
            count = data.domain.size * data.channels
            sampling = Sampling(count, count, np.full(min(len(independent), 1000), count), None)
            return cls({None: sampling}, unit_size)
        observed = Observations(data.domain, data.mask, data.channels)
        support = cls(_samplings(observed, data), unit_size, hidden=masked)
        rows, box = np.arange(len(data)), _box(observed, independent, len(data))
        if not data.domain.shared:
            given = replace(observed, mask=None)
            if masked and (given.counts(rows) > observed.counts(rows)).any():
                return replace(support, box=box, unmasked=_samplings(given, data))
            return replace(support, box=box, hidden=False)
        counts = np.sum([observed.flags(part).sum(axis=0) for part in observed.blocks(rows)], 0)
        calibrated = _calibrated(data.domain.points[0], counts / unit_size, len(independent), box)
        return replace(support, calibrated=calibrated, always=counts == len(data))

    def reach(self, scorer: Scorer, request: Request, leaves_grid: bool) -> Reach:
        """How to give a valid band at the points asked for. Raises `GuaranteeError` if none is.

        `leaves_grid` says whether the operator and the rule can serve other points than a grid's.
        """
        claim, grid, domain = Claim.of(scorer), scorer.layout.grid, request.query.domain
        asked = Observations(domain, request.mask, scorer.layout.channels)
        if grid is None:
            reach = self._at_own_points(claim, asked, request, _name(scorer))
        elif grid.same_grid(domain):
            reach = self._on_grid(claim, None, asked, request, _name(scorer))
        elif not leaves_grid:
            raise GuaranteeError(
                "Given predictions and online bands hold only on the grid that they were "
                "calibrated on. Leave out coords, or calibrate on these points."
            )
        else:
            reach = self._on_grid(claim, Location.of(grid, domain), asked, request, _name(scorer))
        mask_needed = self.hidden and request.mask is None
        if reach.from_values and mask_needed:
            raise GuaranteeError(
                f"Calibration observed only some values, so the {_name(scorer)} on other points "
                "needs to know which will be observed: pass mask=."
            )
        return replace(reach, whole=_is_whole(claim, scorer, asked, reach), mask_needed=mask_needed)

    def _at_own_points(
        self, claim: Claim, asked: Observations, request: Request, name: str
    ) -> Reach:
        if asked.domain.shared and claim is not Claim.AVERAGE:
            most = max(sampling.most for sampling in self.observed.values()) // asked.channels
            raise GuaranteeError(
                f"A {name} band holds only for points drawn like the calibration functions', "
                f"which had up to {most} of their own: pass such (N, P, d) coords."
            )
        banded = None
        if self.box is not None:
            if asked.domain.dimension != self.box.shape[1]:
                raise DataError(
                    f"coords has {asked.domain.dimension} dimensions, but the calibration points "
                    f"have {self.box.shape[1]}."
                )
            banded = _within(asked.domain.points, self.box)[..., None]
        samplings, judged = self.observed, banded
        if self.unmasked and request.mask is None:
            samplings, judged = self.unmasked, None
        difference = self._difference(samplings, asked, request, judged)
        return replace(_if_alike(claim, difference, samplings, name), banded=banded, own=True)

    def _on_grid(
        self,
        claim: Claim,
        location: Location | None,
        asked: Observations,
        request: Request,
        name: str,
    ) -> Reach:
        banded = None if self.calibrated is None else self.calibrated[None]
        if location is None and request.mask is None:
            return Reach(banded=banded)
        always = None if self.always is None else self.always[None]
        if location is not None:
            _require_nodes(claim, location, asked, name)
            everywhere = np.ones((len(location.order), asked.channels), dtype=bool)
            banded = location.all_around(everywhere if banded is None else banded[0])
            always = None if always is None else location.all_around(always[0])
        plain = Reach(location, banded)
        if claim is Claim.EACH or (claim is Claim.ALL and request.mask is None):
            return plain
        if self._mask_varies and not _only_at(asked, len(request.query), always, banded):
            if location is not None:
                self._require_observed_among(location)
                if claim is Claim.AVERAGE:
                    return replace(plain, crowding=np.inf)
            difference = self._difference(self.observed, asked, request, banded)
            difference = replace(difference, fewer=difference.fewer or location is not None)
            return replace(_if_alike(claim, difference, self.observed, name), **_at(plain))
        # Every calibration function was observed at all of these points.
        if location is None and not self._difference(self.observed, asked, request, None).fewer:
            return plain
        if claim is Claim.AVERAGE:
            return replace(plain, crowding=self._crowding(plain, asked, len(request.query)))
        return replace(_if_alike(claim, Difference(fewer=True), self.observed, name), **_at(plain))

    def _require_observed_among(self, location: Location) -> None:
        """A promise about a function's observed values at these points needs it to have some."""
        touched = location.node_weights(location.inside) > 0
        if self.always is not None and self.calibrated is not None:
            fewest = min(sampling.fewest for sampling in self.observed.values())
            left_out = np.count_nonzero(self.calibrated[~touched])
            if left_out < fewest / self.always.shape[1] or self.always[touched].any(axis=0).all():
                return
        elif touched.all():
            return
        raise GuaranteeError(
            "Calibration observed these points in only some functions, which says nothing about "
            "the others. Ask on the calibration grid, or calibrate on these points."
        )

    @property
    def _mask_varies(self) -> bool:
        return any(own.fewest < own.most for own in self.observed.values()) or (
            self.always is not None and bool((self.always != self.calibrated).any())
        )

    def _difference(
        self, samplings: Samplings, asked: Observations, request: Request, banded: Array | None
    ) -> Difference:
        """Points that get no band are not judged."""
        if request.clusters is None:
            rows, unit_size = (
                np.random.default_rng(0).permutation(len(request.query)),
                self.unit_size,
            )
        else:
            rows, unit_size = one_of_each(request.clusters), 1.0
        groups = None if request.groups is None else request.groups[rows]
        found = [
            samplings[group].compare(replace(asked, within=banded), rows[own], unit_size)
            for group, own in rows_by_group(groups, samplings).items()
            if group in samplings
        ]
        return Difference(
            fewer=any(own.fewer for own in found),
            more=any(own.more for own in found),
            elsewhere=any(own.elsewhere for own in found),
        )

    def _crowding(self, reach: Reach, asked: Observations, functions: int) -> float:
        """See `Request.crowding`; the largest over functions and channels."""
        location = reach.location
        if self._mask_varies or (location and not (asked.domain.shared and asked.mask is None)):
            return np.inf
        size = asked.domain.size if location is None else len(location.order)
        nodes = np.full(asked.channels, size) if self.always is None else self.always.sum(axis=0)
        if location is None:
            asked = replace(asked, within=reach.banded)
            parts = asked.blocks(np.arange(functions))
            counts = np.concatenate([asked.flags(part).sum(axis=1) for part in parts])
            return float(np.max(nodes / np.maximum(counts, 1), where=counts > 0, initial=1.0))
        assert reach.banded is not None
        found = [1.0]
        for channel in np.flatnonzero(reach.banded.any(axis=(0, 1))):
            weights = location.node_weights(reach.banded[..., channel])
            found.append(nodes[channel] * weights.max() / weights.sum())
        return round(float(max(found)), 12)

    def state(self) -> dict[str, Any]:
        def listed(samplings: Samplings) -> list[Any]:
            return [(group, own.state()) for group, own in samplings.items()]

        unmasked = self.unmasked and listed(self.unmasked)
        return vars(self) | {"observed": listed(self.observed), "unmasked": unmasked}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Support":
        def by_group(listed: Any) -> Samplings:
            return {group: Sampling.restore(own) for group, own in listed}

        unmasked = state["unmasked"] and by_group(state["unmasked"])
        fields: Any = state | {"observed": by_group(state["observed"]), "unmasked": unmasked}
        return cls(**fields)


def _name(scorer: Scorer) -> str:
    return scorer.guarantee.name if scorer.functional is None else scorer.functional.name


def _at(reach: Reach) -> dict[str, Any]:
    return {"location": reach.location, "banded": reach.banded}


def _require_nodes(claim: Claim, location: Location, asked: Observations, name: str) -> None:
    if claim is Claim.AVERAGE:
        return
    subset = location.on_nodes.all() and (asked.domain.shared or claim is not Claim.EACH)
    if claim is Claim.SAME_POINTS or not subset:
        some = "" if claim is Claim.SAME_POINTS else ", or on some of its points"
        raise GuaranteeError(
            f"A {name} band holds only on the grid that it was calibrated on{some}. "
            "Calibrate on these points, or use the pointwise guarantee."
        )


def _if_alike(claim: Claim, difference: Difference, samplings: Samplings, name: str) -> Reach:
    """For points that are drawn at random, as the calibration functions' were."""
    if difference.elsewhere:
        raise GuaranteeError(
            f"A {name} band holds only for points drawn like the calibration functions', but "
            "these are spread differently. Ask at such points, or calibrate on ones like these."
        )
    too_many = difference.more and claim is not Claim.AVERAGE
    too_few = difference.fewer and claim is Claim.SAME_POINTS
    if too_many or too_few:
        fewest = min(sampling.fewest for sampling in samplings.values())
        most = max(sampling.most for sampling in samplings.values())
        had = f"{most}" if fewest == most else f"{fewest} to {most}"
        raise GuaranteeError(
            f"A {name} band does not hold for {'more' if too_many else 'fewer'} values than the "
            f"calibration functions had, which is {had} each. Calibrate on as many as are asked "
            "for, or use the pointwise guarantee."
        )
    return Reach(from_values=difference.fewer and claim is Claim.EXTREME)


def _is_whole(claim: Claim, scorer: Scorer, asked: Observations, reach: Reach) -> bool:
    """Whether the band holds for all that it shows of a function and channel at once."""
    if isinstance(scorer.guarantee, Simultaneous):
        return True
    if scorer.guarantee.joint:
        return False
    if scorer.functional is not None:
        return True
    if asked.domain.size > 1 or reach.interpolates:
        return False
    if reach.own:
        return scorer.layout.points == 1 and not asked.domain.shared
    return claim is Claim.EACH or scorer.layout.points == 1 or reach.crowding > 1


def _only_at(
    asked: Observations, functions: int, flags: Array | None, banded: Array | None
) -> bool:
    """Whether the flags hold at every value that is asked for and gets a band."""
    if flags is None:
        return False
    asked, rows = replace(asked, within=banded), np.arange(functions)
    return bool((replace(asked, within=flags).counts(rows) == asked.counts(rows)).all())


def _samplings(observations: Observations, data: OperatorData) -> Samplings:
    found = {}
    for group, part in rows_by_group(data.groups).items():
        rows = np.arange(len(data))[part]
        found[group] = Sampling.of(observations, rows, rows[one_of_each(data.units[rows])])
    return found


def _box(observations: Observations, independent: Array, functions: int) -> Array:
    """The extent of the observed points, and beyond it twice the gap between the function that
    reaches farthest and the tenth farthest, or a nearer one among few."""
    found = []
    for rows in observations.blocks(np.arange(functions)):
        flags = observations.flags(rows).any(axis=2, keepdims=True)
        points = observations.domain.take(rows).points
        points = np.broadcast_to(points, (len(rows), *points.shape[1:]))
        found.append([(side * points).max(1, where=flags, initial=-np.inf) for side in (-1, 1)])
    reaches = np.concatenate(found, axis=1)
    farthest, rank = reaches.max(axis=1), min(10, 2 + len(independent) // 10, len(independent))
    gaps = farthest - np.sort(reaches[:, independent], axis=1)[:, -rank]
    rounding = 1e-6 * farthest.sum(axis=0) + 2e-7 * np.abs(farthest)
    return (farthest + 2 * gaps + rounding) * [[-1], [1]]


def _within(points: Array, box: Array) -> Array:
    return np.asarray(((box[0] <= points) & (points <= box[1])).all(axis=-1))


def _calibrated(points: Array, counts: Array, units: int, box: Array) -> Array:
    """A point that no unit observed was missed by chance if few observed the nearest one that
    any did. Where many did, as at a coast, the mask hides it on purpose."""
    found = counts > 0
    for channel in np.flatnonzero(found.any(axis=0) & ~found.all(axis=0)):
        seen, own = found[:, channel].copy(), counts[:, channel]
        if own[seen].min() >= (many := min(12, units / 2)):
            continue
        from scipy.spatial import KDTree  # slow to import

        extent = np.where(box[1] > box[0], box[1] - box[0], 1.0)
        nearest = KDTree(points[seen] / extent).query(points[~seen] / extent)[1]
        found[~seen, channel] = (own[seen][nearest] < many) & _within(points[~seen], box)
    return found
