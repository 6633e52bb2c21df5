"""Where a band on trajectories holds: at the calibrated times, and for whole states."""

import numpy as np

from cdeeponet.conformal.guarantees import PerTime
from cdeeponet.conformal.points.sampling import Observations
from cdeeponet.conformal.rule import Request
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.evolution import TIME_TOLERANCE
from cdeeponet.data.timing import times_of
from cdeeponet.errors import GuaranteeError

_WHOLE_STATES = (
    "This band holds on average over a whole state, at each of the calibrated times. Ask for whole "
    "states at such times, or calibrate with the per-location or simultaneous guarantee."
)


def require_whole_states(scorer: Scorer, request: Request) -> None:
    """Raises `GuaranteeError` past the horizon, and for parts of states under `PerTime`."""
    grid, domain = scorer.schema.grid, request.query.domain
    assert grid is not None and scorer.schema.evolution is not None
    last, latest = grid.points[0, -1, 0], domain.points[..., 0].max()
    if latest > last + TIME_TOLERANCE * (last - scorer.schema.evolution.start) / grid.shape[0]:
        raise GuaranteeError(
            f"The calibration trajectories end at the time {last:g}, so there is no band at "
            f"{latest:g}. Calibrate on longer ones; calibrated.center gives the forecast alone."
        )
    size = grid.size // grid.shape[0]
    if not grid.same_grid(domain):
        times, asked_times = times_of(grid), np.unique(domain.points[..., 0])
        off = np.abs(asked_times[:, None] - times).min(axis=1) > 1e-6 * np.ptp(times)
        if off.any():
            raise GuaranteeError(
                f"There is no band at the time {asked_times[off][0]:.10g}. The calibrated times "
                f"are the {len(times)} from {times[0]:.10g} to {last:.10g}."
            )
    if not isinstance(scorer.guarantee, PerTime):
        return
    if not domain.shared or domain.size % size:
        raise GuaranteeError(_WHOLE_STATES)
    if not grid.same_grid(domain):
        states, own = domain.points[0].reshape(-1, size, grid.dimension), grid.points[0, :size]
        offsets = np.abs(states - own)[..., 1:] > 1e-6 * np.ptp(own, axis=0)[1:]
        if offsets.any() or np.ptp(states[..., 0], axis=1).any():
            raise GuaranteeError(_WHOLE_STATES)
    if request.mask is not None:
        asked = Observations(domain, request.mask, scorer.schema.channels)
        for rows in asked.blocks(np.arange(len(request.query))):
            flags = asked.flags(rows).reshape(len(rows), -1, size, scorer.schema.channels)
            if (flags.any(axis=2) != flags.all(axis=2)).any():
                raise GuaranteeError(_WHOLE_STATES)
