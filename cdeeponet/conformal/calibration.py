"""`calibrate`: from an operator and held-out functions to bands."""

from cdeeponet import registry
from cdeeponet.conformal.calibrated import Calibrated
from cdeeponet.conformal.guarantees import Guarantee, as_guarantee
from cdeeponet.conformal.ladder import Ladder
from cdeeponet.conformal.layout import Layout
from cdeeponet.conformal.scoring import scores_of
from cdeeponet.data.arrays import first_index
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.errors import GuaranteeError, SettingsError
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.operator import Operator


def calibrate(
    operator: Operator,
    data: OperatorData,
    score: str | ScoreFunction | None = None,
    guarantee: str | Guarantee = "pointwise",
) -> Calibrated:
    """Calibrate once; the level is chosen when predicting.

    Args:
        operator: From `fit` or `wrap`.
        data: Functions that played no part in making the operator.
        score: A name or an instance; by default the one that suits the operator's spread.
        guarantee: What the bands are to promise.
    """
    if not isinstance(operator, Operator):
        raise SettingsError(
            f"calibrate takes the result of fit or wrap; got {type(operator).__name__}."
        )
    require_data(data, "The calibration data")
    guarantee = as_guarantee(guarantee)
    seen = operator.origin.has_seen(data.query)
    if seen.any():
        raise GuaranteeError(
            f"{seen.sum()} of the {len(data)} calibration functions were used in training "
            f"(the first at index {first_index(seen)[0]}), which would void the guarantee. "
            "Take both sets from one call of data.split(...)."
        )
    layout = Layout.of(data)
    prediction = layout.checked(operator.predict(data.query))
    natural = "residual" if prediction.below is None else "normalized"
    score = registry.resolve(ScoreFunction, score or operator.natural_score or natural)
    scores = scores_of(score, prediction, data.values, data.observed)
    ladder = Ladder.of(guarantee.reduce(scores), data.units)
    return Calibrated(operator, score, guarantee, layout, ladder)
