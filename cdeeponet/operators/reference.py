"""Meshes whose nodes move, seen as one reference mesh with the displacement as an input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cdeeponet.data.arrays import Array, evenly_spaced
from cdeeponet.data.blocks import LARGE, row_blocks
from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.domain import Domain
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.query import Query
from cdeeponet.errors import DataError, SettingsError
from cdeeponet.operators.operator import Operator
from cdeeponet.operators.prediction import Prediction

DISPLACEMENT = "displacement"
_MOST_MODES, _MOST_VALUES = 256, 2**24
_FAINT = 1e-4
"""A mode that varies by less than this share of the strongest is left out."""


@dataclass(frozen=True, eq=False)
class Modes:
    """The principal components of an array that every run has."""

    mean: Array
    directions: Array

    @classmethod
    def of(cls, samples: Array) -> "Modes":
        """From a flat row for each run."""
        mean = samples.mean(axis=0)
        centred = samples - mean
        variances, mixtures = np.linalg.eigh(centred @ centred.T)
        rounding = 1e-13 * np.square(samples).sum()  # of single precision
        kept = np.flatnonzero(variances > _FAINT**2 * variances[-1] + rounding)[::-1][:_MOST_MODES]
        return cls(mean, centred.T @ mixtures[:, kept] / np.sqrt(variances[kept]))

    def __call__(self, samples: Array) -> Array:
        return np.asarray((samples - self.mean) @ self.directions)


@dataclass(frozen=True, eq=False)
class ReferenceMesh:
    """The mean of some meshes that have the same cells, and the modes in which they differ."""

    mesh: Mesh
    times: Array | None
    modes: dict[str, Modes]
    """Of the displacement, and of each input field."""

    @classmethod
    def of(cls, data: OperatorData) -> "ReferenceMesh":
        """Raises `SettingsError` unless the runs have their own meshes with the same cells."""
        meshes = data.domain.meshes
        if not (meshes and meshes.shared_cells):
            raise SettingsError(
                "A reference mesh needs runs whose meshes have the same cells, and differ only in "
                "where their nodes are. Use model='auto'."
            )
        first = meshes[0]
        most = np.clip(_MOST_VALUES // sum(own.size for own in _parts_of(first).values()), 32, 1000)
        sample = [_parts_of(mesh) for mesh in meshes[evenly_spaced(len(meshes), most)]]
        modes = {name: Modes.of(np.stack([own[name] for own in sample])) for name in sample[0]}
        nodes = modes[DISPLACEMENT].mean.reshape(first.nodes.shape)
        varying = {name: own for name, own in modes.items() if own.directions.size}
        return cls(Mesh(nodes, first.cells, at=first.at), data.domain.times, varying)

    def data(self, data: OperatorData) -> OperatorData:
        """The same runs, on the reference mesh."""
        moved = data[:]
        moved.query = self.query(data.query)
        return moved

    def query(self, query: Query) -> Query:
        """Raises `DataError` for a mesh with other cells."""
        meshes = query.domain.meshes
        if meshes is None:
            raise DataError("This model takes a mesh for each run: pass a list of them as coords.")
        found: dict[str, list[Array]] = {name: [] for name in self.modes}
        for rows in row_blocks(len(meshes), query.domain.mesh_size, LARGE):
            parts = [_parts_of(self._checked(mesh)) for mesh in meshes[rows]]
            for name, modes in self.modes.items():
                found[name].append(modes(np.stack([own[name] for own in parts])))
        inputs = {f"{name} modes": np.concatenate(own) for name, own in found.items()}
        return query.with_inputs(inputs, self._domain)

    @cached_property
    def _domain(self) -> Domain:
        return Domain.of(self.mesh if self.times is None else (self.times, self.mesh))

    def _checked(self, mesh: Mesh) -> Mesh:
        if not mesh.has_cells_of(self.mesh):
            raise DataError(
                f"This model takes only meshes with the cells that all its runs had "
                f"({self.mesh.description}), but one with {mesh.description} has others. For any "
                "mesh, fit the model 'mesh'."
            )
        return mesh


class OnReferenceMesh(Operator):
    """An operator that was fitted to `reference.data(...)`, asked about the runs' own meshes."""

    def __init__(self, reference: ReferenceMesh, operator: Operator) -> None:
        self.reference, self.parts = reference, (operator,)

    @property
    def natural_score(self) -> str | None:
        return self.parts[0].natural_score

    def predict(self, query: Query) -> Prediction:
        return self.parts[0].predict(self.reference.query(query))

    def predict_with_features(self, query: Query) -> Prediction:
        return self.parts[0].predict_with_features(self.reference.query(query))

    def state(self) -> dict[str, Any]:
        reference = self.reference
        modes = [(name, own.mean, own.directions) for name, own in reference.modes.items()]
        return {"mesh": reference.mesh.state(), "times": reference.times, "modes": modes}

    @classmethod
    def restore(cls, state: dict[str, Any], parts: list[Operator], device: str | None) -> Self:
        modes = {name: Modes(mean, directions) for name, mean, directions in state["modes"]}
        return cls(ReferenceMesh(Mesh.restore(state["mesh"]), state["times"], modes), parts[0])


def _parts_of(mesh: Mesh) -> dict[str, Array]:
    fields = {f"{name} field": own.astype(np.float64).ravel() for name, own in mesh.fields.items()}
    return {DISPLACEMENT: mesh.nodes.ravel()} | fields
