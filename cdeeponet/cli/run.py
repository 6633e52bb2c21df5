"""`cdeeponet run`, the main job, and `cdeeponet wrap`, which is that job without training."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet.cli import workplace
from cdeeponet.cli.arguments import metrics_json, show, take_calibration, take_reading
from cdeeponet.cli.record import circumstances, run_record, warn_of_changes
from cdeeponet.cli.sources import Sources
from cdeeponet.conformal.allotment import Allotment
from cdeeponet.conformal.calibration import scorer_for
from cdeeponet.conformal.full import Full
from cdeeponet.conformal.left_out import left_out
from cdeeponet.conformal.novelty import NoveltyDetector
from cdeeponet.conformal.rank import advice_on_alpha, calibration_size
from cdeeponet.conformal.rule import Request
from cdeeponet.conformal.scorer import Scorer
from cdeeponet.data.arrays import Rows
from cdeeponet.data.labels import rows_by_group
from cdeeponet.data.repeats import IF_TIES, TIES, WHICH_READING
from cdeeponet.data.splitting import fixed_rng
from cdeeponet.errors import warn

Parts = dict[str, cd.OperatorData]
_TITLES = {"train": "Training functions", "calibration": "Calibration functions"}


def run(model: str, head: str, folds: int | None, **given: Any) -> None:
    options = {name: given.pop(name) for name in ("seconds", "steps", "batch_size", "device")}
    options["seconds"] = options["seconds"] and options["seconds"] / (folds or 1)
    sources = {name: given.pop(name) for name in ("low_fidelity", "points")}
    settings, job = given["settings"], Run.of(given, folds, **sources)
    chosen = cd.resolve(cd.UncertaintyHead, head, **settings["head"])
    score = cd.resolve(cd.ScoreFunction, job.calibration["score"] or chosen.score)
    if score.needs_spread and not chosen.has_spread:
        raise cd.SettingsError(
            f"The {given['score']} score needs a spread, which the {head} head does not give."
        )
    network = cd.resolve(cd.OperatorModel, model, **settings["model"])
    options |= {"seed": job.sources.seed, "alpha": job.alpha}
    options["checkpoints"] = job.out / workplace.WORK

    def fit(functions: cd.OperatorData) -> cd.Operator:
        return cd.fit(functions, network, chosen, **options)

    def calibrated(parts: Parts) -> cd.Calibrated:
        if folds:
            return cd.cross_calibrate(
                parts["calibration"], fit, folds, seed=options["seed"], **job.calibration
            )
        if "all" in parts:
            return cd.fit_and_calibrate(
                parts["all"], network, chosen, delta=job.delta, **job.calibration, **options
            )
        _warn_of_shift(parts["train"], parts["calibration"])
        return cd.calibrate(fit(parts["train"]), parts["calibration"], **job.calibration)

    job.execute(["calibration", "test"] if folds else ["train", "calibration", "test"], calibrated)


def wrap(predictions: str, spread: str, lower: str, upper: str, **given: Any) -> None:
    keys = {"center": predictions, "spread": spread, "lower": lower, "upper": upper}
    keys = {role: key for role, key in keys.items() if key}
    if "center" not in keys and set(keys) not in (set(), {"lower", "upper"}):
        raise cd.SettingsError("Give --predictions, or both --lower and --upper.")
    # Equal predictions may come from different inputs, so they are no replicates.
    given |= {"inputs": list(keys.values()), "equal_inputs": given["equal_inputs"] or TIES}
    job = Run.of(given, None, trains=False)

    def calibrated(parts: Parts) -> cd.Calibrated:
        spelled = dict(zip(keys, parts["calibration"].names.inputs, strict=False))
        return cd.calibrate(cd.Given(**spelled), parts["calibration"], **job.calibration)

    job.execute(["calibration", "test"], calibrated)


@dataclass(frozen=True)
class Run:
    sources: Sources
    calibration: dict[str, Any]
    folds: int | None
    alpha: float
    delta: float | None
    out: Path
    as_json: bool
    config: Any

    @classmethod
    def of(cls, given: dict[str, Any], folds: int | None, **more: Any) -> "Run":
        reading = take_reading(given, Path(given["source"]))
        names = ("calibration_files", "test_files", "split", "in_order", "seed")
        sources = Sources(
            given["source"],
            reading,
            problem=given["settings"]["problem"],
            **{name: given[name] for name in names},
            **more,
        )
        rest = (given[name] for name in ("alpha", "delta", "out", "as_json", "config"))
        return cls(sources, take_calibration(given, reading), folds, *rest)

    def execute(self, wanted: list[str], make: Callable[[Parts], cd.Calibrated]) -> None:
        with cd.together():
            parts, drawn = self.sources.parts(wanted)
            files = list(parts.values())
            if "all" in parts:
                parts |= self._allotted(parts["all"])
                drawn.append("calibration")
            self._refuse_early(parts["calibration"])
            # Entered before training, so that a folder that cannot be written costs no time.
            with workplace.workplace(self.out) as scratch:
                found = circumstances(files) if scratch else {}
                warn_of_changes(scratch and self.config, found)
                start = time.monotonic()
                calibrated = make(parts)
                if scratch is None:
                    return
                setup = _reading(parts, wanted[0])
                if not isinstance(calibrated.rule, Full):  # whose own note says how runs are used
                    setup |= {_TITLES[name]: f"{len(parts[name])}" for name in wanted[:-1]}
                if (cal := parts["calibration"]).equal_inputs == TIES and cal.repeated.any():
                    distinct = len(np.unique(cal.query.fingerprints))
                    setup["Distinct among them"] = f"{distinct}; equal ones count one by one"
                setup["Time"] = f"{time.monotonic() - start:.1f} s"
                setup["Seed"] = f"{self.sources.seed}"
                metrics = self._write(scratch, calibrated, parts, setup, drawn)
                record = run_record(self.out, found)
                (scratch / workplace.RECORD).write_text(record, encoding="utf-8")
            origin = calibrated.operator.origin
            setup = {"Model": origin.description} | origin.notes | setup
            lines = "".join(f"{name}: {value}\n" for name, value in setup.items())
            paths = f"Saved: {self.out / workplace.MODEL}\nReport: {self.out / workplace.REPORT}\n"
            show(metrics, self.as_json, lines, paths)

    def _allotted(self, data: cd.OperatorData) -> Parts:
        """As `fit_and_calibrate` will share them out. Refuses too few."""
        allotment = Allotment.of(data, self._scorer(data), self.alpha, self.delta)
        train, cal = allotment.parts(data, self.sources.seed)
        return {"train": train, "calibration": cal}

    def _scorer(self, data: cd.OperatorData) -> Scorer:
        return scorer_for(data, **{k: v for k, v in self.calibration.items() if k != "score"})

    def _write(
        self,
        scratch: Path,
        calibrated: cd.Calibrated,
        parts: Parts,
        setup: dict[str, str],
        drawn: list[str],
    ) -> cd.Metrics:
        from cdeeponet.report.run_report import run_report  # matplotlib is slow to import

        calibrated.save(scratch / workplace.MODEL)
        source = Path(self.sources.source).name
        judged = "test" if "test" in parts else "calibration"
        test = parts[judged]
        if judged == "calibration":
            calibrated, test = left_out(calibrated, test)
        page, metrics, tally = run_report(calibrated, test, self.alpha, self.delta, source, setup)
        (scratch / workplace.METRICS).write_text(metrics_json(metrics))
        (scratch / workplace.REPORT).write_text(page, encoding="utf-8")
        if judged in drawn:
            _warn_of_drift(tally["sizes"][test.representatives], test.places[test.representatives])
        return metrics

    def _refuse_early(self, cal: cd.OperatorData) -> None:
        scorer = self._scorer(cal)
        pointwise = scorer.guarantee.averaged and not scorer.functional
        for group, rows in rows_by_group(cal.groups).items():
            self._require_enough_units(cal, rows, group, pointwise)
            self._require_enough_for_ties(cal, rows)
        if self.folds and self.delta is not None:
            raise cd.GuaranteeError("No guarantee is known for CV+ with --delta.")

    def _require_enough_units(
        self, cal: cd.OperatorData, rows: Rows, group: str | None, pointwise: bool
    ) -> None:
        units = cal.units[rows]
        count, functions = len(np.unique(units)), len(units)
        averaged = count < functions or pointwise
        needed = calibration_size(self.alpha, self.delta, averaged)
        if self.folds:  # which are of equal size
            count -= count % min(self.folds, count)
        elif not cal.equal_inputs:  # a common input trains as well
            count = len(np.unique(units[~cal.tied[rows]]))
        if count >= needed:
            return
        where = "" if group is None else f" in group {group!r}"
        advice = ""
        if cal.has_replicates and not cal.equal_inputs:
            advice = f" {IF_TIES}"
        elif self.sources.trains and self.sources.split and not self.folds:
            advice = " Without --split, the runs are shared out to suit the level."
        raise cd.GuaranteeError(
            f"This level needs at least {needed} independent calibration functions, but the "
            f"split leaves {count}{where}. {advice_on_alpha(count, self.delta, averaged)}{advice}"
        )

    def _require_enough_for_ties(self, cal: cd.OperatorData, rows: Rows) -> None:
        """Where equal inputs were dealt out in sets, reading them as ties needs enough sets."""
        if self.folds or cal.equal_inputs or cal.dealt_together < 2:
            return
        sets = len(np.unique(cal.draws[rows])) // cal.dealt_together
        if sets < calibration_size(self.alpha, self.delta, averaged=True):
            raise cd.GuaranteeError(
                f"The split leaves too few calibration functions. {WHICH_READING}"
            )


def _reading(parts: Parts, first: str) -> dict[str, str]:
    """What each column or array was used for, and what was left out of any file."""
    lines = dict(parts[first].notes)
    left_out = dict.fromkeys(own for part in parts.values() if (own := part.notes.get("Left out")))
    return lines | ({"Left out": "; ".join(left_out)} if left_out else {})


def _warn_of_shift(train: cd.OperatorData, cal: cd.OperatorData) -> None:
    some = cal[:2000]
    request = Request(some.query, 0.05, clusters=None if some.clusters is None else some.draws)
    if train.groups is None and NoveltyDetector.of(train, None).judge(request)[1]:
        warn(
            "The calibration inputs are unlike the training inputs. The guarantee is for functions "
            "like the calibration functions, and the band may be needlessly wide."
        )


def _warn_of_drift(errors: cd.Array, rows: cd.Array) -> None:
    """Neighbours in the file with like errors, `(N, C)`, betray a process that drifts."""
    sizes = np.nansum(errors / (np.nansum(errors, axis=0) + 1e-300), axis=1)
    _, which, counts = np.unique(sizes[np.argsort(rows)], return_inverse=True, return_counts=True)
    if len(sizes) <= 10 or len(counts) == 1:
        return
    ranks = (counts.cumsum() - counts / 2)[which]  # equal errors share their mean rank
    ranks = (ranks - ranks.mean()) / ranks.std()

    def correlation(order: cd.Array) -> float:
        return float(order[1:] @ order[:-1] / len(order))

    if (found := correlation(ranks)) * len(ranks) ** 0.5 < 3.1:  # passed one time in 1000
        return
    # Where most errors are equal, chance passes that more often, which shuffles bring out.
    rng = fixed_rng("shuffles")
    if all(correlation(rng.permutation(ranks)) < found for _ in range(999)):
        warn(
            f"Errors of neighbouring runs in the file are correlated ({found:.2f}). If it is in "
            "time order, a random split says nothing about later runs: see --in-order."
        )
