"""A combination of the product's features, and a hostile population of functions to try it on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet.data.arrays import Array

GRID = np.linspace(0, 1, 8)
_UNITS = 13
_CHOICES: dict[str, list[Any]] = {
    "guarantee": ["pointwise", "pointwise", "per-location", "simultaneous", "fraction"],
    "functional": [None, None, None, None, "max", "min", "mean", "integral"],
    "operator": ["function", "function with a spread", "predictions"],
    "own_points": [False, False, True],
    "mask": [None, None, "fixed", "random", "ragged"],
    "channels": [1, 2],
    "groups": [False, False, True],
    "clusters": [False, False, True],
    "equal_inputs": [None, None, "unsaid", "unsaid", "replicates", "ties"],
    "weights": [False, False, False, True],
    "asked": ["same", "same", "same", "fewer", "one point", "between", "outside"],
    "says_mask": [False, True],
    "updating": [False, False, False, False, True],
    "saving": [False, False, True],
    "alpha": [0.2, 0.3, 0.37],
}


@dataclass(frozen=True)
class Pipeline:
    """One way through the public API. `draw` gives a random one."""

    seed: int = 0
    guarantee: str = "pointwise"
    """Its name; "fraction" stands for `FractionOfPoints(0.75)`."""
    functional: str | None = None
    operator: str = "function"
    """Or "function with a spread", or "predictions"."""
    own_points: bool = False
    mask: str | None = None
    """Or "fixed", "random" or "ragged"."""
    channels: int = 1
    groups: bool = False
    clusters: bool = False
    equal_inputs: str | None = None
    """None for distinct inputs; else "replicates", "ties" or "unsaid"."""
    weights: bool = False
    asked: str = "same"
    """The points asked for: or "fewer", "one point", "between" or "outside"."""
    says_mask: bool = False
    """Whether `predict` is told which values will be observed."""
    updating: bool = False
    saving: bool = False
    alpha: float = 0.2

    @classmethod
    def draw(cls, seed: int) -> "Pipeline":
        rng = np.random.default_rng(seed)
        return cls(seed, **{name: own[rng.integers(len(own))] for name, own in _CHOICES.items()})


class Population:
    """Functions on which a careless rule fails. Errors are heavy-tailed and often tied. They
    crowd at the last point, are huge wherever calibration never looks, and grow with a function's
    weight, its group and the number of its repeats. The model interpolates a coarse table."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, rng = pipeline, np.random.default_rng([pipeline.seed, 1])
        repeats = rng.choice([1, 1, 1, 2, 4], _UNITS) if pipeline.equal_inputs else 1
        design = np.repeat(np.arange(_UNITS), repeats)
        members = rng.choice([1, 2, 3], len(design)) if pipeline.clusters else 1
        self.draws = np.repeat(np.arange(len(design)), members)
        self.designs = design[self.draws]
        place = np.arange(len(self.draws)) - np.searchsorted(self.draws, self.draws)
        self.inputs = rng.normal(size=(_UNITS, 3))[self.designs, place]
        self.groups = rng.choice([0, 0, 1], _UNITS)[self.designs] if pipeline.groups else None
        self.weights = rng.choice([0.3, 1, 3], _UNITS)[self.designs] if pipeline.weights else None
        n = len(self.inputs)
        self.x = np.tile(GRID, (n, 1))
        if pipeline.own_points:
            self.x = rng.random(self.x.shape)
        self.observed = self._observed(rng)
        self.errors = self._errors(rng)

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def operator(self) -> cd.Operator:
        return cd.Given() if self.pipeline.operator == "predictions" else cd.wrap(self.model)

    def model(self, inputs: Array, coords: Array) -> Any:
        x = coords[..., 0] if coords.ndim == 3 else np.tile(coords, (len(inputs), 1))
        center = self._center(inputs, x)
        if self.pipeline.operator == "function":
            return center
        return center, np.ones_like(center) + np.abs(inputs)[:, None, None]

    def arguments(self, rows: Array, x: Array) -> Array:
        """What the operator takes for these functions: for predictions, those at `(N, P)` x."""
        if self.pipeline.operator != "predictions":
            return self.inputs[rows]
        return self._center(self.inputs[rows], x)

    def data(self, rows: Array) -> cd.OperatorData:
        """These functions, as far as they were observed, with all their labels."""
        pipeline, x, observed = self.pipeline, self.x[rows], self.observed[rows]
        said = None if pipeline.equal_inputs == "unsaid" else pipeline.equal_inputs
        return cd.OperatorData(
            self.arguments(rows, x),
            self.coords(x, observed) if pipeline.own_points else GRID,
            np.where(observed, self.truth(rows, x, self.errors[rows]), np.nan),
            mask=observed if pipeline.mask else None,
            clusters=self.draws[rows] if pipeline.clusters else None,
            equal_inputs=said,
            **self.labels(rows),
        )

    def labels(self, rows: Array) -> dict[str, Any]:
        labels = {"groups": self.groups, "weights": self.weights}
        return {name: own[rows] for name, own in labels.items() if own is not None}

    def coords(self, x: Array, observed: Array) -> Array:
        """Each function's own; a ragged one is padded."""
        padding = ~observed.any(axis=2) & (self.pipeline.mask == "ragged")
        return np.where(padding, np.nan, x)[..., None]

    def truth(self, rows: Array, x: Array, errors: Array) -> Array:
        wave = self._wave(self.inputs[rows], x)
        if self.pipeline.asked != "between":  # so that tied errors stay tied
            wave = self._center(self.inputs[rows], x)
        return wave + errors + 1e3 * (x > 1)[..., None] * self._sizes

    @property
    def _sizes(self) -> Array:
        return np.array([1, 1e-4][: self.pipeline.channels])

    def _wave(self, inputs: Array, x: Array) -> Array:
        return np.sin(4 * x + inputs[:, None])[..., None] * self._sizes

    def _center(self, inputs: Array, x: Array) -> Array:
        table = np.sin(4 * GRID + inputs[:, None])
        found = [np.interp(own, GRID, row) for own, row in zip(x, table, strict=True)]
        return np.array(found)[..., None] * self._sizes

    def _observed(self, rng: np.random.Generator) -> Array:
        shape, kind = (len(self), len(GRID), self.pipeline.channels), self.pipeline.mask
        observed = np.ones(shape, dtype=bool)
        if kind == "fixed":
            observed[:, 2:4] = False
        elif kind == "random":
            observed = rng.random(shape) < 0.6
            observed[np.arange(len(self)), rng.integers(len(GRID), size=len(self))] = True
        elif kind == "ragged":
            observed &= np.arange(len(GRID))[:, None] < rng.integers(3, 9, (len(self), 1, 1))
        return observed

    def _errors(self, rng: np.random.Generator) -> Array:
        size = np.exp(rng.normal(size=len(self))) * np.bincount(self.designs)[self.designs] ** (
            rng.choice([-2.0, 2.0])
        )
        for label in (self.weights, None if self.groups is None else 1 + 4 * self.groups):
            size = size if label is None else size * label
        noise = rng.normal(size=self.observed.shape)
        noise = noise.round() if rng.random() < 0.3 else noise
        if self.pipeline.asked == "between":  # the same at all points, far below the table's error
            return 1e-6 * size[:, None, None] * noise[:, :1] * self._sizes + 0 * noise
        noise *= np.where(self.x > 0.87, 20, 1)[..., None]
        noise[~self.observed] += 1e3
        return 0.01 * size[:, None, None] * noise * self._sizes
