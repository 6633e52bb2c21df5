"""From the paths that were given to the side of the inputs and the side of the outputs."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cdeeponet.data.ids import Join
from cdeeponet.errors import DataError, SettingsError, unknown
from cdeeponet.files.array_side import ArraySide
from cdeeponet.files.contents import Contents
from cdeeponet.files.formats import holds_tables
from cdeeponet.files.meshes.choice import holds_meshes
from cdeeponet.files.options import Options, as_list
from cdeeponet.files.side import Side

BOTH = ("inputs", "outputs")


@dataclass
class Opened:
    options: Options
    sides: list[Side] = field(default_factory=list)
    """One for both roles, or one for each."""
    passed_over: dict[str, str] = field(default_factory=dict)
    """Why some sheets of a workbook, or files of a folder, have no use."""

    @classmethod
    def of(cls, options: Options, roles: tuple[str, ...] = BOTH) -> "Opened":
        """With their runs on the first axis."""
        opened = cls.as_saved(options, roles)
        source, target = opened.source, opened.target
        if opened.options.runs_last is None and roles == BOTH and target.has_nodes_first(source):
            opened._use(replace(opened.options, runs_last=True))
        if opened.options.runs_last:
            count = opened._count_of_runs() if roles == BOTH else None
            for side in opened.sides:
                side.turn(count)
        if opened._has_two_tables:
            from cdeeponet.files.tables.two_tables import share_ids

            share_ids(*opened.sides)  # type: ignore[arg-type]
        if opened.options.runs_last is None and roles == BOTH and target.may_have_runs_last(source):
            where = " and ".join(side.name for side in opened.sides)
            raise DataError(
                f"By the first axes in {where} there are "
                f"{source.ends('inputs')[0]} and {target.ends('outputs')[0]} functions, but a last "
                "axis may count the runs. Pass runs_last=True or --runs-last if so, and "
                "runs_last=False or --runs-first if not."
            )
        return opened

    @classmethod
    def as_saved(cls, options: Options, roles: tuple[str, ...] = BOTH) -> "Opened":
        """Nothing is yet said about what their columns or arrays are for."""
        opened = cls(options)
        if options.outputs_path is None:
            opened._add(options.path, roles)
        else:
            opened._add(options.path, BOTH[:1])
            opened._add(options.outputs_path, BOTH[1:])
        opened._recall()
        return opened

    @property
    def source(self) -> Side:
        return self.sides[0]

    @property
    def target(self) -> Side:
        return self.sides[-1]

    @property
    def is_long(self) -> bool:
        """Whether either is a table with a row for each run and point."""
        return any(side.is_long for side in self.sides)

    def compare_tables(self, rows: Join) -> None:
        """Once their rows are paired, and before the outputs are chosen."""
        if self._has_two_tables:
            from cdeeponet.files.tables.two_tables import (
                pass_over_repeated_inputs,
                require_one_pairing,
            )

            design: Any
            results: Any
            design, results = self.sides
            require_one_pairing(design, results, rows)
            pass_over_repeated_inputs(design, results, rows)

    def unused(self) -> dict[str, str]:
        return {name: why for side in self.sides for name, why in side.unused().items()}

    def located(self, error: DataError, outputs: str | None) -> DataError:
        """With the files that it is about, and the arrays."""
        if any(side.name in str(error) for side in self.sides):
            return error
        where = " and ".join(side.name for side in self.sides)
        if all(isinstance(side, ArraySide) for side in self.sides):
            where += f" (inputs {', '.join(self.source.input_keys)}; outputs {outputs})"
        return DataError(f"{where}: {error}")

    @property
    def _has_two_tables(self) -> bool:
        return sum(not isinstance(side, ArraySide) for side in self.sides) == 2

    def _count_of_runs(self) -> int | None:
        """Under `runs_last`: a length that the inputs and the outputs share."""
        first, last = self.target.ends("outputs")
        return next((n for n in (last, first) if n in self.source.ends("inputs")), None)

    def _add(self, path: Any, roles: tuple[str, ...]) -> None:
        options = self.options
        if not holds_tables(path):
            keys = as_list(
                getattr(options, roles[0]) or (options.outputs if roles == BOTH else None)
            )
            self.sides.append(
                ArraySide(contents_of(path, options).part(options.part, keys), options, roles)
            )
            return
        from cdeeponet.files.tables.opening import open_tables
        from cdeeponet.files.tables.side import TableSide

        tables, passed_over = open_tables(path, options.for_files, roles)
        self.passed_over |= passed_over
        each = [roles] if len(tables) == 1 else [BOTH[:1], BOTH[1:]]
        self.sides += [
            TableSide(table, options, own) for table, own in zip(tables, each, strict=True)
        ]

    def _use(self, options: Options) -> None:
        self.options = options
        for side in self.sides:
            side.options = options

    def _recall(self) -> None:
        """Takes over the keys of the model's own file where none are given and these have them,
        and refuses a key that neither has."""
        options = self.options
        if schema := options.schema:
            names = schema.names
            found: dict[str, Any] = {
                key: names.reading.get(key) for key in ("channel_axis", "runs_last")
            }
            found["equal_inputs"] = schema.equal_inputs
            for role in (
                "groups",
                "clusters",
                "weights",
                *["mask"] * ("outputs" in self.target.plays),
            ):
                key = getattr(names, role)
                found[role] = key if key and any(side.has(key) for side in self.sides) else None
            options = replace(
                options, **{k: v for k, v in found.items() if getattr(options, k) is None}
            )
        self._use(options)
        if options.times or (options.cells and not isinstance(self.target, ArraySide)):
            wrong = "times applies to mesh files" if options.times else "cells applies to arrays"
            raise SettingsError(f"{wrong}, and not to {self.target.name}.")
        for key in filter(None, (options.ids, options.mask, *as_list(options.coords))):
            if not any(side.has(key) for side in self.sides) and not Path(key).is_file():
                known = [name for side in self.sides for name in side.listing()]
                raise DataError(f"{self.target.name}: {unknown('key', key, known)}")


def contents_of(path: Any, options: Options) -> Contents:
    return path if isinstance(path, Contents) else Contents(path, options.for_files)


def sides_as_saved(options: Options) -> list[Side]:
    """To list what they hold: a file that is split already, with all its parts."""
    sides = Opened.as_saved(options).sides
    if isinstance(options.path, Contents):
        sides[0] = ArraySide(options.path, options, sides[0].plays)
    return sides


def by_part(options: Options) -> list[Options]:
    """One for each part of a file that is split already, or else one."""
    if holds_meshes(options) or holds_tables(options.path):
        return [options]
    file = contents_of(options.path, options)
    parts = [] if options.part else file.parts(as_list(options.inputs or options.outputs))
    return [replace(options, path=file, part=part) for part in parts] or [
        replace(options, path=file)
    ]
