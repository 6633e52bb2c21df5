"""A few calibration inputs with their bands, by which a model is known when it is given again."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cdeeponet.conformal.scorer import Scorer
from cdeeponet.conformal.scoring import ends_of
from cdeeponet.data.arrays import Array, evenly_spaced
from cdeeponet.data.domain import Domain
from cdeeponet.data.meshes.collection import Meshes
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.query import Query
from cdeeponet.data.schema import Schema
from cdeeponet.errors import CdeeponetError, GuaranteeError
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction

_VALUES, _FUNCTIONS = 2**13, 64
TOLERANCE = 0.005
"""How far the ends may move on average, as a share of the band's width. For normal errors that
costs a 95% band at most a quarter of a point of coverage."""
_BETWEEN_BATCHES = 0.1
"""The same for a model in memory, whose rounding may change with the size of its batch."""
_UNSTEADY = (
    "The model no longer gives the answers that were calibrated. Either it has changed since, and "
    "must be calibrated anew, or its answer for a function depends on the others in the batch, "
    "which no calibration can make up for."
)


@dataclass(eq=False)
class Witness:
    query: Query
    threshold: Array
    """`(1, 1, C)`: about that of a 95% band."""
    ends: Array
    """`(2, functions, some points, C)`: the lower and the upper ends at that threshold."""
    tolerance: float = TOLERANCE
    steady_at: float | None = None
    """When `require_steady` last passed, on the clock of `time.monotonic`."""
    across_points: bool | None = None
    """The answer of `looks_across_points`, once it is known."""

    @classmethod
    def of(cls, scorer: Scorer, query: Query, prediction: Prediction, scores: Array) -> "Witness":
        """From a prediction of the target, and its `(N, P, C)` scores."""
        size = query.width + (0 if query.domain.shared else query.domain.points[0].size)
        rows = evenly_spaced(len(query), int(np.clip(_VALUES // size, 2, _FUNCTIONS)))
        threshold = np.zeros((1, 1, scores.shape[2]))
        for channel, own in enumerate(np.moveaxis(_some_points(scores[rows], len(rows)), 2, 0)):
            if np.isfinite(own).any():
                threshold[..., channel] = np.quantile(own[np.isfinite(own)], 0.95, method="higher")
        ends = _ends(scorer, prediction.take(rows), threshold, len(rows))
        return cls(query.take(rows).loaded(), threshold, ends)

    def confirmed(self, operator: Operator, scorer: Scorer) -> "Witness | None":
        """As it is to be saved, with room for a model that answers at random.

        None for a model that cannot answer for these functions alone. Raises `GuaranteeError`
        if the model no longer gives the answers that were calibrated.
        """
        try:
            first, *again = (self._asked(operator, scorer) for _ in range(3))
        except Exception:
            return None
        # Two answers of a random model differ by this much, to within five standard errors.
        noise = sum(_distance(first, other) for other in again) / len(again)
        noise *= 1 + 4 / len(self.query) ** 0.5
        if _distance(self.ends, first, rounding=1e-5) > _BETWEEN_BATCHES + noise:
            raise GuaranteeError(_UNSTEADY)
        return replace(self, ends=first, tolerance=TOLERANCE + noise)

    def require_steady(self, operator: Operator, scorer: Scorer, batch: int) -> None:
        """Refuse a model that now answers otherwise for single functions, before it gives bands.

        It is asked about four at first. Later it is asked about one, and only where that costs
        little: before a large batch, or a second after the last time.
        """
        if self.steady_at is not None and batch < 32 and time.monotonic() < self.steady_at + 1:
            return
        for row in range(min(len(self.query), 4 if self.steady_at is None else 1)):
            if self._has_changed(operator, scorer, slice(row, row + 1)):
                raise GuaranteeError(_UNSTEADY)
        self.steady_at = time.monotonic()

    def _has_changed(self, operator: Operator, scorer: Scorer, rows: slice) -> bool:
        """A model that answers at random, or not at all for these functions, cannot be judged."""
        query = self.query.take(rows)
        try:
            found = self._asked(operator, scorer, query)
            moved = _distance(self.ends[:, rows], found, rounding=1e-5) > _BETWEEN_BATCHES
            return moved and np.array_equal(found, self._asked(operator, scorer, query))
        except Exception:
            return False

    def looks_across_points(self, operator: Operator) -> bool:
        """Whether the operator's values move when half of a function's own points are left out.

        A model that answers at random gets room for its scatter. It is asked only once.
        """
        if self.across_points is None:
            self.across_points = self._moves_with_other_points(operator)
        return self.across_points

    def _moves_with_other_points(self, operator: Operator) -> bool:
        query = self.query.take(slice(4))
        half = slice(query.domain.size // 2)
        try:
            fewer = operator.predict(query.at(Domain.of(query.domain.points[:, half]))).center
            first, again = (operator.predict(query).center[:, half] for _ in range(2))
        except Exception:  # it cannot answer at fewer points, and so gives no wrong band there
            return False
        moved, scatter = (np.abs(own - first).mean(axis=(0, 1)) for own in (fewer, again))
        width = (self.ends[1] - self.ends[0]).mean(axis=(0, 1))
        allowed = TOLERANCE * (width if width.shape == moved.shape else width.min())
        return bool((moved > allowed + 3 * scatter + 1e-5 * np.abs(first).mean(axis=(0, 1))).any())

    def require_same(self, operator: Operator, scorer: Scorer) -> None:
        """Refuse a model, a score or a functional that gives other bands than were calibrated."""
        try:
            distance = _distance(self.ends, self._asked(operator, scorer))
        except CdeeponetError as error:
            raise GuaranteeError(f"This is not the model that was calibrated. {error}") from error
        if distance > self.tolerance:
            raise another_model(distance)

    def _asked(self, operator: Operator, scorer: Scorer, query: Query | None = None) -> Array:
        prediction = scorer.predict(operator, query or self.query)
        return _ends(scorer, prediction, self.threshold, len(self.query))

    def state(self) -> dict[str, Any]:
        return {
            "query": _query_state(self.query),
            "threshold": self.threshold,
            "ends": self.ends,
            "tolerance": self.tolerance,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], schema: Schema) -> "Witness":
        query = _restore_query(state["query"], schema).with_labels(schema.inputs)
        return cls(query, state["threshold"], state["ends"], state["tolerance"])


def another_model(distance: float) -> GuaranteeError:
    return GuaranteeError(
        "This is not the model that was calibrated, or not its functional or score: for stored "
        f"inputs the band moves by {distance:.1%} of its width or more. Load the model's weights "
        "first, or calibrate it anew."
    )


def _query_state(query: Query) -> dict[str, Any]:
    """Without a shared grid, which the file holds already."""
    inputs = list(query.inputs.items()) if isinstance(query.inputs, dict) else query.inputs
    if meshes := query.domain.meshes:
        states = [mesh.state() for mesh in meshes]
        return {"inputs": inputs, "coords": {"meshes": states, "size": meshes.size}}
    return {"inputs": inputs, "coords": None if query.domain.shared else query.domain.coords}


def _restore_query(state: dict[str, Any], schema: Schema) -> Query:
    inputs = dict(state["inputs"]) if isinstance(state["inputs"], tuple) else state["inputs"]
    coords = state["coords"]
    if layout := schema.meshes:
        meshes = Meshes([Mesh.restore(own) for own in coords["meshes"]])
        meshes.size = coords["size"]
        coords = meshes if layout.times is None else (layout.times, meshes)
    return Query(inputs, schema.grid or Domain.of(coords))


def _ends(scorer: Scorer, prediction: Prediction, threshold: Array, functions: int) -> Array:
    ends = ends_of(scorer.score, prediction, threshold)
    return np.stack([_some_points(end, functions) for end in ends])


def _some_points(values: Array, functions: int) -> Array:
    """As many as a witness of so many functions keeps."""
    _, points, channels = values.shape
    most = max(16, _VALUES // (functions * channels))
    if points <= most:
        return values
    # Steps of the golden ratio, which fall in line with no axis of a grid.
    return values[:, (np.arange(most) * 0.6180339887498949 % 1 * points).astype(int)]


def _distance(expected: Array, found: Array, rounding: float = 1e-12) -> float:
    """How far the ends have moved, as a share of the width: on average over the worst channel,
    or a tenth of the largest movement if that is more."""
    if expected.shape != found.shape:
        return 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        moved = np.where(found == expected, 0, np.abs(found - expected))
        moved = (moved - rounding * np.abs(np.nan_to_num(expected, posinf=0, neginf=0))).clip(0)
        widths = expected[1] - expected[0]
        widths = np.maximum(widths, np.median(widths, axis=(0, 1)) / 10)
        shares = np.where(moved > 0, np.fmin(moved / widths, 1), 0)
    return float(max(shares.mean(axis=(0, 1, 2)).max(), shares.max() / 10))
