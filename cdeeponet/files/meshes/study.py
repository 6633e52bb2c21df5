"""Mesh files and any table of parameters as the inputs, coordinates and outputs of runs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cdeeponet.data.intake import LabelledInputs
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.matching import folded, listed
from cdeeponet.data.meshes.collection import Meshes
from cdeeponet.data.meshes.intake import NO_PARAMETERS
from cdeeponet.data.meshes.layout import another_mesh
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.offer import SOLE, Offer
from cdeeponet.data.query import SINGLE
from cdeeponet.data.schema import Schema
from cdeeponet.errors import DataError, FileError, SettingsError
from cdeeponet.files.meshes.design import Design, design_in
from cdeeponet.files.meshes.folder import Folder
from cdeeponet.files.meshes.isolation import isolated
from cdeeponet.files.meshes.listing import folder_of, mesh_paths, named_runs_in
from cdeeponet.files.meshes.run_file import Overview, Wanted, overview_of
from cdeeponet.files.meshes.state import WHOLE
from cdeeponet.files.options import Options, as_list

ALL_TIMES, LAST_TIME = "all", "last"
_FOR_ARRAYS = ("coords", "cells", "mask", "part", "channel_axis", "runs_last")


@dataclass(eq=False)
class Study:
    options: Options
    source: Any
    """The folder, pattern or file of the meshes."""
    paths: dict[str, Path]
    design: Design | None
    passed_over: dict[str, str]
    """Why some tables in the folder have no use."""
    with_outputs: bool

    @classmethod
    def of(cls, options: Options, with_outputs: bool) -> "Study":
        if given := [name for name in _FOR_ARRAYS if getattr(options, name) not in (None, [], ())]:
            raise SettingsError(f"{given[0]} does not apply to mesh files.")
        if options.times not in (None, ALL_TIMES, LAST_TIME):
            raise SettingsError(f"times must be 'all' or 'last'; got {options.times!r}.")
        source, table = options.path, options.outputs_path
        if table is not None and mesh_paths(table):
            source, table = table, source
        if mesh_paths(table):
            raise DataError("Inputs and outputs must be fields of the same mesh files.")
        paths = named_runs_in(source)
        if table is not None:
            return cls(options, source, paths, Design.of(table, paths, options), {}, with_outputs)
        return cls(
            options, source, paths, *design_in(folder_of(source), paths, options), with_outputs
        )

    @property
    def schema(self) -> Schema | None:
        return self.options.schema

    @cached_property
    def example(self) -> Overview:
        """Of the first file that opens."""
        *earlier, last = self.paths.values()
        for path in earlier:
            with suppress(FileError):
                return isolated(overview_of, path)
        return isolated(overview_of, last)

    @cached_property
    def wanted(self) -> Wanted:
        reading = self.schema.names.reading if self.schema else {}
        labels = [key for key in self.label_keys.values() if not self._is_in_table(key)]
        return Wanted(
            tuple(dict.fromkeys([*self.keys_in_files, *labels])),
            self._output_keys() if self.with_outputs else (),
            (self.options.times or reading.get("times")) == LAST_TIME,
            self.schema.mesh_kind if self.schema else None,
        )

    @cached_property
    def keys_in_files(self) -> list[str]:
        """Of the inputs that are not in the table."""
        keys = as_list(self.options.inputs)
        if self.design and self.design.keys:
            in_table = ",".join(self.design.keys).split(",")
            keys = [key for key in keys if key not in self.design.keys and key not in in_table]
        if self.schema and not self.options.inputs:
            keys = [key for key in _inputs_of(self.schema) if not self._is_in_table(key)]
        return keys

    @cached_property
    def folder(self) -> Folder:
        """The runs that can be used. Without outputs, that must be all of them."""
        design, failures, paths = self.design, {}, self.paths
        if both := {*map(folded, self.keys_in_files)} & {*map(folded, self.wanted.outputs)}:
            raise DataError(f"{both.pop()!r} is given as both the inputs and the outputs.")
        if design:
            failures = {
                n: f"{design.side.name} has no row for it" for n in paths if n not in design.rows
            }
            failed = design.side.marked_as_failed() & self.with_outputs
            failures |= {
                n: "it is marked as failed" for n, row in design.rows.items() if failed[row]
            }
        folder = Folder.read({n: own for n, own in paths.items() if n not in failures}, self.wanted)
        folder.failures |= failures
        if folder.failures and not (folder.headers and self.with_outputs):
            count = "Some" if folder.headers else "All"
            tables = "".join(f" Of {name}: {why}." for name, why in self.passed_over.items() if why)
            raise DataError(
                f"{count} of the runs in {self.source} cannot be used: {causes(folder.failures)}."
                + tables
            )
        if design:
            design.require_agreement({name: own.field_data for name, own in folder.headers.items()})
        self._require_components(folder.first.components)
        return folder

    def _require_components(self, found: dict[str, tuple[str, ...]]) -> None:
        """Where both the model's files and these name them, in the same order."""
        known = dict(self.schema.names.reading.get("components", ())) if self.schema else {}
        for key in known.keys() & found.keys():
            if tuple(known[key]) != found[key]:
                raise DataError(
                    f"The components of {key} are {listed(found[key])} in {self.source}, but the "
                    f"model has {listed(known[key])}."
                )

    @cached_property
    def space(self) -> Mesh | Meshes:
        """The one mesh that all runs have, or each one's own."""
        folder, meshes = self.folder, self.folder.all_meshes()
        if self.schema and self.schema.meshes:
            return folder.meshes(self.schema.meshes.fields)
        if self.schema and self.schema.grid and (ours := self.schema.grid.mesh):
            for name, mesh in zip(folder.headers, meshes, strict=True):
                if not mesh.equals(ours):
                    raise DataError(f"The mesh of {name} {another_mesh(mesh, ours)}.")
            return ours
        if all(map(meshes[0].equals, meshes)):
            return meshes[0].with_fields({})
        return folder.meshes([key for key in self.keys_in_files if folder.numbers(key) is None])

    def inputs(self) -> LabelledInputs | None:
        """For a model that is yet to be made. None where the meshes are all the input."""
        found = self._in_files()
        if self.design and (self.design.keys or not self.options.inputs):
            of_table = self.design.side.inputs(self._rows)
            if not (found or isinstance(of_table, dict)):
                return replace(of_table, ids=self.folder.ids)
            found |= of_table if isinstance(of_table, dict) else {self.design.keys[0]: of_table}
        return {key: replace(own, ids=self.folder.ids) for key, own in found.items()} or None

    def offer(self) -> Offer:
        """For the model to take its inputs from."""
        assert self.schema is not None
        offer = Offer(str(self.source))
        if NO_PARAMETERS in self.schema.shapes:
            offer.add(NO_PARAMETERS, Labelled(np.zeros(len(self.folder.headers))))
        elif self.design:
            offer = self.design.side.offer(self._rows)
        offer.ids = self.folder.ids
        is_single = list(self.schema.shapes) == [SINGLE] and not self.schema.input_names
        for key, values in self._in_files().items():
            offer.add(SOLE if is_single else key, values)
        return offer

    def marked_to_train(self) -> Any:
        return self.design.side.marked_to_train()[self._rows] if self.design else None

    def labels(self) -> dict[str, Any]:
        """The groups, clusters and weights that were asked for."""
        found = {}
        for role, key in self.label_keys.items():
            if self.design and self._is_in_table(key):
                found[role] = self.design.side.label(key)[self._rows]
            elif (values := self.folder.numbers(key)) is not None:
                found[role] = values
            else:
                raise DataError(f"{key} varies within a run, but {role} need one value for each.")
        return found

    @property
    def label_keys(self) -> dict[str, str]:
        """By role: those that were asked for, or that the model's own table had."""
        found = {role: key for role, key in self.options.labels.items() if key}
        for role in self.options.labels if self.schema else ():
            if (key := getattr(self.schema.names, role)) and self._is_in_table(key):  # type: ignore[union-attr]
                found.setdefault(role, key)
        return found

    @property
    def lists_every_run(self) -> bool:
        """Whether a row of the table without a file is a run that failed. For a later folder or a
        pattern, it may as well be one that was not chosen."""
        return self.schema is None and Path(self.source).is_dir()

    @property
    def _rows(self) -> Any:
        assert self.design is not None
        return np.array([self.design.rows[name] for name in self.folder.headers])

    def _is_in_table(self, key: str) -> bool:
        return bool(self.design and self.design.side.has(key))

    def _in_files(self) -> dict[str, Labelled]:
        """A field that is uniform in every run is a parameter. Other fields are inputs here only
        if the runs share their mesh."""
        found, shapes = {}, self.schema.shapes if self.schema else {}
        own_fields = self.space[0].fields if isinstance(self.space, Meshes) else {}
        for key in (key for key in self.keys_in_files if key not in own_fields):
            values: Any = self.folder.numbers(key)
            if isinstance(self.space, Mesh):
                expected = shapes.get(key, shapes.get(SINGLE, ()))
                if values is None or expected[:1] == (len(self.space),):
                    values = self.folder.input_field(key)
            if values is None:
                raise DataError(f"{key} varies within a run, but the model takes one value of it.")
            found[key] = Labelled(values)
        return found

    def _output_keys(self) -> tuple[str, ...]:
        given, names = as_list(self.options.outputs), self.schema and self.schema.names
        if names:
            ours = [name for name, _ in names.reading.get("fields", ())]
            ours = ours or list(names.channels or [names.outputs])
            if not given or sorted(map(folded, given)) == sorted(map(folded, ours)):
                return tuple(ours)
        if given:
            return tuple(given)
        example, taken = self.example, set(map(folded, self.keys_in_files))
        on_mesh = [key.partition("/")[2] for key in example.arrays if not key.startswith(WHOLE)]
        if len(found := [key for key in dict.fromkeys(on_mesh) if folded(key) not in taken]) != 1:
            raise DataError(
                f"Cannot tell which field of {self.source} holds the outputs. It has "
                f"{listed(example.names, 40) or 'none'}. Name them with outputs= in Python or "
                "--outputs on the command line."
            )
        return tuple(found)


def causes(failures: dict[str, str]) -> str:
    """The runs, by why they cannot be used."""
    by_cause: dict[str, list[str]] = {}
    for name, cause in failures.items():
        by_cause.setdefault(cause, []).append(name)
    shown = [f"{listed(names, 20)} ({cause})" for cause, names in by_cause.items()]
    return "; ".join(shown[:20]) + "; and more" * (len(shown) > 20)


def _inputs_of(schema: Schema) -> list[str]:
    """The names under which a model's inputs may be found."""
    found = list(schema.meshes.fields) if schema.meshes else []
    for key in (key for key in schema.shapes if key != NO_PARAMETERS):
        columns = schema.inputs[key].columns if key in schema.inputs else ()
        found += columns or (schema.names.inputs[:1] or [key] if key == SINGLE else [key])
    return found
