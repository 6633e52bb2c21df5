"""An operator with thresholds: it answers with bands."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.band import Band
from cdeeponet.conformal.guarantees import Guarantee, as_guarantee, percent
from cdeeponet.conformal.ladder import Ladder
from cdeeponet.conformal.layout import Layout
from cdeeponet.conformal.metrics import Metrics, measure
from cdeeponet.conformal.rank import calibration_size, exact
from cdeeponet.conformal.scoring import ends_of
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.query import Query
from cdeeponet.errors import warn
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.operators.operator import Operator


@dataclass(frozen=True, eq=False, repr=False)
class Calibrated:
    operator: Operator
    score: ScoreFunction
    guarantee: Guarantee
    layout: Layout
    ladder: Ladder

    def predict(self, inputs: Any, coords: Any = None, alpha: float = 0.05) -> Band:
        """Bands that miss with probability `alpha`, by default on the calibration grid."""
        return self._band(self.layout.query(inputs, coords), alpha)

    def evaluate(self, test: OperatorData, alpha: float = 0.05) -> Metrics:
        """Compare the bands with known outputs."""
        return self.assess(test, alpha)[1]

    def assess(self, test: OperatorData, alpha: float = 0.05) -> tuple[Band, Metrics]:
        """The bands for functions with known outputs, and how they did."""
        require_data(test, "test")
        test.require_channels(self.layout.channels)
        if trained := int(self.operator.origin.has_seen(test.query).sum()):
            warn(f"{trained} of the test functions were used in training: the figures flatter.")
        band = self._band(test.query, alpha)
        return band, measure(band, test)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. A file that is there already is replaced only once this one is whole."""
        from cdeeponet.storage.archive import write_archive  # zarr is slow to import

        write_archive(path, self.state())

    def _band(self, query: Query, alpha: float) -> Band:
        query.require_shapes(self.layout.shapes)
        q = self.ladder.threshold(alpha)
        if np.isposinf(q).any():
            warn(
                f"The band is infinite: alpha={alpha} needs at least {calibration_size(alpha)} "
                f"independent calibration functions, but there are {self.ladder.counts.min()}."
            )
        prediction = self.layout.checked(self.operator.predict(query))
        ends = ends_of(self.score, prediction, q.reshape(1, -1, self.layout.channels))
        shape = (len(query), *query.domain.shape, *self.layout.channel_axis)
        center, lower, upper = (part.reshape(shape) for part in (prediction.center, *ends))
        promise = self._promise(query, alpha)
        return Band(center, lower, upper, float(exact(alpha)), promise, query.domain)

    def _promise(self, query: Query, alpha: float) -> str:
        sentence = (
            "For a new function drawn like the calibration functions, "
            + self.guarantee.promise(percent(alpha))
            + (", in each channel" if self.layout.channels > 1 else "")
        )
        if self.layout.grid is None:
            return f"{sentence}, at points drawn like theirs."
        if not self.layout.grid.same_grid(query.domain):
            return f"{sentence} on the calibration grid; at these other points that is an estimate."
        return f"{sentence}."

    def __repr__(self) -> str:
        return (
            f"Calibrated({self.operator.origin.description}, {registry.name_of(self.score)} score, "
            f"{self.guarantee.name} guarantee, {self.ladder.counts.max()} calibration functions)"
        )

    def state(self) -> dict[str, Any]:
        return {
            "operator": self.operator.state(),
            "origin": vars(self.operator.origin),
            "score": registry.record(self.score),
            "guarantee": {"name": self.guarantee.name, "params": self.guarantee.model_dump()},
            "layout": self.layout.state(),
            "ladder": vars(self.ladder),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], operator: Operator) -> "Calibrated":
        return cls(
            operator,
            registry.restore(ScoreFunction, state["score"]),
            as_guarantee(state["guarantee"]["name"], **state["guarantee"]["params"]),
            Layout.restore(state["layout"]),
            Ladder(**state["ladder"]),
        )
