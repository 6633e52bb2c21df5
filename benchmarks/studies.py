"""The default on the parameter studies, beside what `study_peers.py` has measured.

`python benchmarks/studies.py [TASK ...]`. Finished runs are kept in benchmarks/results/, so the
command resumes.
"""

import resource
import time
import warnings

import click
import numpy as np
import pandas as pd
import simulators
from study_tasks import SEEDS, cases, figures, measure_all, results, study
from tables import show

import cdeeponet as cd

PEERS = {"autoemulate": "AutoEmulate", "pod_gp": "POD-GP", "rbf": "RBF"}
UNTUNED = [own.__name__ for own in simulators.UNTUNED]
ROUNDING = 1e-6
"""A score below this share of the output's deviation is left out of the means."""


def ours(runs, test, seed):
    start = time.perf_counter()
    data = cd.OperatorData(runs.parameters, runs.coords, runs.outputs)
    calibrated = cd.fit_and_calibrate(data, seed=seed, progress=False)
    seconds, band = time.perf_counter() - start, calibrated.predict(test.parameters)
    metrics = calibrated.evaluate(cd.OperatorData(test.parameters, test.coords, test.outputs))
    return figures(test, band.center, band.lower, band.upper) | {
        "seconds": seconds,
        "covers": metrics.promised_coverage >= metrics.expected_range[0],
        "chosen": calibrated.operator.origin.notes["Chosen"].partition(",")[0],
    }


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def report():
    found = pd.DataFrame(results())
    own = found[found["method"] == "ours"]
    scores = found.pivot_table("score", ["task", "size"], "method", geometric_mean, sort=False)
    scores = scores.dropna(subset=["ours", *PEERS])
    ratios = scores[list(PEERS)].min(axis=1) / scores["ours"]
    rows = []
    for (task, size), row in scores.iterrows():
        seeds = own[(own["task"] == task) & (own["size"] == size)]
        rows.append(
            {"Task": task + " †" * (task in UNTUNED), "Runs": size, "Ours": f"{row['ours']:.2g}"}
            | {title: f"{row[name]:.2g}" for name, title in PEERS.items()}
            | {
                "0.2.0": f"{row['0.2.0']:.2g}".replace("nan", ""),
                "Best peer / ours": f"{ratios[task, size]:.1f}",
                "Coverage": f"{seeds['coverage'].mean():.1%}",
                "Chosen": ", ".join(sorted(set(seeds["chosen"]))),
            }
        )
    show(rows)
    scores, ratios = (table[scores["ours"] > ROUNDING] for table in (scores, ratios))
    tasks, sizes = (ratios.index.get_level_values(level) for level in (0, 1))
    earlier = scores["0.2.0"] / scores["ours"]
    subsets = {
        "All": tasks != "",
        "50 runs": sizes == 50,
        "300 runs": sizes == 300,
        "Without kinetics": tasks != "kinetics",
        "Untuned": tasks.isin(UNTUNED),
        "Public data": ~tasks.isin([own.__name__ for own in simulators.TUNED] + UNTUNED),
    }
    show(
        [
            {
                "Tasks": name,
                "Best peer / ours": f"{geometric_mean(ratios[some]):.1f}",
                "Least": f"{ratios[some].min():.1f}",
                "0.2.0 / ours, 50 runs": f"{geometric_mean(earlier[some].dropna()):.1f}".strip(
                    "na"
                ),
            }
            for name, some in subsets.items()
            if some.any()
        ]
    )
    print(f"Coverage below its 99% range: {(~own['covers'].astype(bool)).sum()} of {len(own)}")
    print(found.groupby("method")["seconds"].agg(["mean", "max"]).round(1))


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seeds", default=SEEDS)
@click.option("--time", "timed", is_flag=True, help="Only time one fit of a task on 300 runs.")
def main(names, seeds, timed):
    warnings.simplefilter("ignore")
    if not timed:
        measure_all(cases(names, seeds=seeds), "ours", ours)
        report()
        return
    found = ours(*study(names[0], 300, 0), 0)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{names[0]}: {found['chosen']}, {found['seconds']:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
