"""The four questions, and export: `python benchmarks/questions.py [PART ...]`.

Repeats are shared out among the cores, with one thread each.
"""

import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import question_studies as studies
from tables import show
from tasks import DATA
from timing import fastest, seconds

import cdeeponet as cd
from cdeeponet import questions

warnings.simplefilter("ignore")
QUIETLY = {"progress": False, "device": "cpu"}
FAILURES, MEASUREMENTS, NOISE = 1000, 500, 0.1
UNTUNED = [studies.well, studies.exchanger, studies.outbreak, studies.plume]
FIRST_RUNS, BATCH, ROUNDS, SEEDS = 40, 20, 4, 8


def in_parallel(job, cases):
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        found = pool.starmap(job, cases, chunksize=1)
        pool.close()
        pool.join()
    return found


def runs_at(study, cube, **more):
    outputs = study(cube)
    return cd.OperatorData(cube, studies.TIMES if outputs.ndim > 1 else (), outputs, **more)


def random_runs(study, count, seed):
    return runs_at(study, np.random.default_rng(seed).random((count, studies.DIMENSIONS[study])))


def unit_cube(study):
    return {f"x{number + 1}": (0, 1) for number in range(studies.DIMENSIONS[study])}


def sobol():
    for seed in range(5):
        runs = random_runs(studies.ishigami, 300, seed)
        calibrated, start = cd.fit_and_calibrate(runs, **QUIETLY), time.perf_counter()
        table = questions.sensitivity(calibrated, runs, unit_cube(studies.ishigami)).table
        gaps = table[["first", "total"]].to_numpy().T - studies.ishigami_indices()
        yield {
            "Seed": seed,
            "Largest error of six indices": f"{np.abs(gaps).max():.4f}",
            "Missed share": f"{table['missed'][0]:.2g}",
            "Time": seconds(time.perf_counter() - start),
        }


@cache
def beam_surrogate(quality):
    if quality == "good":
        return cd.fit_and_calibrate(random_runs(studies.beam, 60, 0), "gp", "point", **QUIETLY)
    wrong = cd.wrap(lambda cube: studies.beam(cube[:, ::-1]))
    return cd.calibrate(wrong, random_runs(studies.beam, 60, 0))


def one_failure(quality, limit, seed):
    runs = random_runs(studies.beam, 500, 1000 + seed)
    try:
        found = questions.failure_probability(
            beam_surrogate(quality), runs, unit_cube(studies.beam), exceeds=limit, seed=seed
        )
    except cd.GuaranteeError:
        return [np.nan] * 4
    return [*found.interval, *found.from_runs_alone]


def failure():
    """A refusal counts as a miss."""
    limit = np.quantile(studies.beam(np.random.default_rng(0).random((10**7, 4))), 0.8)
    for quality in ("good", "bad"):
        cases = [(quality, limit, seed) for seed in range(FAILURES)]
        lower, upper, *alone = np.transpose(in_parallel(one_failure, cases))
        width = np.nanmean(upper - lower)
        yield {
            "Surrogate": quality,
            "Holds 0.2": f"{np.mean((lower <= 0.2) & (upper >= 0.2)):.1%}",
            "Refused": int(np.isnan(lower).sum()),
            "Mean width": f"{width:.4f}",
            "Runs alone / ours": f"{np.nanmean(alone[1] - alone[0]) / width:.2f}",
        }


def one_measurement(model, seed):
    """Each has calibration runs of its own, so that the level is seen without their luck."""
    calibrated, rng = cd.load(model, device="cpu"), np.random.default_rng(seed)
    runs, truth = random_runs(studies.echoes, 100, 10_000 + seed), rng.random((1, 12))
    measured = studies.echoes(truth)[0] + NOISE * rng.normal(size=len(studies.TIMES))
    start = time.perf_counter()
    found = questions.explain(
        calibrated, runs, measured, NOISE, unit_cube(studies.echoes), seed=seed
    )
    taken, ranges = time.perf_counter() - start, found.ranges
    within = (ranges["lowest"] <= truth[0]) & (truth[0] <= ranges["highest"])
    return found.contains(truth)[0], within.all(), found.empty, found.share, taken


def inverse(count=MEASUREMENTS):
    with tempfile.TemporaryDirectory() as folder:
        calibrated = cd.fit_and_calibrate(random_runs(studies.echoes, 600, 0), "gp", **QUIETLY)
        calibrated.save(model := Path(folder, "model.zarr.zip"))
        found = in_parallel(one_measurement, [(model, seed) for seed in range(count)])
    holds, within, empty, shares, times = np.transpose(found)
    yield {
        "In the set": f"{holds.mean():.1%}",
        "Within all 12 ranges": f"{within.mean():.1%}",
        "Empty": f"{empty.mean():.1%}",
        "Empty, with the truth in the set": int((empty * holds).sum()),
        "Median share of the inputs": f"{np.median(shares):.1g}",
        "Median time": seconds(np.median(times)),
        "Longest": seconds(times.max()),
    }


def flyer_plate():
    """The four velocities of each shot that its authors use, with a noise of 1% of each."""
    folder, used = DATA / "flyer-plate", [3, 5, 7, 9]
    design = pd.read_csv(folder / "Al.trial5.design.txt", sep=" ")
    outputs, measured = {}, {}
    for shot in ("104S", "105S", "106S"):
        simulated, real = (
            pd.read_csv(folder / f"features_cdf{own}{shot}.csv") for own in ("", "_obs")
        )
        for place in used:
            outputs[f"{shot} V{place + 1}"] = 1e4 * simulated.iloc[:, place]
            measured[f"{shot} V{place + 1}"] = real.iloc[0, place]
    runs = cd.OperatorData(design, None, pd.DataFrame(outputs))
    calibrated, start = cd.fit_and_calibrate(runs, **QUIETLY), time.perf_counter()
    found = questions.explain(calibrated, runs, measured, {k: v / 100 for k, v in measured.items()})
    print(f"{found}\nIt took {seconds(time.perf_counter() - start)}.")
    yield from found.ranges.map("{:.3g}".format).reset_index(names="Parameter").to_dict("records")


def score_of(study, runs):
    calibrated = cd.fit_and_calibrate(runs, "gp", **QUIETLY)
    return calibrated, calibrated.evaluate(random_runs(study, 2000, 99)).interval_score


def with_suggestions(study, seed):
    runs = random_runs(study, FIRST_RUNS, seed)
    calibrated, _ = score_of(study, runs)
    for _ in range(ROUNDS):
        table = questions.suggest(calibrated, runs, unit_cube(study), BATCH, seed=seed).table
        cube = table[list(unit_cube(study))].to_numpy()
        runs = runs_at(study, cube, trains_only=table["trains_only"] != "")
    return score_of(study, runs)[1]


def at_random(study, count, seed):
    return score_of(study, random_runs(study, count, seed))[1]


def suggestions():
    """The random runs that reach the same score, from a curve through their geometric means."""
    spent, ratios = FIRST_RUNS + ROUNDS * BATCH, []
    sizes = [spent * share // 4 for share in (3, 4, 6, 8, 12, 16)]
    for study in UNTUNED:
        ours = np.log(
            in_parallel(with_suggestions, [(study, seed) for seed in range(SEEDS)])
        ).mean()
        cases = [(study, size, seed) for size in sizes for seed in range(SEEDS)]
        curve = np.log(in_parallel(at_random, cases)).reshape(len(sizes), -1).mean(axis=1)
        needed = np.exp(np.interp(-ours, np.maximum.accumulate(-curve), np.log(sizes)))
        ratios.append(spent / needed)
        yield {
            "Study": study.__name__,
            f"Score with {spent} runs, suggested": f"{np.exp(ours):.2g}",
            "Random": f"{np.exp(curve[1]):.2g}",
            "Random runs for that score": f"{needed:.0f}",
            "Ratio of runs": f"{ratios[-1]:.2f}",
        }
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.2f}")


def export():
    import onnxruntime

    beam = random_runs(studies.beam, 300, 0)
    models = {"`gp`, full conformal": (cd.fit_and_calibrate(beam, "gp", **QUIETLY), beam)}
    for problem, model in [("burgers", own) for own in ("kernel", "deeponet", "spectral")] + [
        ("diffusion-2d", "local"),
        ("darcy-85", "unet"),
    ]:
        train, cal = cd.problem(problem).sample(60 if model == "unet" else 1000).split(0.6, 0.4)
        operator = cd.fit(train, model, steps=100, **QUIETLY)
        models[f"`{model}` on `{problem}`"] = cd.calibrate(operator, cal), cal
    for name, (calibrated, runs) in models.items():
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            calibrated.export(path := Path(folder, "model.onnx"))
            row = {"Model": name, "Export": seconds(time.perf_counter() - start)}
            session = onnxruntime.InferenceSession(path)
        for count in (1, 100):
            inputs = np.resize(runs.inputs, (count, *runs.inputs.shape[1:])).astype(np.float64)
            (ours,) = fastest(lambda x=inputs, own=calibrated: own.predict(x), rounds=30)
            (theirs,) = fastest(
                lambda x=inputs, own=session: own.run(None, {"inputs": x}), rounds=30
            )
            row[f"ONNX Runtime / `predict`, for {count}"] = f"{seconds(theirs)} / {seconds(ours)}"
        yield row


if __name__ == "__main__":
    for part in sys.argv[1:] or [
        "sobol",
        "failure",
        "inverse",
        "flyer_plate",
        "suggestions",
        "export",
    ]:
        show(list(globals()[part]()))
