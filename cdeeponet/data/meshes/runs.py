"""The arguments of `OperatorData` for runs on meshes, brought into its one layout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cdeeponet.data.arrays import Array, as_array
from cdeeponet.data.intake import labelled_from
from cdeeponet.data.labelled import Labelled, Labels
from cdeeponet.data.meshes import intake
from cdeeponet.data.meshes.collection import Meshes, padded
from cdeeponet.data.meshes.mesh import CELLS, NODES, Mesh
from cdeeponet.data.meshes.stacking import is_stacked, unstacked
from cdeeponet.data.stored import Source, Values, derived, loaded_if_small
from cdeeponet.errors import DataError

_MOST_CHANNELS = 4
"""A first axis that is no longer than this may hold channels, and is not taken for times."""


class Runs(NamedTuple):
    inputs: Any
    coords: Any
    outputs: Any
    mask: Any


def in_one_layout(given: Runs, cells: Any) -> Runs:
    """With `Mesh` or `Meshes` as coordinates, and lists padded. Other data stays as it is."""
    times, space = intake.times_and_space(given.coords)
    is_ragged = intake.is_ragged(space)
    if is_ragged and cells is None and given.inputs is not None and _is_on_a_line(space):
        return _padded_curves(given)
    is_all_input = given.inputs is None and space is not None
    if cells is None and not (is_ragged or is_all_input or intake.holds_meshes(space)):
        return given
    shape = intake.shape_from(space, cells)
    if isinstance(shape, Mesh):
        if given.inputs is None:
            raise DataError("All runs share one mesh, so they need inputs that tell them apart.")
        return _on_one_mesh(given, times, shape)
    return _on_own_meshes(given, times, shape)


def _on_one_mesh(given: Runs, times: Any, mesh: Mesh) -> Runs:
    outputs, mask = labelled_from(given.outputs, "outputs"), given.mask
    if isinstance(given.outputs, np.ma.MaskedArray) and mask is None:
        mask = ~np.ma.getmaskarray(given.outputs)
    reading = _Reading.of([outputs.values.shape[1:]], [mesh], times)
    mesh = mesh.with_fields({}, reading.at)
    if reading.is_stacked:
        outputs = replace(outputs, values=unstacked(outputs.values, mesh.points), labels=Labels())
        _refuse_mask(mask)
    elif outputs.labels.separate:  # the columns of a table are nodes here
        outputs = replace(outputs, labels=Labels())
    return Runs(given.inputs, reading.coords(mesh), outputs, mask)


def _on_own_meshes(given: Runs, times: Any, shape: Sequence[Mesh]) -> Runs:
    inputs, fields = intake.apart_from_fields(given.inputs, shape)
    outputs, mask = given.outputs, given.mask
    if len(outputs.values if isinstance(outputs, Labelled) else outputs) != len(shape):
        raise DataError(f"There are {len(shape)} meshes, but not as many runs in the outputs.")
    if intake.is_list_of_arrays(outputs):
        arrays = [as_array(own, f"outputs[{row}]") for row, own in enumerate(outputs)]
        reading = _Reading.of([own.shape for own in arrays], shape, times)
        meshes = intake.with_fields(shape, fields, reading.at)
        if reading.is_stacked:
            pairs = zip(arrays, meshes, strict=True)
            arrays = [unstacked(own[None], mesh.points)[0] for own, mesh in pairs]
        outputs = Labelled(padded(arrays, meshes.size, reading.axis))
    else:
        outputs = labelled_from(outputs, "outputs")
        reading = _Reading.of_padded(outputs.values.shape[1:], shape, times)
        meshes = intake.with_fields(shape, fields, reading.at)
        if reading.is_stacked:
            outputs = Labelled(unstacked(outputs.values, meshes[0].points), ids=outputs.ids)
    if reading.is_stacked:
        _refuse_mask(mask)
    if intake.is_list_of_arrays(mask):
        mask = padded(map(np.asarray, mask), meshes.size, reading.axis, False)
    mask = _without_padding(mask, meshes, outputs.values.shape, reading.axis)
    inputs = intake.or_no_parameters(inputs, len(meshes))
    return Runs(inputs, reading.coords(meshes), outputs, mask)


class _Reading(NamedTuple):
    """How the axes of each run's outputs lie on its mesh."""

    at: str
    times: Array | None
    is_stacked: bool = False

    @property
    def axis(self) -> int:
        """That of the points, in one run."""
        return int(self.times is not None)

    def coords(self, space: Mesh | Meshes) -> Any:
        return space if self.times is None else (self.times, space)

    @classmethod
    def of(cls, shapes: list[tuple[int, ...]], meshes: Sequence[Mesh], times: Any) -> "_Reading":
        """The plainest that fits every run. Raises `DataError` if none does."""
        first, all_times = shapes[0], [times]
        if times is None and len(first) > 1 and first[0] > _MOST_CHANNELS:
            all_times.append(np.linspace(0, 1, first[0]))
        places = dict.fromkeys([meshes[0].at, NODES, CELLS])
        readings = [
            cls(at, own, stacked) for stacked in (False, True) for own in all_times for at in places
        ]
        for row, (shape, mesh) in enumerate(zip(shapes, meshes, strict=True)):
            readings = [own for own in readings if own._fits(shape, mesh, first)]
            if not readings:
                raise DataError(
                    f"The outputs of run {row} have shape {shape}, which does not fit its mesh of "
                    f"{mesh.description}{' and the other runs' * (row > 0)}. Their axes must be "
                    "any times, then the nodes or cells, then any channels."
                )
        return readings[0]

    @classmethod
    def of_padded(cls, shape: tuple[int, ...], meshes: Sequence[Mesh], times: Any) -> "_Reading":
        """For one array that holds all runs."""
        if isinstance(meshes, Meshes) and shape[times is not None :][:1] == (meshes.size,):
            return cls(meshes[0].at, times)
        return cls.of([shape], [max(meshes, key=len)], times)

    def _fits(self, shape: tuple[int, ...], mesh: Mesh, first: tuple[int, ...]) -> bool:
        points = len(mesh.cells or ()) if self.at == CELLS else len(mesh.nodes)
        before, own, after = shape[: self.axis], shape[self.axis :][:1], shape[self.axis + 1 :]
        if not (points and own) or len(after) > 1 or after != first[self.axis + 1 :]:
            return False
        if self.times is not None and before != (len(self.times),):
            return False
        return is_stacked(own[0], points) and not after if self.is_stacked else own[0] == points


def _without_padding(mask: Any, meshes: Meshes, shape: tuple[int, ...], axis: int) -> Any:
    """The mask, made false after each run's last point."""
    counts = meshes.summary.points
    if counts.min() == meshes.size:
        return mask

    def flags(rows: slice) -> Array:
        real = np.arange(meshes.size) < counts[rows, None]
        real = real[(slice(None), *[None] * axis, slice(None), *[None] * (len(shape) - axis - 2))]
        return np.broadcast_to(real, (len(real), *shape[1:]))

    real: Values = loaded_if_small(Source(flags, shape, bool), not meshes.on_disk)
    if mask is None:
        return real
    given = labelled_from(mask, "mask").values
    if given.shape != shape[: given.ndim]:
        raise DataError(f"mask has shape {given.shape}, but outputs has shape {shape}.")
    spare = (..., *[None] * (len(shape) - given.ndim))
    return derived(lambda ours, theirs: ours * theirs[spare], [real, given])


def _refuse_mask(mask: Any) -> None:
    if mask is not None:
        raise DataError("With a mask, stacked fields must come as channels, on a last axis.")


def _is_on_a_line(points: Sequence[Any]) -> bool:
    return np.shape(points[0])[1:] in ((), (1,))


def _padded_curves(given: Runs) -> Runs:
    """Places on a line are where a function was sampled, and no shape."""
    points = [as_array(own, "coords").reshape(-1, 1) for own in given.coords]
    outputs = [as_array(own, "outputs") for own in given.outputs]
    if list(map(len, points)) != list(map(len, outputs)):
        raise DataError("Each function needs as many outputs as it has coordinates.")
    size = max(map(len, points))
    masks = [np.ones(len(own), bool) for own in points] if given.mask is None else given.mask
    mask = padded(map(np.asarray, masks), size, fill=False)
    return Runs(given.inputs, padded(points, size), padded(outputs, size), mask)
