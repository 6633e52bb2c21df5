"""Many cheap runs and a few accurate ones."""

from dataclasses import replace
from typing import Any

from pydantic import field_validator

from cdeeponet import (
    DataError,
    Fit,
    Operator,
    OperatorData,
    OperatorModel,
    Trainer,
    Training,
    UncertaintyHead,
    resolve,
)
from cdeeponet_plugins.heads.point import Point
from cdeeponet_plugins.models.deeponet import DeepONet
from cdeeponet_plugins.models.trend import Trend


class MultiFidelity(OperatorModel):
    """An operator fitted to the low-fidelity runs, plus a model of the difference."""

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

    def fit(
        self,
        data: OperatorData,
        head: UncertaintyHead,
        trainer: Trainer,
        base: Operator | None = None,
    ) -> Fit:
        low, difference = (resolve(OperatorModel, model) for model in (self.low, self.difference))
        cheap = _like(data)
        # The equation describes the accurate solution, not the cheap one.
        first = replace(trainer.stage("low fidelity", 0.6), physics=None, needs_network=False)
        operator = low.fit(cheap, Point(), first, base).operator
        if self.rescale:
            operator = Trend().fit(data, Point(), trainer, operator).operator
        return difference.fit(data, head, trainer, operator)


def _like(data: OperatorData) -> OperatorData:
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
