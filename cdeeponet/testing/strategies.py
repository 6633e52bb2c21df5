"""Hypothesis strategies for arbitrary functions and predictions of them."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from cdeeponet.data.dataset import OperatorData
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction
from cdeeponet.operators.wrapped import wrap


@dataclass(frozen=True)
class Case:
    """Functions whose inputs are their row numbers, and an operator that looks them up."""

    operator: Operator
    data: OperatorData


def alphas() -> st.SearchStrategy[float]:
    """Miss rates that a few functions can reach, some of them awkward in floating point."""
    return st.sampled_from([0.5, 0.3, 0.2, 0.25, 1 - 0.9, 0.44, 0.75, 0.9])


@st.composite
def cases(draw: st.DrawFn, shared: bool = False, complete: bool = False) -> Case:
    """Ties, zeros, ragged lengths, several channels, and scales from 1e-30 to 1e30.

    Args:
        shared: Only functions on one grid.
        complete: No masks.
    """
    shape = draw(st.integers(3, 12)), draw(st.integers(1, 5)), draw(st.integers(1, 2))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    scale_shape = draw(st.sampled_from([(), (shape[2],), (shape[0], 1, 1)]))
    scales = 10.0 ** rng.integers(-30, 31, scale_shape)

    def values() -> np.ndarray:
        kind = draw(st.sampled_from(["distinct", "distinct", "tied", "zero"]))
        drawn = rng.normal(size=shape)
        return scales * {"distinct": drawn, "tied": drawn.round(), "zero": 0 * drawn}[kind]

    prediction, outputs = Prediction(values(), np.abs(values()), np.abs(values())), values()
    mask = None
    if not complete and draw(st.booleans()):
        mask = rng.random(shape if draw(st.booleans()) else (*shape[:2], 1)) < 0.6
        mask = np.broadcast_to(mask, shape).copy()
        mask[np.arange(shape[0]), rng.integers(shape[1], size=shape[0]), 0] = True
        outputs = np.where(mask, outputs, np.nan)
    own = not shared and draw(st.booleans())
    coords = rng.random((*shape[:2], 1)) if own else np.arange(shape[1])
    operator = wrap(lambda rows, _: prediction.take(rows), trained_on=np.arange(-20, 0))
    return Case(operator, OperatorData(np.arange(shape[0]), coords, outputs, mask=mask))
