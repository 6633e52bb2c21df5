"""Whether new inputs are like the calibration inputs, on which the guarantee rests."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from cdeeponet.conformal.chance import rank_test, thinned
from cdeeponet.conformal.rule import Request
from cdeeponet.data.arrays import Array, Rows
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labels import restore_by_group, rows_by_group, state_by_group
from cdeeponet.data.query import Query
from cdeeponet.data.repeats import REPLICATES, TIES, one_of_each, typical_size
from cdeeponet.data.sketch import Sketch
from cdeeponet.data.splitting import fixed_rng, number_by_appearance
from cdeeponet.errors import GuaranteeError

_MOST = 10_000
_FALSE_ALARMS = 0.001
"""Of the rank tests: half of the flag's level, which leaves room for inputs far beyond others."""
_QUANTILES = (0.1, 0.5, 0.9, 0.99)


@dataclass(frozen=True, eq=False)
class Reference:
    """The sorted novelty of independent inputs, under each reading of equal ones that may hold."""

    ties: Array | None = None
    replicates: Array | None = None

    @property
    def readings(self) -> list[Array]:
        return [known for known in (self.ties, self.replicates) if known is not None]

    def p_values(self, novelty: Array) -> Array:
        """(1 + #{a_i ≥ a}) / (n + 1). The larger of two readings' is valid under both."""
        found = [1 - known.searchsorted(novelty) / (len(known) + 1) for known in self.readings]
        return reduce(np.maximum, found) if found else np.ones(len(novelty))

    def differs_from(self, batch: "Reference", level: float) -> bool:
        """By rank tests. Every reading must say so, since only the true one keeps the level."""
        pairs = [(self.ties, batch.ties)]
        if not self._recurs_in(batch):
            pairs.append((self.replicates, batch.replicates))
        answers = [
            any(rank_test(known, new, level, _QUANTILES))
            for known, new in pairs
            if known is not None and new is not None
        ]
        return bool(answers) and all(answers)

    def _recurs_in(self, batch: "Reference") -> bool:
        """Whether discrete inputs come again, which ties do and new designs do not."""
        if self.ties is None or batch.replicates is None:
            return False
        recurring = np.isin(np.unique(batch.replicates), self.ties)
        return _discrete(self.ties) and bool(recurring.sum() > 0.75 * len(recurring))

    def state(self) -> dict[str, Any]:
        return {"ties": self.ties, "replicates": self.replicates}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Reference":
        return cls(ties=state["ties"], replicates=state["replicates"])


References = dict[str | None, Reference]
"""By group, or under None for all functions."""


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    sketch: Sketch
    calibration: References
    size_limit: float | None
    """The log of a size that lies far beyond every known input."""
    cluster_size: float
    """What a batch without labels is taken to have, as the calibration functions did."""
    shifted: References | None = None
    """Under a shift: inputs like those to come, which take the calibration inputs' place."""
    weight_cap: float | None = None
    """Under given weights w: `shifted` holds each calibration input with the chance w / cap,
    and a new input is tested with the chance cap / w. Both then follow one distribution."""

    @classmethod
    def of(
        cls, data: OperatorData, sketch: Sketch | None, shift_to: Query | None = None
    ) -> "NoveltyDetector":
        """Without a sketch of the training inputs, half of the calibration inputs give one."""
        most = min(_MOST, max(1000, 2**20 // data.query.width))
        draws = one_of_each(data.draws)
        designs_met = np.maximum.accumulate(number_by_appearance(data.units[draws]))
        is_first = np.diff(designs_met, prepend=-1) > 0  # of the draws of its design
        spare = np.ones(len(draws), dtype=bool)
        if sketch is None or (data.domain.meshes and not sketch.describes_meshes):
            spare[::2], most = False, most // 2
            sketch = Sketch.of(data.query.take(np.sort(draws[is_first & ~spare][:most])))
        designs = draws[is_first & spare]
        if data.has_replicates:  # the designs with most replicates would come first
            designs = fixed_rng("designs").permutation(designs)
        rows = {TIES: draws[spare][:most], REPLICATES: designs[:most]}
        if data.equal_inputs:
            rows = {data.equal_inputs: rows[data.equal_inputs]}
        used, novelty = np.unique(np.concatenate(list(rows.values()))), np.empty(len(data))
        size_limit = None
        if len(used):
            novelty[used], sizes = sketch.novelty(data.query.take(used))
            size_limit = _far_limit(sizes, least_tail=np.log(3))
        references = _references(novelty, rows, data.groups)
        detector = cls(sketch, references, size_limit, typical_size(data.draws))
        if shift_to is not None:
            return detector._shifted_to(shift_to, list(rows))
        if data.weights is None:
            return detector
        ordered = np.sort(data.weights)
        cap = float(ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)])
        kept = fixed_rng("calibration inputs").random(len(data)) * cap < data.weights
        rows = {reading: own[kept[own]] for reading, own in rows.items()}
        return replace(detector, shifted=_references(novelty, rows, data.groups), weight_cap=cap)

    def judge(self, request: Request) -> tuple[Array, bool]:
        """Each function's p-value, and whether the batch as a whole is unfamiliar."""
        novelty, sizes = self.sketch.novelty(request.query)
        p_values = np.ones(len(novelty))
        for group, rows in _parts(self.calibration, request.groups).items():
            p_values[rows] = self.calibration.get(group, Reference()).p_values(novelty[rows])
        counted = np.arange(len(novelty))
        if request.clusters is not None:
            counted = one_of_each(request.clusters)
        counted = counted[:: -(-len(counted) // _MOST)]
        if self._far_beyond(novelty[counted], sizes[counted]):
            return p_values, True
        expected = self.calibration if self.shifted is None else self.shifted
        parts = _parts(expected, None if request.groups is None else request.groups[counted])
        unfamiliar = len(counted) > 1 and any(
            expected[group].differs_from(
                self._batch(novelty, counted[rows], request), _FALSE_ALARMS / len(parts)
            )
            for group, rows in parts.items()
            if group in expected
        )
        return p_values, unfamiliar

    def _batch(self, novelty: Array, rows: Array, request: Request) -> Reference:
        identities = request.query.take(rows).identities()
        readings = [rows, rows[np.unique(identities, return_index=True)[1]]]
        if self.weight_cap is not None and request.weights is not None:
            chance = fixed_rng("new inputs").random(len(novelty))
            readings = [own[(chance * request.weights)[own] < self.weight_cap] for own in readings]
        size = self.cluster_size if request.clusters is None else 1.0
        return Reference(*(thinned(np.sort(novelty[own]), size) for own in readings))

    @cached_property
    def _novelty_limit(self) -> float:
        """Discrete inputs have none, since a rare value may be novel in any degree."""
        references = [*self.calibration.values(), *(self.shifted or {}).values()]
        known = np.concatenate([[], *(own.readings[0] for own in references if own.readings)])
        if not len(known) or (self.size_limit is not None and _discrete(known)):
            return np.inf
        return _far_limit(known, least_tail=1.0)

    def _far_beyond(self, novelty: Array, sizes: Array) -> bool:
        """Ranks cannot tell that a few functions are beyond all others by far."""
        beyond = novelty > self._novelty_limit
        if self.size_limit is not None:
            if sizes.max() > self.size_limit + np.log(100):  # however few such there are
                return True
            beyond |= sizes > self.size_limit
        return bool(2 * np.count_nonzero(beyond) >= len(beyond))

    def _shifted_to(self, inputs: Query, readings: list[str]) -> "NoveltyDetector":
        inputs = inputs.take(slice(None, None, -(-len(inputs) // _MOST)))
        novelty, sizes = self.sketch.novelty(inputs)
        if self._far_beyond(novelty, sizes):
            raise GuaranteeError(
                "The inputs of shift_to= lie far beyond every calibration input, and no weights "
                "can make up for that. Calibrate on runs like them."
            )
        distinct = np.unique(inputs.identities(), return_index=True)[1]
        found = {TIES: np.sort(novelty), REPLICATES: np.sort(novelty[distinct])}
        found = {reading: thinned(found[reading], self.cluster_size) for reading in readings}
        return replace(self, shifted={None: Reference(**found)})

    def state(self) -> dict[str, Any]:
        return {
            "sketch": self.sketch.state(),
            "calibration": state_by_group(self.calibration),
            "size_limit": self.size_limit,
            "cluster_size": self.cluster_size,
            "shifted": None if self.shifted is None else state_by_group(self.shifted),
            "weight_cap": self.weight_cap,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "NoveltyDetector":
        return cls(
            sketch=Sketch.restore(state["sketch"]),
            calibration=restore_by_group(Reference.restore, state["calibration"]),
            size_limit=state["size_limit"],
            cluster_size=state["cluster_size"],
            shifted=None
            if state["shifted"] is None
            else restore_by_group(Reference.restore, state["shifted"]),
            weight_cap=state["weight_cap"],
        )


def _far_limit(known: Array, least_tail: float) -> float:
    """Beyond the largest by more than that is beyond the median, and by more still among few."""
    tail = max(known.max() - np.median(known), least_tail)
    return float(known.max() + (1 + 30 / len(known)) * tail)


def _discrete(known: Array) -> bool:
    return len(np.unique(known)) <= 0.6 * len(known)


def _references(novelty: Array, rows: dict[str, Array], groups: Array | None) -> References:
    """From the rows that count under each reading."""
    found = {}
    for group, own in rows_by_group(groups).items():
        member = np.zeros(len(novelty), dtype=bool)
        member[own] = True
        found[group] = Reference(
            **{reading: np.sort(novelty[part[member[part]]]) for reading, part in rows.items()}
        )
    return found


def _parts(references: References, groups: Array | None) -> dict[str | None, Rows]:
    return rows_by_group(None if None in references else groups)
