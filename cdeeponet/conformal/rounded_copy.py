"""Recognising a model's own study after it was saved with fewer digits.

Its fingerprints then no longer match, and runs that trained would pass for new ones.
"""

import numpy as np

from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.full import Full
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.errors import GuaranteeError
from cdeeponet.operators.solvable import Solvable

_MOST_VALUES, _MOST_FEATURES = 64, 32
_NEAR = 0.05
"""A run is a near copy within this share of the distance to the second nearest run. A new run is
that near at most one time in twenty."""


def require_same_digits(calibrated: Calibrated, data: OperatorData) -> None:
    """Raises `GuaranteeError` if these aligned runs hold near copies, but no exact ones, of at
    least a third of the calibration runs that the model has kept, and of at least five.

    It looks only at inputs that may be a row of a table.
    """
    is_table = data.query.width <= _MOST_VALUES and data.domain.shared
    if not (is_table and len(data) > 2 and len(calibrated.operator.origin.seen)):
        return
    from scipy.spatial import KDTree  # slow to import

    if (found := _features(calibrated, data)) is None:
        return
    known, given, fingerprints = found
    scale = np.where(np.ptp(known, axis=0) > 0, np.ptp(known, axis=0), np.inf)
    distances, nearest = KDTree(given / scale).query(known / scale, k=2)
    is_near = distances[:, 0] < _NEAR * distances[:, 1]
    is_exact = np.isin(data.query.fingerprints[nearest[:, 0]], fingerprints)
    if np.count_nonzero(is_near & ~is_exact) >= max(5, len(known) / 3):
        raise GuaranteeError(
            "These look like the model's own runs with fewer digits, so those that trained cannot "
            "be told from the others. Pass the runs as they were in training, or only new ones."
        )


def _features(calibrated: Calibrated, data: OperatorData) -> tuple[Array, Array, Array] | None:
    """A row of numbers for each kept calibration run, the same for each of these runs, and the
    fingerprints of the kept ones. None if the model has kept none."""
    if witness := calibrated.witnesses[0]:
        return witness.query.flat(), data.query.flat(), witness.query.fingerprints
    if not isinstance(rule := calibrated.rule, Full):
        return None
    # It keeps no inputs, but the kernel with the runs that tuned it tells them apart as well.
    (solved,), count = calibrated.operator.parts, len(rule.fingerprints)
    assert isinstance(solved, Solvable)
    factor = next(solved.regressions()).factor
    columns = slice(min(_MOST_FEATURES, len(factor) - count))
    given = [next(solved.covariances(part))[0][:, columns] for part in data.query.pieces()]
    return factor[-count:] @ factor[columns].T, np.concatenate(given), rule.fingerprints
