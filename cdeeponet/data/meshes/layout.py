"""What later meshes must have in common with those that a model was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cdeeponet.data.arrays import Array
from cdeeponet.data.domain import Domain
from cdeeponet.data.meshes import intake
from cdeeponet.data.meshes.cells import Cells
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.errors import DataError


@dataclass(frozen=True, eq=False)
class MeshLayout:
    """Of runs that each have their own mesh."""

    kind: dict[str, Any]
    """Their `Mesh.kind`."""
    times: Array | None
    cells: Cells | None
    """If all had the same, so that later runs need bring only their nodes."""

    @classmethod
    def of(cls, domain: Domain) -> "MeshLayout | None":
        if (meshes := domain.meshes) is None:
            return None
        return cls(meshes[0].kind, domain.times, meshes.shared_cells)

    @property
    def fields(self) -> list[str]:
        """The names of the inputs that lie on the meshes."""
        return list(self.kind["fields"])

    def taken_from(self, inputs: Any, coords: Any) -> tuple[Any, Domain]:
        """The parameters and the domain of later runs. One mesh may serve for all of them."""
        if isinstance(coords, Domain):
            coords = coords.coords
        if coords is None:
            raise DataError(
                "Each run has its own mesh, so there is no default: pass the new ones as coords."
            )
        times, space = intake.times_and_space(coords)
        shape = intake.shape_from(space, None if intake.holds_meshes(space) else self.cells)
        named = {"inputs": inputs} if self.fields == ["inputs"] else {}
        named = dict(inputs) if isinstance(inputs, Mapping) else named
        fields = {key: own for key in self.fields if (own := named.pop(key, None)) is not None}
        if isinstance(shape, Mesh):
            shape = [shape] * _runs_in(fields or inputs)
        meshes = intake.with_fields(shape, fields, self.kind["at"])
        times = self.times if times is None else times
        domain = Domain.of(meshes if times is None else (times, meshes))
        self.require_fitting(domain)
        return intake.or_no_parameters(named if fields else inputs, len(meshes)), domain

    def require_fitting(self, domain: Domain) -> None:
        """Raises `DataError` for another kind of mesh, other fields or other times."""
        if domain.meshes is None:
            raise DataError("This model takes a mesh for each run: pass a list of them as coords.")
        if problem := domain.meshes[0].unlike(self.kind, "the model's meshes"):
            raise DataError(f"The first mesh {problem}.")
        require_same_times(domain.times, self.times)

    def state(self) -> dict[str, Any]:
        kind = self.kind | {"fields": list(self.kind["fields"].items())}
        return {"kind": kind, "times": self.times, "cells": self.cells and self.cells.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "MeshLayout":
        kind = state["kind"] | {"fields": dict(state["kind"]["fields"])}
        return cls(kind, state["times"], state["cells"] and Cells.restore(state["cells"]))


def on_mesh_of(grid: Domain, domain: Domain) -> Domain:
    """For a model whose runs shared one mesh: its `grid`, if the later domain is that.

    Raises `DataError` for another mesh. Plain points are places on the model's own shape.
    """
    assert grid.mesh is not None
    later = domain.meshes or ([domain.mesh] if domain.mesh else [])
    for row, mesh in enumerate(later):
        if not mesh.equals(grid.mesh):
            which = f"Mesh {row}" if domain.meshes else "This mesh"
            raise DataError(f"{which} {another_mesh(mesh, grid.mesh)}.")
    if not later:
        return grid if grid.same_grid(domain) else domain
    if domain.times is None or same_times(domain.times, grid.times):
        return grid
    return Domain.of((domain.times, grid.mesh))


def another_mesh(mesh: Mesh, ours: Mesh) -> str:
    """Why a model that knows one mesh refuses this one, as the rest of a sentence."""
    how = "has its nodes elsewhere than" if mesh.has_cells_of(ours) else "has other cells than"
    return (
        f"({mesh.description}) {how} the one mesh that all of the model's runs had "
        f"({ours.description}), so the model knows nothing about it"
    )


def same_times(ours: Array | None, theirs: Array | None) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 0, 1e-6 * np.abs(theirs).max())


def require_same_times(given: Array | None, expected: Array | None) -> None:
    if not same_times(given, expected):
        raise DataError(
            f"These runs have {times_in_words(given)}, but the model's had "
            f"{times_in_words(expected)}."
        )


def times_in_words(times: Array | None) -> str:
    if times is None:
        return "one state"
    return f"{len(times)} times from {times[0]:g} to {times[-1]:g}"


def _runs_in(inputs: Any) -> int:
    if isinstance(inputs, Mapping):
        inputs = next(iter(inputs.values()), None)
    return 1 if inputs is None or np.isscalar(inputs) else len(inputs)
