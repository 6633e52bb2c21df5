"""An operator with thresholds: it answers with bands."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet import registry
from cdeeponet.conformal.band import UNFAMILIAR, Band
from cdeeponet.conformal.folds import Folds
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.metrics import Metrics
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.online import Online
from cdeeponet.conformal.points.decision import Claim, decide
from cdeeponet.conformal.points.reach import Reach
from cdeeponet.conformal.points.support import Support, hides_values
from cdeeponet.conformal.rank import exact
from cdeeponet.conformal.reuse import CalibrationSample, checksum_of
from cdeeponet.conformal.rule import Ends, Law, Request, Rule
from cdeeponet.conformal.scored import require_drawn_at_random
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.tally import Tally
from cdeeponet.conformal.witness import Witness
from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData, require_data
from cdeeponet.data.domain import Domain
from cdeeponet.data.intake import require_runs_of
from cdeeponet.data.labelled import Labels
from cdeeponet.data.labels import as_labels, as_weights, rows_by_group
from cdeeponet.data.matching import folded
from cdeeponet.data.query import Query
from cdeeponet.data.schema import Schema
from cdeeponet.data.spill import SpillBuffer
from cdeeponet.data.splitting import number_by_appearance
from cdeeponet.data.stored import derived
from cdeeponet.errors import GuaranteeError, warn
from cdeeponet.operators.blend import Blend
from cdeeponet.operators.given import takes_predictions
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.wrapped import Wrapped
from cdeeponet.paths import PathLike, replacing


@dataclass(frozen=True, eq=False, repr=False)
class Calibrated:
    """An operator with its thresholds, from `calibrate` or `load`. It never changes."""

    operator: Operator
    scorer: Scorer
    rule: Rule
    support: Support
    novelty: NoveltyDetector
    sample: CalibrationSample
    witnesses: tuple[Witness | None, ...]
    """One for each of `scored_operators`."""

    @property
    def schema(self) -> Schema:
        """What the model takes and gives."""
        return self.scorer.schema

    @property
    def functional(self) -> Any:
        """That of `calibrate`, or None if the band is for the outputs themselves."""
        return self.scorer.functional and self.scorer.functional.rule

    @property
    def scored_operators(self) -> list[Operator]:
        """Those whose errors were calibrated: the operator, or under CV+ each fold's."""
        if isinstance(self.rule, Folds):
            assert isinstance(self.operator, Blend)
            return list(self.operator.parts)
        return [self.operator]

    def predict(
        self,
        inputs: Any,
        coords: Any = None,
        alpha: float = 0.05,
        delta: float | None = None,
        *,
        groups: Any = None,
        weights: Any = None,
        clusters: Any = None,
        mask: Any = None,
        spool: PathLike | None = None,
    ) -> Band:
        """Bands for new inputs. Warns if they are unlike the calibration inputs.

        The band is infinite at points that calibration says nothing about. If the guarantee does
        not carry over to these points at all, it raises `GuaranteeError`.

        Args:
            inputs: A row for each function. Columns are matched by name, axes by name and label,
                and categories by value. Arrays without names go by position.
            coords: Where to predict; by default on the calibration grid. If each run has its own
                mesh: a list of the new ones.
            alpha: How often the band may miss.
            delta: Keep the level for this very calibration set, with confidence 1 - delta.
            groups: Each function's group, if the calibration functions had groups. For this and
                the next two, a data frame's column of the model's own name serves.
            weights: Each function's likelihood ratio, if the calibration functions had weights.
            clusters: Each function's cluster, so that the unfamiliar flag counts each once.
            mask: The values that will be observed, shaped like the outputs or like one of them.
                The promise, and any answer about a limit, is then about those.
            spool: A folder whose disk holds a large band in place of memory, for `Band.save`.
        """
        schema = self.scorer.schema
        query = schema.query(inputs, coords)
        require_runs_of(query.ids, groups=groups, weights=weights, clusters=clusters, mask=mask)
        groups = schema.label_in(inputs, "groups", groups) if self.rule.grouped else groups
        weights = schema.label_in(inputs, "weights", weights)
        clusters = schema.label_in(inputs, "clusters", clusters)
        if groups is not None and not self.rule.grouped:
            raise GuaranteeError("groups= needs a calibration whose functions had groups too.")
        labels = as_labels(clusters, len(query), "clusters")
        request = Request(
            query,
            alpha,
            delta,
            self._spelled(as_labels(groups, len(query), "groups")),
            as_weights(weights, len(query)),
            None if labels is None else number_by_appearance(labels),
            None if mask is None else schema.mask(mask, query),
        )
        return self.band_for(request, None if spool is None else Path(spool))

    def band_for(self, request: Request, folder: Path | None = None) -> Band:
        """As `predict`, for inputs that are aligned already."""
        reach = self.reach(request)
        return self._band(request, reach, self._gathered(request, reach, folder))

    def center(self, inputs: Any, coords: Any = None) -> Array:
        """The prediction alone, with no promise, at any points that the model accepts."""
        query, scorer = self.scorer.schema.query(inputs, coords), self.scorer
        query.require_shapes(scorer.schema.shapes)
        pieces = query.pieces(scorer.blocks(self.operator, query))
        center = np.concatenate([scorer.predict(self.operator, part).center for part in pieces])
        center = self._without_padding(center, query.domain, slice(None))
        return center.reshape(-1, *self._shape(query, center.shape[2])[1])

    def evaluate(
        self, test: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> Metrics:
        """Compare the bands with known outputs, without keeping them."""
        _, _, metrics = self.compare(test, alpha, delta)
        return metrics

    def leave_one_out(
        self, data: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> Metrics:
        """Figures that cost no test set. Each calibration function is predicted by a model that
        has not seen it, and gets its band from the other calibration functions.

        The errors and widths are fair estimates for new functions. The coverage meets the level by
        construction, so it cannot show that new functions are unlike these.

        Args:
            data: The functions that this model was made from, or those that calibrated it.
        """
        from cdeeponet.conformal.left_out import left_out  # which builds on this module

        require_data(data, "data")
        model, cal = left_out(self, data)
        return model.evaluate(cal, alpha, delta)

    def assess(
        self, test: OperatorData, alpha: float = 0.05, delta: float | None = None
    ) -> tuple[Band, Metrics]:
        """The bands for functions with known outputs, and how they did."""
        band, _, metrics = self.compare(test, alpha, delta, keep=True)
        return band, metrics

    def compare(
        self, test: OperatorData, alpha: float, delta: float | None, keep: bool = False
    ) -> tuple[Band, Tally, Metrics]:
        """Without `keep`, the band's arrays hold only the first function."""
        require_data(test, "test")
        test = self.aligned(test)
        if not self.rule.leaves_out:
            if trained := int(self.operator.origin.has_trained_on(test).sum()):
                warn(f"{trained} of the test functions were used in training: the figures flatter.")
            elif marked := int(test.trains_only.sum()):
                warn(f"{marked} of the test functions are marked trains_only, unlike new ones.")
            self._warn_of_reuse(test)
        request = self._request(test, alpha, delta)
        reach = self.reach(request)
        tally = Tally(self.scorer, test, self.operator.origin.plausible)
        kept = self._gathered(request, reach) if keep else None
        for ends in [kept] if kept else self._blocks(request, reach):
            tally.add(ends)
            kept = kept or tuple(end[:1] for end in ends)
        assert kept is not None
        band = self._band(request, reach, kept)
        return band, tally, tally.metrics(band, *self._laws(request, reach), self.rule.leaves_out)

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
        self,
        data: OperatorData,
        alpha: float | None = None,
        rate: float | None = None,
        *,
        issued_by: "Calibrated | None" = None,
    ) -> "Calibrated":
        """A copy whose thresholds have learned from the bands of one batch of functions.

        All of them are judged by the band that `predict` gives now. Functions that were used in
        training are refused.

        Args:
            data: A batch whose bands have been taken, and whose outputs are now known.
            alpha: The level to track, fixed at the first update; by default 0.05.
            rate: The step of the threshold after one function misses; by default a fifth of
                its size.
            issued_by: The earlier model that gave their bands, if there have been updates since.
        """
        require_data(data, "data")
        require_drawn_at_random(data)
        data = self.aligned(data)
        rule = Online.start(self.rule, alpha, rate)
        if trained := int(self.operator.origin.has_trained_on(data).sum()):
            raise GuaranteeError(
                f"{trained} of these {len(data)} functions were used in training. Their errors "
                "are too small, and would narrow the band for new functions."
            )
        self._warn_of_reuse(data)
        self.scorer.require_bounds(data)
        issuer = self._as_issuer(rule)
        if issued_by is not None:
            earlier = Online.start(issued_by.rule, rule.alpha, None)
            same = np.array_equal(issued_by.sample.inputs, self.sample.inputs)
            if not same or earlier.batches > rule.batches:
                raise GuaranteeError("issued_by= must be an earlier state of this calibration.")
            issuer = issued_by._as_issuer(earlier)
        misses = issuer._misses(data, rule.alpha)
        checksum = checksum_of(data)
        if checksum == rule.checksum and len(data.representatives) > 1:
            warn("This batch equals the one of the last update, and now counts twice.")
        rule = replace(rule.after(misses), checksum=checksum)
        updated = replace(self, rule=rule)
        if not data.masked or self.support.hidden:
            return updated
        # The thresholds now follow the misses of observed values, and of no others.
        scorer = replace(self.scorer, schema=replace(self.scorer.schema, masked=True))
        return replace(
            updated, scorer=scorer, support=replace(self.support, hidden=hides_values(data))
        )

    def _as_issuer(self, online: Online) -> "Calibrated":
        """A full-conformal band is not that of the threshold from which updates start."""
        return self if isinstance(self.rule, Full) else replace(self, rule=online)

    def save(self, path: PathLike) -> None:
        """Write one file. A file that is there already is replaced only once this one is whole.

        Raises `GuaranteeError` if a wrapped model or a plugin has changed since calibration.
        """
        from cdeeponet.storage.model_file import save  # zarr is slow to import

        save(self, path)

    def to_torch(self, alpha: float = 0.05, delta: float | None = None) -> Any:
        """A differentiable torch module from inputs to `(center, lower, upper)` on the model's
        grid, all in the data's own units. It takes a tensor with a row for each function, or a
        dict of those, and has the attributes `shapes`, `columns` and `promise`.

        Raises `GuaranteeError` for a model that cannot keep its promise in that form.
        """
        from cdeeponet.handover.module import BandModule  # torch is slow to import

        return BandModule(self, alpha, delta)

    def export(self, path: PathLike, alpha: float = 0.05, delta: float | None = None) -> None:
        """Write `to_torch` as an ONNX file, once ONNX Runtime has given the band of `predict`.

        It needs the `onnx` extra, and refuses what `to_torch` does.
        """
        from cdeeponet.handover.export import export

        export(self, path, alpha, delta)

    def aligned(self, data: OperatorData) -> OperatorData:
        """The functions as this model takes them, with its reading of equal inputs."""
        schema = self.scorer.schema
        data = copy.copy(data.aligned_to(schema).assuming(schema.equal_inputs))
        data.groups = self._spelled(data.groups)
        return data

    def _spelled(self, groups: Array | None) -> Array | None:
        """As the calibration spelt them, where only the letter case differs."""
        if groups is None or not (known := self.rule.groups):
            return groups
        spellings = {folded(group): group for group in known} | {group: group for group in known}
        labels, places = np.unique(groups, return_inverse=True)
        found = [spellings.get(own) or spellings.get(folded(own), own) for own in labels.tolist()]
        return np.array(found)[places]

    def _laws(self, request: Request, reach: Reach) -> tuple[Law, dict[Any, Law]]:
        """What coverage to expect of all these functions, and of each group that has a promise."""
        newly_masked = request.mask is not None and not self.scorer.schema.masked
        request = replace(reach.asking(request), mask=None)
        law = self.rule.law(request)
        if reach.location is not None or newly_masked:
            law = replace(law, highest=1.0)  # other points may well be easier
        groups = rows_by_group(request.groups) if self.rule.grouped else {}
        return law, {group: self.rule.law(request.take(rows)) for group, rows in groups.items()}

    def _misses(self, data: OperatorData, alpha: float) -> Array:
        """`(N, cells)`: how far the band of each function breaks the promise."""
        request, found, done = self._request(data, alpha, None), [], 0
        for _, lower, upper in self._blocks(request, self.reach(request)):
            block = data.block(slice(done, done + len(lower)))
            y, observed = self.scorer.truth(block)
            found.append(self.scorer.misses((lower <= y) & (y <= upper), observed, block.domain))
            done += len(lower)
        return np.concatenate(found)

    def _warn_of_reuse(self, data: OperatorData) -> None:
        if self.sample.found_in(data):
            warn(
                "These functions, or some of them, were used in calibration. The band was made to "
                "cover them, so their coverage shows nothing."
            )

    def _request(self, data: OperatorData, alpha: float, delta: float | None) -> Request:
        data.require_channels(self.scorer.schema.channels)
        hides = hides_values(data) if data.domain.meshes else data.masked
        mask = data.mask if hides else None
        # On its grid, a pointwise band is the same however many values are then observed.
        same_band = data.domain.shared and Claim.of(self.scorer) is Claim.AVERAGE
        if mask is None and self.support.hidden and not same_band:
            mask = data.mask if data.masked else np.broadcast_to(True, data.shape)
        clusters = None if data.clusters is None else data.draws
        return Request(data.query, alpha, delta, data.groups, data.weights, clusters, mask)

    def reach(self, request: Request) -> Reach:
        """Where, and how, the promise carries over to the points of this request."""
        request.query.require_shapes(self.scorer.schema.shapes)
        online, given = isinstance(self.rule, Online), takes_predictions(self.operator)
        return decide(
            self.support,
            self.scorer,
            request,
            online=online,
            given=given,
            across_points=self._looks_across_points,
        )

    def _looks_across_points(self) -> bool:
        """As the operator says. On own points, where that decides the band, it is tried too."""
        if self.operator.looks_across_points:
            return True
        witness, own_points = self.witnesses[0], self.scorer.schema.grid is None
        return bool(
            own_points and witness and witness.looks_across_points(self.scored_operators[0])
        )

    def _blocks(self, request: Request, reach: Reach) -> Iterable[Ends]:
        self._require_steady(len(request.query))
        return reach.bands(self.rule, self.operator, self.scorer, request)

    def _require_steady(self, functions: int) -> None:
        """Refuses a wrapped model or a plugin that no longer answers as it did in calibration."""
        for operator, witness in zip(self.scored_operators, self.witnesses, strict=True):
            if witness and self._runs_outside_code:
                witness.require_steady(operator, self.scorer, functions)

    @cached_property
    def _runs_outside_code(self) -> bool:
        return any(
            isinstance(part, Wrapped) or not all(map(registry.is_built_in, part.plugins))
            for part in self.operator.components
        )

    def _gathered(
        self, request: Request, reach: Reach, folder: Path | None = None
    ) -> tuple[Any, ...]:
        buffers = [SpillBuffer(len(request.query), folder is not None, folder) for _ in range(3)]
        for ends in self._blocks(request, reach):
            rows = slice(buffers[0].filled, buffers[0].filled + len(ends[0]))
            for buffer, end in zip(buffers, ends, strict=True):
                buffer.add(self._without_padding(end, request.query.domain, rows))
        return tuple(buffer.values() for buffer in buffers)

    def _without_padding(self, values: Array, domain: Domain, rows: slice) -> Array:
        """NaN after the last point of each of these functions' own meshes."""
        if not domain.meshes or self.scorer.functional:
            return values
        return np.where(domain.take(rows).real[..., None], values, np.nan)

    def _shape(self, query: Query, channels: int) -> tuple[Domain, tuple[int, ...]]:
        """The target's points, and its shape for one function."""
        if self.scorer.functional:
            return Domain.of(None), (channels,) if channels > 1 else ()
        return query.domain, (*query.domain.shape, *self.scorer.schema.channel_axis)

    def _band(self, request: Request, reach: Reach, ends: tuple[Any, ...]) -> Band:
        scorer = self.scorer
        domain, shape = self._shape(request.query, ends[0].shape[2])
        center, lower, upper = (
            derived(lambda part: part.reshape(-1, *shape), [end]) for end in ends
        )
        p_values, unfamiliar = self.novelty.judge(request)
        if unfamiliar:
            warn(UNFAMILIAR)
        if odd_shapes := self.support.odd_shapes(request.query):
            warn(odd_shapes)
        masked = self.support.hidden if scorer.schema.meshes else scorer.schema.masked
        masked |= request.mask is not None
        subject = scorer.subject(masked)
        if scorer.functional and reach.location:
            subject += " at these points"
        promise = self.rule.promise(
            lambda level: scorer.claim(level, masked) + reach.condition, reach.asking(request)
        )
        if (evolution := scorer.schema.evolution) and evolution.window:
            promise += " Windows of one record are not independent, so this level is an estimate."
        if scorer.schema.names.finished_only:
            promise += " Runs that failed were left out, so this is about runs that finish."
        return Band(
            center,
            lower,
            upper,
            float(exact(request.alpha)),
            promise,
            domain,
            p_values,
            unfamiliar or bool(odd_shapes),
            reach.whole,
            scorer.names,
            subject=subject,
            mask=None if scorer.functional else request.mask,
            mask_needed=reach.mask_needed,
            labels=Labels() if scorer.functional else scorer.schema.outputs_at(domain),
            runs=request.query.ids,
        )

    def __repr__(self) -> str:
        score = (
            "leave-one-out" if isinstance(self.rule, Full) else registry.name_of(self.scorer.score)
        )
        return (
            f"Calibrated({self.operator.origin.description}, "
            f"{score} score, {self.scorer.guarantee.name} guarantee)"
        )
