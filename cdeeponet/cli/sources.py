"""The training, calibration and test functions of a run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cdeeponet as cd
from cdeeponet.conformal.allotment import FEW_RUNS
from cdeeponet.data.schema import Schema
from cdeeponet.errors import unknown, warn
from cdeeponet.files.assembly import assemble
from cdeeponet.files.by_schema import read_like
from cdeeponet.files.meshes.listing import is_pattern
from cdeeponet.files.opening import by_part
from cdeeponet.files.options import Options

_PARTS = ("train", "calibration", "test")
_PROBLEM_SIZES, _FILE_SHARES = (1000, 500, 1000), (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Sources:
    source: str
    reading: Options
    calibration_files: tuple[Path, ...]
    test_files: tuple[Path, ...]
    split: tuple[float, ...] | None
    in_order: bool
    seed: int
    problem: dict[str, Any]
    low_fidelity: Path | None = None
    points: int | None = None
    trains: bool = True
    """If not, another model has made the predictions, and may have seen some parts of a file."""

    def parts(self, wanted: list[str]) -> tuple[dict[str, cd.OperatorData], list[str]]:
        """Those that are not given apart are cut from the source. There may be no test part. Also
        returns the names of those that were drawn at random.

        Where the user has not said how to share the runs between training and calibration, they
        come as one part, called "all".
        """
        if self.reading.window and not self.in_order:
            return replace(self, in_order=True).parts(wanted)
        data, given, sizes = self._data()
        if "calibration" in given and "train" not in wanted:
            raise cd.SettingsError(
                "Here the first file calibrates, so no calibration runs can come apart. Leave out "
                "--calibration, or choose one part of the file with --part."
            )
        usual = dict(zip(_PARTS, sizes, strict=True))
        shares = {name: usual[name] for name in wanted if name not in given}
        if "train" not in wanted and "calibration" in shares:
            shares["calibration"] += usual["train"]
        if self.split:
            may_lack_a_test = "train" in wanted or not self.trains  # CV+ can leave none out
            cut = self._cut(data, self._asked_for(list(shares), may_lack_a_test))
        else:
            if "train" in wanted and sizes == _FILE_SHARES and not self.in_order:
                shares = _sparing(shares, len(data))
            total = sum(shares.values())
            cut = self._cut(data, {name: share / total for name, share in shares.items()})
        return cut | given, [] if self.in_order else list(cut)

    def _asked_for(self, names: list[str], may_lack_a_test: bool) -> dict[str, float]:
        assert self.split
        is_optional = may_lack_a_test and len(names) > 1 and names[-1] == "test"
        fewest = len(names) - 1 if is_optional else len(names)
        if not fewest <= len(self.split) <= len(names):
            optional = " The last may be left out." if is_optional else ""
            raise cd.SettingsError(
                f"--split needs a size for each of: {', '.join(names)}.{optional}"
            )
        return dict(zip(names, self.split, strict=False))

    def _cut(self, data: cd.OperatorData, sizes: dict[str, float]) -> dict[str, cd.OperatorData]:
        if list(sizes) == ["all"]:
            return {"all": data}
        found = data.split(*sizes.values(), seed=self.seed, shuffle=not self.in_order)
        return dict(zip(sizes, found, strict=True))

    def _data(self) -> tuple[cd.OperatorData, dict[str, cd.OperatorData], tuple[float, ...]]:
        problems, reading = cd.names(cd.Problem), self.reading
        files = {"calibration": self.calibration_files, "test": self.test_files}
        if self.source in problems:
            if self.low_fidelity or any(files.values()) or any(list(vars(reading).values())[1:]):
                raise cd.SettingsError(f"{self.source} is a problem, so it takes no file or keys.")
            counts = self.split and all(isinstance(size, int) for size in self.split)
            n = int(sum(self.split if self.split and counts else _PROBLEM_SIZES))
            problem = cd.problem(self.source, **self.problem)
            return problem.sample(n, self.seed, self.points), {}, _PROBLEM_SIZES
        if not (path := Path(self.source)).suffix and not (path.exists() or is_pattern(path)):
            raise cd.SettingsError(f"No such file. {unknown('problem', self.source, problems)}")
        if self.problem or self.points:
            raise cd.SettingsError("--points and a problem's settings do not apply to a file.")
        if self.low_fidelity:
            low = replace(reading, path=self.low_fidelity, outputs_path=None)
            reading = replace(
                reading, low_fidelity=assemble(replace(low, groups=None, clusters=None))
            )
        (_, first), *more = self._usable(by_part(reading)).items()
        schema, apart = Schema.of(data := assemble(first)), replace(reading, low_fidelity=None)
        given = {name: read_like(schema, replace(part, low_fidelity=None)) for name, part in more}
        for part, paths in files.items():
            if len(paths) > 2:
                raise cd.SettingsError(f"--{part} takes one file, or inputs and then outputs.")
            if paths:
                own: Any = dict(zip(("path", "outputs_path"), (*paths, None), strict=False))
                keys: Any = dict.fromkeys(
                    ("inputs", "outputs", "coords", "cells", "part")
                )  # remembered
                given[part] = read_like(schema, replace(apart, **own, **keys))
        return data, given, _FILE_SHARES

    def _usable(self, readings: list[Options]) -> dict[str, Options]:
        """The parts of a file under the names of their uses. A part that was asked for is used."""
        parts = {str(reading.part): reading for reading in readings}
        if self.reading.part or readings[0].part is None:
            return parts
        if not self.trains:
            unseen = {name: part for name, part in parts.items() if name in ("calibration", "test")}
            if not unseen:
                raise cd.GuaranteeError(
                    f"{self.source} has no part called cal or test, only {' and '.join(parts)}, "
                    "on which the model may have been trained or tuned. If it has never seen "
                    f"one, say so with --part {list(parts)[-1]}."
                )
            return unseen
        if "validation" in parts and "calibration" in parts:
            warn(f"{self.source} has a calibration part, so its validation part is not used.")
            del parts["validation"]
        return {name.replace("validation", "calibration"): part for name, part in parts.items()}


def _sparing(shares: dict[str, float], runs: int) -> dict[str, float]:
    """With training and calibration as one part, and with no test part if the runs are few."""
    found = dict(shares)
    if "calibration" in found:
        found = {"all": found.pop("train") + found.pop("calibration")} | found
    if runs <= FEW_RUNS:
        found.pop("test", None)
    return found
