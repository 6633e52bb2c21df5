"""`cdeeponet run`: the main job."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import click

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.conformal.rank import calibration_size
from cdeeponet.errors import unknown
from cdeeponet.files.paths import staging

MODEL, METRICS, REPORT = "model.zarr.zip", "metrics.json", "report.html"
_PROBLEM_SIZES = (1000, 500, 1000)
_FILE_SHARES = (0.6, 0.2, 0.2)


@dataclass(frozen=True)
class Run:
    source: str
    outputs_path: Path | None
    out: Path
    inputs: list[str]
    outputs: str | None
    coords: list[str]
    mask: str | None
    low_fidelity: Path | None
    alpha: float
    model: str
    head: str
    score: str | None
    seconds: float | None
    steps: int | None
    seed: int
    device: str | None
    as_json: bool

    def execute(self) -> None:
        needed = calibration_size(self.alpha)
        train, cal, test = self._parts()
        self._refuse_early(cal, needed)
        # Entered before training, so that a folder that cannot be written costs no time.
        with staging(self.out) as scratch:
            start = time.monotonic()
            operator = cd.fit(
                train,
                self.model,
                self.head,
                seed=self.seed,
                seconds=self.seconds,
                steps=self.steps,
                device=self.device,
            )
            setup = {
                "Model": operator.origin.description,
                "Training functions": f"{len(train)}",
                "Calibration functions": f"{len(cal)}",
                "Training time": f"{time.monotonic() - start:.1f} s",
                "Seed": f"{self.seed}",
                **operator.origin.notes,
            }
            metrics = self._write(scratch, cd.calibrate(operator, cal, self.score), test, setup)
        if self.as_json:
            click.echo(json.dumps(metrics.as_dict(), indent=2))
        else:
            notes = "".join(f"{name}: {note}\n" for name, note in operator.origin.notes.items())
            click.echo(
                f"Fitted {setup['Model']} to {len(train)} functions in {setup['Training time']}, "
                f"and calibrated it on {len(cal)}.\n{notes}{metrics}\n"
                f"Model:  {self.out / MODEL}\nReport: {self.out / REPORT}"
            )

    def _parts(self) -> tuple[cd.OperatorData, ...]:
        problems, path = registry.names(cd.Problem), Path(self.source)
        keys = {key: getattr(self, key) for key in ("inputs", "outputs", "coords", "mask")}
        if self.source in problems:
            if self.outputs_path or self.low_fidelity or any(keys.values()):
                raise cd.SettingsError(f"{self.source} is a problem, so it takes no file or keys.")
            data = cd.problem(self.source).sample(sum(_PROBLEM_SIZES), self.seed)
            return data.split(*_PROBLEM_SIZES, seed=self.seed)
        if not path.suffix and not path.exists():
            raise cd.SettingsError(f"No such file. {unknown('problem', self.source, problems)}")
        low = cd.read(self.low_fidelity, **keys) if self.low_fidelity else None
        data = cd.read(path, self.outputs_path, **keys, low_fidelity=low)
        return data.split(*_FILE_SHARES, seed=self.seed)

    def _refuse_early(self, cal: cd.OperatorData, needed: int) -> None:
        if (count := int(cal.units.max()) + 1) < needed:
            raise cd.GuaranteeError(
                f"alpha={self.alpha} needs at least {needed} independent calibration functions, "
                f"but the split leaves {count}. Use more runs or a larger --alpha."
            )
        head = registry.resolve(cd.UncertaintyHead, self.head)
        score = registry.resolve(cd.ScoreFunction, self.score or head.score)
        if score.needs_spread and not head.has_spread:
            raise cd.SettingsError(
                f"The {self.score} score needs a spread, which the {self.head} head does not give."
            )

    def _write(
        self, folder: Path, calibrated: cd.Calibrated, test: cd.OperatorData, setup: dict[str, str]
    ) -> cd.Metrics:
        from cdeeponet.report.run_report import run_report  # matplotlib is slow to import

        band, metrics = calibrated.assess(test, self.alpha)
        calibrated.save(folder / MODEL)
        (folder / METRICS).write_text(json.dumps(metrics.as_dict(), indent=2) + "\n")
        report = run_report(Path(self.source).name, setup, band, metrics, test)
        (folder / REPORT).write_text(report, encoding="utf-8")
        return metrics
