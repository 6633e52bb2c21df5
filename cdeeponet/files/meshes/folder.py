"""The runs of many mesh files, each read once. Those that cannot be used are set aside by name."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cdeeponet.data.arrays import Array
from cdeeponet.data.meshes.collection import Meshes, padded
from cdeeponet.data.meshes.layout import times_in_words
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.stored import Source, Values, loaded_if_small
from cdeeponet.errors import DataError, FileError
from cdeeponet.files.meshes.isolation import isolated
from cdeeponet.files.meshes.run_file import Run, Wanted, read_run
from cdeeponet.files.meshes.shelf import Fetched, Shelf
from cdeeponet.files.variable import library


@dataclass(frozen=True, eq=False)
class Entry:
    """What is kept in memory of a run."""

    row: int
    """On the shelves."""
    form: str
    """Its fields and times in words. All runs must agree in this."""
    fields: tuple[tuple[str, int], ...]
    times: Array | None
    numbers: dict[str, Array]
    """Its single numbers, and the value of each input field that is the same everywhere."""
    missing: int
    """How many of its outputs are NaN."""


@dataclass(eq=False)
class Folder:
    entries: dict[str, Entry] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by the name of the run."""
    _meshes: Shelf[Mesh] = field(default_factory=Shelf)
    _outputs: Shelf[Any] = field(default_factory=Shelf)

    @classmethod
    def read(cls, paths: dict[str, Path], wanted: Wanted) -> "Folder":
        """Raises `DataError` unless most of the readable runs have the same fields and times."""
        library("vtkmodules", "meshes")  # whose absence is no fault of a run
        folder = cls()
        for name, path in tqdm(paths.items(), "reading", leave=False, disable=None, delay=2):
            try:
                folder._add(name, isolated(read_run, path, wanted))
            except (DataError, FileError) as error:
                folder.failures[name] = str(error).replace(f"{path} ", "it ", 1).rstrip(".")
        folder._set_aside_the_odd()
        return folder

    def _add(self, name: str, run: Run) -> None:
        mesh, outputs = run.mesh, np.empty(0) if run.outputs is None else run.outputs
        if outputs.size and (np.isinf(outputs).any() or np.isnan(outputs).all()):
            raise DataError("its outputs are not finite")
        if not mesh.measure.any():
            raise DataError(f"its cells have no {mesh.measure_name}")
        if self.entries and mesh.has_cells_of(first := self._meshes[0]):
            mesh.cells = first.cells  # one copy serves all
        uniform = {key: own[0] for key, own in mesh.fields.items() if (own == own[0]).all()}
        entry = Entry(
            len(self.entries),
            _form_of(run),
            run.fields,
            run.times,
            run.numbers | uniform,
            int(np.isnan(outputs).sum()),
        )
        arrays = [mesh.nodes, *mesh.fields.values(), *(mesh.cells.lists if mesh.cells else ())]
        self._meshes.append(mesh, 2 * sum(own.nbytes for own in arrays))
        self._outputs.append(outputs, outputs.nbytes)
        self.entries[name] = entry

    def _set_aside_the_odd(self) -> None:
        forms = Counter(entry.form for entry in self.entries.values())
        if len(forms) < 2:
            return
        (usual, count), (other, _) = forms.most_common(2)
        hint = ""
        if any(entry.times is not None for entry in self.entries.values()):
            hint = ". For each run's last state alone, pass times='last' or --times last"
        if 2 * count <= len(self.entries):
            first, second = (
                next(name for name, own in self.entries.items() if own.form == form)
                for form in (usual, other)
            )
            raise DataError(
                f"The runs differ: {first} has {usual}, but {second} has {other}{hint}."
            )
        for name, entry in list(self.entries.items()):
            if entry.form != usual:
                self.failures[name] = f"it has {entry.form}, where most have {usual}{hint}"
                del self.entries[name]

    @property
    def first(self) -> Entry:
        return next(iter(self.entries.values()))

    def all_meshes(self) -> Fetched[Mesh]:
        """As they were read, with every input field."""
        return Fetched(self._meshes.__getitem__, self._rows)

    def meshes(self, fields: list[str]) -> Meshes:
        """With just these input fields."""

        def fetch(row: int) -> Mesh:
            mesh = self._meshes[row]
            return mesh.with_fields({name: mesh.fields[name] for name in fields})

        meshes = Fetched(fetch, self._rows)
        return Meshes(meshes if self._meshes.on_disk else list(meshes), self._meshes.on_disk)

    def numbers(self, name: str) -> Array | None:
        """A row for each run, unless it is a field that varies within some."""
        if not all(name in entry.numbers for entry in self.entries.values()):
            return None
        values = np.stack([entry.numbers[name] for entry in self.entries.values()])
        return values[:, 0] if values.shape[1] == 1 else values

    def input_field(self, name: str) -> Values:
        """Where all runs have one mesh."""
        return self._gathered(lambda row: self._meshes[row].fields[name], None)

    def outputs(self, size: int) -> Values:
        """Padded to so many points."""
        return self._gathered(self._outputs.__getitem__, size)

    @property
    def _rows(self) -> list[int]:
        return [entry.row for entry in self.entries.values()]

    def _gathered(self, fetch: Callable[[int], Array], size: int | None) -> Values:
        """Without the axis of components, if there is only one."""
        rows = self._rows

        def read(part: slice) -> Array:
            arrays = [fetch(row) for row in rows[part]]
            found = padded(arrays, size or len(arrays[0]), -2).astype(kind, copy=False)
            return found[..., 0] if found.shape[-1] == 1 else found

        kind = np.result_type(np.float32, *{fetch(row).dtype for row in rows})
        return loaded_if_small(Source(read, (len(rows), *read(slice(1)).shape[1:]), kind))


def _form_of(run: Run) -> str:
    mesh = run.mesh
    widths = {name: own.shape[1] for name, own in mesh.fields.items()} | dict(run.fields)
    widths |= {name: len(own) for name, own in run.numbers.items()}
    parts = [
        name if width == 1 else f"{name} with {width} components" for name, width in widths.items()
    ]
    times = times_in_words(run.times)
    if run.times is not None and np.ptp(np.diff(run.times)) > 1e-4 * np.ptp(run.times):
        times += f", with a mean of {run.times.mean():.5g}"
    cells = f"cells of {mesh.dimension} dimensions"
    return f"{', '.join(parts) or 'a mesh'} at the {mesh.at}, {cells} and {times}"
