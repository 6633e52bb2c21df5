"""The default fit beside three peers: `python benchmarks/compare.py`.

Every run has a process of its own, with the same data, seconds and threads. Finished runs are
kept in benchmarks/results/, so the command resumes.
"""

import json
import multiprocessing
import os
import resource
import time
import warnings
from pathlib import Path

import click
import peers
import summary
import tasks

import cdeeponet as cd

LIBRARIES = [
    "cdeeponet.training.fitting",
    "torch._dynamo",
    "cdeeponet_plugins.models.auto",
    "neuralop",
    "sklearn.kernel_ridge",
]


def measure(run):
    warnings.simplefilter("ignore")
    train, cal, test = tasks.parts(run["task"], run["size"], run["seed"])
    ours, start = run["method"].startswith("ours"), time.monotonic()
    if ours:
        seconds = run["budget"] / (10 if run["method"] == summary.HURRIED else 1)
        operator = cd.fit(train, seed=run["seed"], seconds=seconds, progress=False)
    else:
        operator = getattr(peers, run["method"])(train, run["seed"], run["budget"])
    seconds = time.monotonic() - start
    guarantees = ["pointwise"] if ours else ["pointwise", "per-location"]
    found = (cd.calibrate(operator, cal, guarantee=name).evaluate(test) for name in guarantees)
    metrics = min(found, key=lambda metrics: metrics.interval_score)
    return run | {
        "score": metrics.interval_score,
        "coverage": metrics.coverage,
        "covers": metrics.promised_coverage >= metrics.expected_range[0],
        "error": metrics.relative_l2,
        "seconds": seconds,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "chosen": operator.origin.notes.get("Chosen", "").partition(",")[0],
    }


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", default=10.0, help="For each fit.")
@click.option("--threads", default=1, help="For each fit.")
@click.option("--processes", default=2, help="Fits at a time.")
@click.option("--seeds", default=3)
@click.option("--largest", is_flag=True, help="Leave out the runs on 100 functions.")
def main(names, seconds, threads, processes, seeds, largest):
    os.environ |= {"OMP_NUM_THREADS": str(threads), "DDE_BACKEND": "pytorch"}
    record = Path(__file__).parent / "results" / f"{seconds:g}s-{threads}-threads.jsonl"
    record.parent.mkdir(exist_ok=True)
    record.touch()
    done = [json.loads(line) for line in record.read_text().splitlines()]
    wanted = [
        {"task": task, "size": size, "seed": seed, "method": method, "budget": seconds}
        for seed in range(seeds)
        for task, size in tasks.all_tasks()
        for method in ["ours", *summary.PEERS, summary.HURRIED]
        if seed == 0 or method != summary.HURRIED
        if (task in names or not names) and not (largest and size == 100)
    ]
    left = [run for run in wanted if not any(run.items() <= found.items() for found in done)]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*LIBRARIES, "deepxde"])  # no fit pays for an import
    with context.Pool(processes, maxtasksperchild=1) as pool, record.open("a") as file:
        for found in pool.imap_unordered(measure, left):
            print(json.dumps(found), file=file, flush=True)
            done.append(found)
    summary.report(done, record.with_suffix(".png"))


if __name__ == "__main__":
    main()
