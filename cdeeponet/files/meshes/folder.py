"""The runs of many mesh files, each read once. Those that cannot be used are set aside by name."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cdeeponet.data.arrays import Array
from cdeeponet.data.ids import Ids
from cdeeponet.data.meshes.collection import Meshes, padded
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.stored import Source, Values, loaded_if_small
from cdeeponet.errors import DataError, FileError
from cdeeponet.files.meshes.isolation import isolated
from cdeeponet.files.meshes.run_file import Header, Run, Wanted, read_run
from cdeeponet.files.meshes.shelf import Fetched, Shelf
from cdeeponet.files.variable import library


@dataclass(eq=False)
class Folder:
    headers: dict[str, Header] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by the name of the run."""
    _places: dict[str, int] = field(default_factory=dict)
    """Of each run on the shelves."""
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
        mesh = run.mesh
        if self.headers and mesh.has_cells_of(first := self._meshes[0]):
            mesh.cells = first.cells  # one copy serves all
        arrays = [mesh.nodes, *mesh.fields.values(), *(mesh.cells.lists if mesh.cells else ())]
        self._meshes.append(mesh, 2 * sum(own.nbytes for own in arrays))
        self._outputs.append(run.outputs, run.outputs.nbytes)
        self.headers[name], self._places[name] = run.header, len(self._places)

    def _set_aside_the_odd(self) -> None:
        forms = Counter(header.form for header in self.headers.values())
        if len(forms) < 2:
            return
        (usual, count), (other, _) = forms.most_common(2)
        hint = ""
        if any(header.times is not None for header in self.headers.values()):
            hint = ". If only the last state of each run counts, pass times='last' or --times last"
        if 2 * count <= len(self.headers):
            first, second = (
                next(name for name, own in self.headers.items() if own.form == form)
                for form in (usual, other)
            )
            raise DataError(
                f"The runs differ: {first} has {usual}, but {second} has {other}{hint}."
            )
        for name, header in list(self.headers.items()):
            if header.form != usual:
                self.failures[name] = f"it has {header.form}, where most have {usual}{hint}"
                del self.headers[name]

    @property
    def first(self) -> Header:
        return next(iter(self.headers.values()))

    @property
    def ids(self) -> Ids:
        return Ids(np.array(list(self.headers)), "file")

    def all_meshes(self) -> Fetched[Mesh]:
        """As they were read, with every input field."""
        return Fetched(self._meshes.__getitem__, self._rows)

    def meshes(self, fields: list[str]) -> Meshes:
        """With just these input fields."""

        def fetch(row: int) -> Mesh:
            mesh = self._meshes[row]
            return mesh.with_fields({name: mesh.fields[name] for name in fields})

        meshes = Fetched(fetch, self._rows)
        found = Meshes(meshes if self._meshes.on_disk else list(meshes), self._meshes.on_disk)
        found.ids = self.ids
        return found

    def numbers(self, name: str) -> Array | None:
        """A row for each run, unless it is a field that varies within some."""
        if not all(name in header.numbers for header in self.headers.values()):
            return None
        values = np.stack([header.numbers[name] for header in self.headers.values()])
        return values[:, 0] if values.shape[1] == 1 else values

    def input_field(self, name: str) -> Values:
        """Where all runs have one mesh."""
        return self._gathered(lambda row: self._meshes[row].fields[name], None)

    def outputs(self, size: int) -> Values:
        """Padded to so many points."""
        return self._gathered(self._outputs.__getitem__, size)

    @property
    def _rows(self) -> list[int]:
        return [self._places[name] for name in self.headers]

    def _gathered(self, fetch: Callable[[int], Array], size: int | None) -> Values:
        """Without the axis of components, if there is only one."""
        rows = self._rows

        def read(part: slice) -> Array:
            arrays = [fetch(row) for row in rows[part]]
            found = padded(arrays, size or len(arrays[0]), -2).astype(kind, copy=False)
            return found[..., 0] if found.shape[-1] == 1 else found

        kind = np.result_type(np.float32, *{fetch(row).dtype for row in rows})
        return loaded_if_small(Source(read, (len(rows), *read(slice(1)).shape[1:]), kind))
