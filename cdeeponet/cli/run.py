"""`cdeeponet run`: the main job."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.cli.arguments import metrics_json, show, take_calibration
from cdeeponet.conformal.calibration import scorer_for
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.splitting import split_rows
from cdeeponet.errors import unknown, warn
from cdeeponet.files.paths import refuse_foreign, staging

MODEL, METRICS, REPORT = "model.zarr.zip", "metrics.json", "report.html"
_PROBLEM_SIZES = (1000, 500, 1000)
_FILE_SHARES = (0.6, 0.2, 0.2)
_KEYS = ("inputs", "outputs", "coords", "mask", "groups", "clusters")


def run(**given: Any) -> None:
    calibration = take_calibration(given, Path(given["source"]))
    keys = {name: given.pop(name) for name in _KEYS}
    Run(keys=keys, calibration=calibration, **given).execute()


@dataclass(frozen=True)
class Run:
    source: str
    outputs_path: Path | None
    keys: dict[str, Any]
    low_fidelity: Path | None
    in_order: bool
    model: str
    head: str
    seconds: float | None
    steps: int | None
    seed: int
    device: str | None
    folds: int | None
    score: str | None
    calibration: dict[str, Any]
    alpha: float
    delta: float | None
    out: Path
    as_json: bool

    def execute(self) -> None:
        refuse_foreign(*(self.out / name for name in (MODEL, METRICS, REPORT)))
        data, sizes = self._data()
        *rows, tested = split_rows(data.units, sizes, self.seed, shuffle=not self.in_order)
        train, cal = [data[np.concatenate(rows)]] * 2 if self.folds else [data[r] for r in rows]
        test = data[tested]
        self._refuse_early(cal)
        # Entered before training, so that a folder that cannot be written costs no time.
        with staging(self.out) as scratch:
            from cdeeponet.report.run_report import run_report  # matplotlib is slow to import

            start = time.monotonic()
            calibrated = self._calibrated(train, cal)
            origin = calibrated.operator.origin
            setup = {
                "Model": origin.description,
                **origin.notes,
                "Training functions": f"{len(train)}",
                "Calibration functions": f"{len(cal)}",
                "Time": f"{time.monotonic() - start:.1f} s",
                "Seed": f"{self.seed}",
            }
            band, metrics = calibrated.assess(test, self.alpha, self.delta)
            calibrated.save(scratch / MODEL)
            (scratch / METRICS).write_text(metrics_json(metrics))
            target = calibrated.scorer.target(test)
            page = run_report(Path(self.source).name, setup, band, metrics, target)
            (scratch / REPORT).write_text(page, encoding="utf-8")
        if not self.in_order:
            _warn_of_drift(band, target, tested)
        lines = "".join(f"{name}: {value}\n" for name, value in setup.items())
        show(
            metrics,
            self.as_json,
            lines,
            f"Saved: {self.out / MODEL}\nReport: {self.out / REPORT}\n",
        )

    def _data(self) -> tuple[cd.OperatorData, tuple[float, ...]]:
        problems, path = registry.names(cd.Problem), Path(self.source)
        if self.source in problems:
            if self.outputs_path or self.low_fidelity or any(self.keys.values()):
                raise cd.SettingsError(f"{self.source} is a problem, so it takes no file or keys.")
            return cd.problem(self.source).sample(sum(_PROBLEM_SIZES), self.seed), _PROBLEM_SIZES
        if not path.suffix and not path.exists():
            raise cd.SettingsError(f"No such file. {unknown('problem', self.source, problems)}")
        unlabelled = self.keys | {"groups": None, "clusters": None}
        low = cd.read(self.low_fidelity, **unlabelled) if self.low_fidelity else None
        return cd.read(path, self.outputs_path, **self.keys, low_fidelity=low), _FILE_SHARES

    def _refuse_early(self, cal: cd.OperatorData) -> None:
        scorer = scorer_for(cal, **self.calibration)
        needed = cd.plan(self.alpha, self.delta, scorer.guarantee)
        for group, rows in rows_by_group(cal.groups).items():
            count = len(np.unique(cal.units[rows]))
            if (count := count - count % min(self.folds or 1, count)) < needed:
                where = "" if group is None else f" in group {group!r}"
                raise cd.GuaranteeError(
                    f"This level needs at least {needed} independent calibration functions, but "
                    f"the split leaves {count}{where}. Use more runs, a larger --alpha or --folds."
                )
        if self.folds and self.delta is not None:
            raise cd.GuaranteeError("No guarantee is known for CV+ with --delta.")
        head = registry.resolve(cd.UncertaintyHead, self.head)
        score = registry.resolve(cd.ScoreFunction, self.score or head.score)
        if score.needs_spread and not head.has_spread:
            raise cd.SettingsError(
                f"The {self.score} score needs a spread, which the {self.head} head does not give."
            )

    def _calibrated(self, train: cd.OperatorData, cal: cd.OperatorData) -> cd.Calibrated:
        def fit(functions: cd.OperatorData) -> cd.Operator:
            seconds = self.seconds and self.seconds / (self.folds or 1)
            options: Any = {"seed": self.seed, "steps": self.steps, "device": self.device}
            return cd.fit(functions, self.model, self.head, seconds=seconds, **options)

        if self.folds:
            return cd.cross_calibrate(
                train, fit, self.folds, self.score, seed=self.seed, **self.calibration
            )
        return cd.calibrate(fit(train), cal, self.score, **self.calibration)


def _warn_of_drift(band: cd.Band, test: cd.OperatorData, rows: cd.Array) -> None:
    """Neighbours in the file with like errors betray a process that drifts."""
    errors = np.abs(test.values - band.center.reshape(test.observed.shape))
    sizes = (errors / (errors.mean(axis=(0, 1)) + 1e-300)).mean(axis=(1, 2), where=test.observed)
    ranks = sizes[test.representatives][np.argsort(rows[test.representatives])].argsort().argsort()
    if len(ranks) > 10 and np.ptp(sizes) > 0:
        correlation = np.corrcoef(ranks[1:], ranks[:-1])[0, 1]
        if correlation * len(ranks) ** 0.5 > 3.1:  # one time in 1000 by chance
            warn(
                f"Errors of neighbouring runs in the file are correlated ({correlation:.2f}). If "
                "it is in time order, a random split says nothing about later runs: see --in-order."
            )
