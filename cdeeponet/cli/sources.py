"""The training, calibration and test functions of a run."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet.conformal.layout import Layout
from cdeeponet.data.splitting import split_rows
from cdeeponet.errors import unknown
from cdeeponet.files.assembly import Assembly
from cdeeponet.files.contents import PARTS
from cdeeponet.files.later import read_like

_PROBLEM_SIZES, _FILE_SHARES = (1000, 500, 1000), (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Sources:
    source: str
    reading: Assembly
    calibration_files: tuple[Path, ...]
    test_files: tuple[Path, ...]
    split: tuple[float, ...] | None
    in_order: bool
    seed: int
    problem: dict[str, Any]
    low_fidelity: Path | None = None
    points: int | None = None
    trains: bool = True
    """If not, a file's training part is what another model was trained on, and is left out."""

    def parts(self, wanted: list[str]) -> tuple[dict[str, cd.OperatorData], cd.Array | None]:
        """Those that are not given apart are cut from the source. Also returns the places that
        the test functions had there, if they were drawn at random."""
        data, given, sizes = self._data()
        if "calibration" in given and "train" not in wanted:
            raise cd.SettingsError(
                "Here the first file calibrates, so no calibration runs can come apart. Leave out "
                "--calibration, or choose one part of the file with --part."
            )
        usual = dict(zip(PARTS, sizes, strict=True))
        shares = {name: usual[name] for name in wanted if name not in given}
        if "train" not in wanted and "calibration" in shares:
            shares["calibration"] += usual["train"]
        if self.split and len(self.split) != len(shares):
            raise cd.SettingsError(f"--split needs a size for each of: {', '.join(shares)}.")
        chosen = self.split or tuple(share / sum(shares.values()) for share in shares.values())
        found = split_rows(data.units, chosen, self.seed, shuffle=not self.in_order)
        rows = {
            name: np.sort(own) if data.on_disk else own
            for name, own in zip(shares, found, strict=True)
        }
        cut = {name: data[own] for name, own in rows.items()}
        return cut | given, None if self.in_order else rows.get("test")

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
        if not (path := Path(self.source)).suffix and not path.exists():
            raise cd.SettingsError(f"No such file. {unknown('problem', self.source, problems)}")
        if self.problem or self.points:
            raise cd.SettingsError("--points and a problem's settings do not apply to a file.")
        if self.low_fidelity:
            low = replace(reading, path=self.low_fidelity, outputs_path=None)
            reading = replace(reading, low_fidelity=replace(low, groups=None, clusters=None).data())
        parts = reading.by_part()
        first, *more = parts[not self.trains and len(parts) > 1 and parts[0].part == "train" :]
        layout, apart = Layout.of(data := first.data()), replace(reading, low_fidelity=None)
        given = {str(a.part): read_like(layout, replace(a, low_fidelity=None)) for a in more}
        for part, paths in files.items():
            if len(paths) > 2:
                raise cd.SettingsError(f"--{part} takes one file, or inputs and then outputs.")
            if paths:
                own: Any = dict(zip(("path", "outputs_path"), (*paths, None), strict=False))
                keys: Any = dict.fromkeys(("inputs", "outputs", "coords", "part"))  # remembered
                given[part] = read_like(layout, replace(apart, **own, **keys))
        return data, given, _FILE_SHARES
