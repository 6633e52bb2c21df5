"""Where an operator came from: what calibration needs to know about its training."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.divergence import Plausible
from cdeeponet.data.domain import Domain
from cdeeponet.data.evolution import stretch_fingerprints, telling_stretches
from cdeeponet.data.query import Query
from cdeeponet.data.schema import Schema
from cdeeponet.data.sketch import Sketch


@dataclass(frozen=True, eq=False)
class Origin:
    """How an operator was made."""

    description: str = "an operator"
    seen: Array = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    """Fingerprints of every function and cluster that played a part in training."""
    notes: dict[str, str] = field(default_factory=dict)
    """What training has to tell the user, such as a sampler's swap rate."""
    sketch: Sketch | None = None
    """Of the training inputs."""
    channel_units: Array | None = None
    """The deviation of each channel of the training outputs."""
    curves: Sequence[tuple[str, Array]] = ()
    """For each stage of training: rows of step, training loss and held-out loss."""
    schema: Schema | None = None
    """Of the training data. A file holds it once, with the calibration."""
    plausible: Plausible | None = None
    """What the training outputs make believable."""

    def has_seen(self, query: Query) -> Array:
        """For each function, whether its input played a part in training."""
        if not len(self.seen):
            return np.zeros(len(query), dtype=bool)
        found = np.isin(query.fingerprints, self.seen)
        if query.domain.meshes:  # of a wrapped model, only the parameters may be known
            found |= np.isin(query.at(Domain.of(None)).fingerprints, self.seen)
        return found

    def has_trained_on(self, data: OperatorData) -> Array:
        """Whether each function played a part in training, or its cluster or a replicate did.

        A function whose input only ties with a training input did not. A trajectory did if any
        stretch of it did.
        """
        found = self.has_seen(data.query)
        if found.any():
            same_row = np.isin(data.row_fingerprints, self.seen).any(axis=0)
            found &= same_row | ~data.tied
        if data.evolution and len(self.seen):
            found |= np.isin(_stretches(data), self.seen).any(axis=1) & ~data.tied
        if data.clusters is not None:
            found |= np.isin(_cluster_fingerprints(data), self.seen)
        return found

    def including(self, parts: Sequence["Origin"]) -> "Origin":
        """For an operator that is made of others, and so has seen all that they have."""
        if not parts:
            return self
        seen = np.unique(np.concatenate([self.seen, *(part.seen for part in parts)]))
        sketch = next((own.sketch for own in (self, *parts) if own.sketch), None)
        schema = next((own.schema for own in (self, *parts) if own.schema), None)
        return replace(self, seen=seen, sketch=sketch, schema=schema)

    def state(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "seen": self.seen,
            "notes": self.notes,
            "sketch": self.sketch and self.sketch.state(),
            "channel_units": self.channel_units,
            "curves": self.curves,
            "plausible": self.plausible and self.plausible.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], schema: Schema) -> "Origin":
        return cls(
            description=state["description"],
            seen=state["seen"],
            notes=state["notes"],
            sketch=state["sketch"] and Sketch.restore(state["sketch"]),
            channel_units=state["channel_units"],
            curves=state["curves"],
            schema=schema,
            plausible=state["plausible"] and Plausible.restore(state["plausible"]),
        )


def fingerprints_of(data: OperatorData) -> Array:
    """What an `Origin` must record of functions that train."""
    rows = data.row_fingerprints[:, data.repeated].ravel()
    found = [data.query.fingerprints, _cluster_fingerprints(data), rows]
    if data.evolution:
        found.append(telling_stretches(_stretches(data), _stretches(data, halved=True)))
    return np.concatenate(found)


def _stretches(data: OperatorData, halved: bool = False) -> Array:
    is_record = bool(data.evolution and data.evolution.window)
    by_time = (block.values.reshape(*block.shape[:2], -1) for block in data.blocks())
    return np.concatenate([stretch_fingerprints(own, is_record, halved) for own in by_time])


def _cluster_fingerprints(data: OperatorData) -> Array:
    labels = () if data.clusters is None else data.clusters
    digests = b"".join(hashlib.sha256(label.encode()).digest()[:8] for label in labels)
    return np.frombuffer(digests, dtype="<u8")
