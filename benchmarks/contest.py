"""Our default beside some peers at equal time. Each fit has one thread, and two run at a time."""

import json
import multiprocessing
import os
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from tables import show

import cdeeponet as cd

RESULTS = Path(__file__).parent / "results"


def measured(make, cal, test, guarantees=("pointwise",)):
    """The figures of the best band around any of the operators that `make` gives."""
    start = time.perf_counter()
    operators = make()
    seconds = time.perf_counter() - start
    found = [
        cd.calibrate(operator, cal, guarantee=guarantee).evaluate(test)
        for operator, guarantee in product(operators, guarantees)
    ]
    best = min(found, key=lambda metrics: metrics.interval_score)
    return {
        "score": best.interval_score,
        "error": best.relative_l2,
        "coverage": best.coverage,
        "covers": bool(best.promised_coverage >= best.expected_range[0]),
        "seconds": seconds,
        "chosen": operators[0].origin.notes.get("Chosen", "").partition(",")[0],
    }


def recorded(measure, folder, case):
    warnings.simplefilter("ignore")
    if not (path := folder / "{task}-{method}-{seed}.json".format(**case)).exists():
        path.write_text(json.dumps(measure(**case)))
    return case | json.loads(path.read_text())


def compare(name, measure, tasks, peers, seeds, untuned):
    """Prints a table. Finished runs are kept in benchmarks/results/, so it resumes."""
    (folder := RESULTS / name).mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    cases = [
        {"task": task, "method": method, "seed": seed}
        for seed, task, method in product(range(seeds), tasks, ["ours", *peers])
    ]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        runs = pd.DataFrame(pool.map(partial(recorded, measure, folder), cases, chunksize=1))
    means = runs.groupby(["task", "method"])[["score", "error"]].agg(geometric_mean).unstack()
    ratios = means["score"][list(peers)].min(axis=1) / means["score"]["ours"]
    ours = runs[runs["method"] == "ours"]
    show(
        [
            {"Task": task + " †" * (task in untuned)}
            | {
                title: f"{means['score', own][task]:.3g} ({100 * means['error', own][task]:.2g}%)"
                for own, title in ({"ours": "Ours"} | peers).items()
            }
            | {
                "Best peer / ours": f"{ratios[task]:.1f}",
                "Coverage": f"{ours[ours['task'] == task]['coverage'].mean():.1%}",
                "Chosen": ", ".join(ours[ours["task"] == task]["chosen"].unique()),
            }
            for task in tasks
        ]
    )
    print(f"In geometric mean: {geometric_mean(ratios):.1f}")
    print(f"Our longest fit: {ours['seconds'].max():.0f} s")
    print(f"Coverage below its 99% range: {(~ours['covers']).sum()} of {len(ours)}")


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))
