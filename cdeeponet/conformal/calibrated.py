"""An operator with thresholds: it answers with bands."""

import os
from dataclasses import dataclass, replace
from typing import Any

from cdeeponet import registry
from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.familiarity import Familiarity
from cdeeponet.conformal.guarantees import Simultaneous
from cdeeponet.conformal.metrics import Metrics, measure
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.rank import exact
from cdeeponet.conformal.rule import Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Rows
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.domain import Domain
from cdeeponet.data.labels import as_labels, as_weights
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.operators.operator import Operator


@dataclass(frozen=True, eq=False, repr=False)
class Calibrated:
    operator: Operator
    scorer: Scorer
    rule: Rule
    familiarity: Familiarity

    def predict(
        self,
        inputs: Any,
        coords: Any = None,
        alpha: float = 0.05,
        delta: float | None = None,
        *,
        groups: Any = None,
        weights: Any = None,
    ) -> Band:
        """Bands for new inputs. Warns if they are unlike the calibration inputs.

        Args:
            inputs: A row for each function.
            coords: Where to predict; by default on the calibration grid.
            alpha: How often the band may miss.
            delta: Keep the level for this very calibration set, with confidence 1 - delta.
            groups: Each function's group, if the calibration functions had groups.
            weights: Each function's likelihood ratio, if the calibration functions had weights.
        """
        query = self.scorer.layout.query(inputs, coords)
        if groups is not None and None in self.familiarity.scores:
            raise GuaranteeError("groups= needs a calibration whose functions had groups too.")
        groups, weights = as_labels(groups, len(query), "groups"), as_weights(weights, len(query))
        return self._band(Request(query, alpha, delta, groups, weights), slice(None))

    def evaluate(
        self, test: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> Metrics:
        """Compare the bands with known outputs."""
        return self.assess(test, alpha, delta)[1]

    def assess(
        self, test: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> tuple[Band, Metrics]:
        """The bands for functions with known outputs, and how they did."""
        require_data(test, "test")
        if trained := int(self.operator.origin.has_seen(test.query).sum()):
            warn(f"{trained} of the test functions were used in training: the figures flatter.")
        request = Request(test.query, alpha, delta, test.groups, test.weights)
        band = self._band(request, test.representatives)
        return band, measure(band, test, self.scorer, self.rule.law(request))

    def update(
        self, data: OperatorData, alpha: float | None = None, rate: float | None = None
    ) -> "Calibrated":
        """A copy whose thresholds have followed these functions, one by one in their order.

        Args:
            data: Newly labelled functions.
            alpha: The level to track, fixed at the first update; by default 0.05.
            rate: The step of the threshold after a miss; by default a fifth of its size.
        """
        require_data(data, "data")
        rule = Online.start(self.rule, alpha, rate)
        data.query.require_shapes(self.scorer.layout.shapes)
        self.scorer.require_points(data.domain)
        self.scorer.require_bounds(data)
        prediction = self.scorer.predict(self.operator, data.query)
        return replace(self, rule=rule.after(self.scorer.scores(prediction, data)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. A file that is there already is replaced only once this one is whole."""
        from cdeeponet.storage.archive import write_archive  # zarr is slow to import

        parts: dict[str, Any] = vars(self) | {"origin": self.operator.origin}
        write_archive(path, {name: part.state() for name, part in parts.items()})

    def _band(self, request: Request, independent: Rows) -> Band:
        query, scorer, alpha = request.query, self.scorer, float(exact(request.alpha))
        query.require_shapes(scorer.layout.shapes)
        scorer.require_points(query.domain)
        parts = [scorer.clipped(part) for part in self.rule.band(self.operator, scorer, request)]
        domain, channels = query.domain, scorer.layout.channel_axis
        if scorer.functional:
            domain, channels = Domain.of(None), parts[0].shape[2:] * (parts[0].shape[2] > 1)
        center, lower, upper = (
            part.reshape(len(query), *domain.shape, *channels) for part in parts
        )
        p_values, unfamiliar = self.familiarity.judge(query, request.groups, independent)
        unfamiliar &= not self.rule.expects_shift
        if unfamiliar:
            warn(UNFAMILIAR)
        single = domain.size == 1 and not scorer.guarantee.joint
        return Band(
            center,
            lower,
            upper,
            alpha,
            self.rule.promise(lambda level: scorer.claim(level, query.domain), request),
            domain,
            p_values,
            unfamiliar,
            whole=single or isinstance(scorer.guarantee, Simultaneous),
        )

    def __repr__(self) -> str:
        return (
            f"Calibrated({self.operator.origin.description}, "
            f"{registry.name_of(self.scorer.score)} score, {self.scorer.guarantee.name} guarantee)"
        )
