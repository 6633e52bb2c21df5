"""The shapes of the calibration data, which later requests must fit."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from cdeeponet.data.checks import as_mask
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.names import Names
from cdeeponet.data.query import Query, Shapes, as_inputs
from cdeeponet.data.stored import Values, as_values
from cdeeponet.errors import DataError, FileError
from cdeeponet.operators.operator import Operator, checked_prediction
from cdeeponet.operators.prediction import Prediction

_MOST_POINTS = 2**28


@dataclass(frozen=True, eq=False)
class Layout:
    shapes: Shapes
    grid: Domain | None
    """None where each calibration function had its own points."""
    channel_axis: tuple[int, ...]
    names: Names
    points: int
    masked: bool
    equal_inputs: str | None

    @classmethod
    def of(cls, data: OperatorData) -> "Layout":
        grid = data.domain if data.domain.shared else None
        return cls(
            data.query.shapes,
            grid,
            data.channel_axis,
            data.names,
            data.domain.size,
            data.masked,
            data.equal_inputs,
        )

    @property
    def channels(self) -> int:
        return prod(self.channel_axis)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*(self.grid.shape if self.grid else (self.points,)), *self.channel_axis)

    def query(self, inputs: Any, coords: Any) -> Query:
        """Coordinates default to the calibration grid."""
        domain = self.grid if coords is None else Domain.of(coords)
        if domain is None:
            raise DataError(
                "Each calibration function had its own points, so there is no default grid: "
                "pass coords."
            )
        return Query(as_inputs(inputs), domain)

    def mask(self, values: Any, query: Query) -> Values:
        """Shaped like the outputs for `query`, from a mask for each function or one for all."""
        one = (*query.domain.shape, *self.channel_axis)
        values, shape = as_values(values, "mask"), (len(query), *one)
        for_each = values.shape in (shape, (len(query), *query.domain.shape))
        if not for_each and values.shape in (one, query.domain.shape):
            values = np.broadcast_to(values, (len(query), *values.shape))
        return as_mask(values, shape, query.domain)

    def prediction(self, operator: Operator, query: Query) -> Prediction:
        """The operator's answer, refused unless it fits these outputs."""
        prediction = checked_prediction(operator, query)
        if prediction.center.shape[2] != self.channels:
            raise DataError(
                f"The operator gives {prediction.center.shape[2]} channels, "
                f"but the outputs have {self.channels}."
            )
        return prediction

    def state(self) -> dict[str, Any]:
        return {
            "shapes": list(self.shapes.items()),
            "grid": self.grid and {"coords": self.grid.coords, "shape": self.grid.shape},
            "channel_axis": self.channel_axis,
            "names": self.names.state(),
            "points": self.points,
            "masked": self.masked,
            "equal_inputs": self.equal_inputs,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Layout":
        grid = state["grid"]
        if grid is not None:
            _require_few_points(grid["coords"], grid["shape"])
        return cls(
            dict(state["shapes"]),
            grid and Domain.of(grid["coords"], grid["shape"]),
            state["channel_axis"],
            Names.restore(state["names"]),
            state["points"],
            state["masked"],
            state["equal_inputs"],
        )


def _require_few_points(coords: Any, shape: tuple[int, ...]) -> None:
    """A few numbers in a file can describe a tensor grid of any size."""
    points = prod(map(len, coords)) if isinstance(coords, tuple) else prod(shape)
    if points > _MOST_POINTS:
        raise FileError(
            f"This model file has {points:,} points, but the limit is {_MOST_POINTS:,}."
        )
