"""An operator with thresholds: it answers with bands."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cdeeponet import registry, team
from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.familiarity import Familiarity
from cdeeponet.conformal.guarantees import Simultaneous
from cdeeponet.conformal.metrics import Metrics, Tally
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.rank import exact
from cdeeponet.conformal.rule import Ends, Request, Rule
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Rows
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.domain import Domain
from cdeeponet.data.labels import as_labels, as_weights
from cdeeponet.data.spool import Spool
from cdeeponet.data.stored import derived
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.files.paths import PathLike, replacing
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
        spool: PathLike | None = None,
    ) -> Band:
        """Bands for new inputs. Warns if they are unlike the calibration inputs.

        Args:
            inputs: A row for each function.
            coords: Where to predict; by default on the calibration grid.
            alpha: How often the band may miss.
            delta: Keep the level for this very calibration set, with confidence 1 - delta.
            groups: Each function's group, if the calibration functions had groups.
            weights: Each function's likelihood ratio, if the calibration functions had weights.
            spool: A folder whose disk holds a large band in place of memory, for `Band.save`.
        """
        query = self.scorer.layout.query(inputs, coords)
        if groups is not None and None in self.familiarity.scores:
            raise GuaranteeError("groups= needs a calibration whose functions had groups too.")
        groups, weights = as_labels(groups, len(query), "groups"), as_weights(weights, len(query))
        request = Request(query, alpha, delta, groups, weights)
        folder = None if spool is None else Path(spool)
        return self._band(request, self._gathered(request, folder), slice(None))

    def evaluate(
        self, test: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> Metrics:
        """Compare the bands with known outputs, without keeping them."""
        return self.compare(test, alpha, delta)[2]

    def assess(
        self, test: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> tuple[Band, Metrics]:
        """The bands for functions with known outputs, and how they did."""
        return self.compare(test, alpha, delta, keep=True)[::2]

    def compare(
        self, test: OperatorData, alpha: float, delta: float | None, keep: bool = False
    ) -> tuple[Band, Tally, Metrics]:
        """Without `keep`, the band's arrays hold only the first function."""
        require_data(test, "test")
        if trained := int(self.operator.origin.has_seen(test.query).sum()):
            warn(f"{trained} of the test functions were used in training: the figures flatter.")
        request = Request(test.query, alpha, delta, test.groups, test.weights)
        tally, kept = Tally(self.scorer, test), self._gathered(request) if keep else None
        for ends in [kept] if kept else self._blocks(request):
            tally.add(ends)
            kept = kept or tuple(end[:1] for end in ends)
        assert kept is not None
        band = self._band(request, kept, test.representatives)
        return band, tally, tally.metrics(band, self.rule.law(request))

    def report(
        self, test: OperatorData, path: PathLike, alpha: float = 0.05, delta: float | None = None
    ) -> Metrics:
        """Evaluate, and write the figures with pictures as one offline HTML page."""
        from cdeeponet.report.run_report import run_report  # matplotlib is slow to import

        page, metrics, _ = run_report(self, test, alpha, delta, self.scorer.names.outputs, {})
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
        return metrics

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
        for rows in self.scorer.blocks(self.operator, data.query, data.on_disk):
            block = data.block(rows)
            prediction = self.scorer.predict(self.operator, block.query)
            rule = rule.after(self.scorer.scores(prediction, block))
        return replace(self, rule=rule)

    def save(self, path: PathLike) -> None:
        """Write one file. A file that is there already is replaced only once this one is whole."""
        from cdeeponet.storage.archive import write_archive  # zarr is slow to import

        if not team.current().leads:
            return
        parts: dict[str, Any] = vars(self) | {"origin": self.operator.origin}
        write_archive(path, {name: part.state() for name, part in parts.items()})

    def _blocks(self, request: Request) -> Iterator[Ends]:
        request.query.require_shapes(self.scorer.layout.shapes)
        self.scorer.require_points(request.query.domain)
        for ends in self.rule.bands(self.operator, self.scorer, request):
            yield tuple(map(self.scorer.clipped, ends))

    def _gathered(self, request: Request, folder: Path | None = None) -> tuple[Any, ...]:
        spools = [Spool(len(request.query), folder is not None, folder) for _ in range(3)]
        for ends in self._blocks(request):
            for spool, end in zip(spools, ends, strict=True):
                spool.add(end)
        return tuple(spool.values() for spool in spools)

    def _band(self, request: Request, ends: tuple[Any, ...], independent: Rows) -> Band:
        query, scorer, alpha = request.query, self.scorer, float(exact(request.alpha))
        domain, channels = query.domain, scorer.layout.channel_axis
        if scorer.functional:
            domain, channels = Domain.of(None), ends[0].shape[2:] * (ends[0].shape[2] > 1)
        center, lower, upper = (
            derived(lambda part: part.reshape(-1, *domain.shape, *channels), [end]) for end in ends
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
            names=scorer.names,
        )

    def __repr__(self) -> str:
        return (
            f"Calibrated({self.operator.origin.description}, "
            f"{registry.name_of(self.scorer.score)} score, {self.scorer.guarantee.name} guarantee)"
        )
