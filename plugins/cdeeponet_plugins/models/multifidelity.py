"""Many cheap runs and a few accurate ones."""

from typing import Any

import numpy as np
from pydantic import field_validator

from cdeeponet import Context, DataError, OperatorData, OperatorModel, Training, resolve, toolkit
from cdeeponet_plugins.models.deeponet import DeepONet
from cdeeponet_plugins.models.trend import TrendOperator

_SHARE_FOR_LOW_FIDELITY = 0.6


class MultiFidelity(OperatorModel):
    """An operator fitted to the low-fidelity runs, plus a model of the difference."""

    validates_itself = True

    low: str | OperatorModel = DeepONet(training=Training(steps=12_000))
    """Trained for longer than usual: it has most of the runs, and its error carries over."""
    difference: str | OperatorModel = "deeponet"
    rescale: bool = True
    """Whether a fitted gain and linear trend are taken out of the difference first."""

    @field_validator("low", "difference", mode="before")
    @classmethod
    def _from_table(cls, given: Any) -> Any:
        """A file of settings gives a model as a table with its name."""
        if not isinstance(given, dict):
            return given
        settings = dict(given)
        return resolve(OperatorModel, settings.pop("name", "deeponet"), **settings)

    @property
    def by_gradient(self) -> bool:
        return resolve(OperatorModel, self.difference).by_gradient

    def suits(self, data: OperatorData) -> bool:
        return data.low_fidelity is not None

    def fit(self, data: OperatorData, context: Context) -> toolkit.Validated:
        stage = context.child("low fidelity", _SHARE_FOR_LOW_FIDELITY)
        # The head and the equation describe the accurate solution, not the cheap one.
        stage = stage.with_networks(head=None, physics=None, required=False)
        cheap = toolkit.fit_model(self.low, _cheap_runs(data), stage).operator
        if self.rescale:
            some = data.block(context.window(data, np.arange(len(data))))
            cheap = TrendOperator.fitted(cheap, some, context.device)
        return toolkit.fit_model(self.difference, data, context.child("difference"), base=cheap)


def _cheap_runs(data: OperatorData) -> OperatorData:
    """The low-fidelity runs, with their inputs at the high-fidelity sensors."""
    low = data.low_fidelity
    if low is None:
        raise DataError(
            "The multifidelity model needs low-fidelity runs: pass OperatorData(..., "
            "low_fidelity=other), or --low-fidelity FILE."
        )
    inputs = low.inputs_at_sensors_of(data)
    given = inputs if isinstance(low.inputs, dict) else inputs["inputs"]
    low = OperatorData(given, low.coords, low.outputs, mask=low.mask)
    low.query.require_shapes(data.query.shapes)
    return low
