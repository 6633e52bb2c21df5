"""What each rule of `auto` is worth: `python benchmarks/selection.py [RULE ...]`.

Each rule is switched off in turn, on the tasks of `compare.py` that are neither solved to rounding
nor kept untuned, and on one that is solved.
"""

import multiprocessing
import os
import tempfile
import time
import warnings
from statistics import geometric_mean

import click
import tasks
from tables import show

import cdeeponet as cd
from cdeeponet_plugins.models.auto import Auto
from cdeeponet_plugins.models.halving import Policy, Round

NAMES = ["burgers", "oco2", "darcy file", "burgers file", "antiderivative file", "hydraulic file"]
TASKS = [task for task in tasks.all_tasks() if task[0] in NAMES or task == ("pendulum", 100)]
WITHOUT = {
    "nothing": Policy(),
    "middle-round": Policy(rounds=(Round(None, 0.06), Round(1, 1.0))),
    "exact": Policy(exact=0),
    "out-of-reach": Policy(out_of_reach=1e300),
    "pass-on": Policy(pass_on=False),
    "optimism": Policy(optimism=0),
}


def measure(rule, task, seed, budget):
    warnings.simplefilter("ignore")
    Auto.policy = WITHOUT[rule]
    train, cal, test = tasks.parts(*task, seed)
    start = time.monotonic()
    operator = cd.fit(train, seed=seed, progress=False, **budget)
    seconds = time.monotonic() - start
    return {"Score": cd.calibrate(operator, cal).evaluate(test).interval_score, "Time": seconds}


def runs(pool, rule, seeds, budget):
    keys = [(task, seed) for task in TASKS for seed in range(seeds)]
    found = pool.starmap(measure, [(rule, *key, budget) for key in keys], chunksize=1)
    return dict(zip(keys, found, strict=True))


def row(rule, own, usual, what):
    ratios = {key: own[key][what] / usual[key][what] for key in usual}
    by_task = {t: geometric_mean(r for (task, _), r in ratios.items() if task == t) for t in TASKS}
    name, size = worst = max(by_task, key=by_task.get)
    return {
        "Without": rule,
        f"{what}, all tasks": f"{geometric_mean(ratios.values()):.3f}",
        "Worst task": f"{by_task[worst]:.2f} ({name}, {size})",
        "Fits 5% worse": sum(ratio > 1.05 for ratio in ratios.values()),
        "Fits 5% better": sum(ratio < 1 / 1.05 for ratio in ratios.values()),
    }


@click.command()
@click.argument("rules", nargs=-1, type=click.Choice(list(WITHOUT)))
@click.option("--seconds", type=float, help="For each fit, to compare times as well.")
@click.option("--steps", default=600, help="Otherwise. Scores then differ by the rule alone.")
@click.option("--seeds", default=5)
def main(rules, seconds, steps, seeds):
    """Prints ratios to the usual policy. The row for "nothing" repeats it, to show the noise."""
    os.environ["OMP_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cdeeponet.training.fitting", "cdeeponet_plugins.models.auto"])
    with context.Pool(2, maxtasksperchild=1) as pool, tempfile.TemporaryDirectory() as folder:
        # With checkpoints, a descent that two policies share is run once.
        budget = {"seconds": seconds} if seconds else {"steps": steps, "checkpoints": folder}
        usual = runs(pool, "nothing", seeds, budget)
        found = {rule: runs(pool, rule, seeds, budget) for rule in rules or WITHOUT}
    for what in ["Score", "Time"] if seconds else ["Score"]:
        show([row(rule, own, usual, what) for rule, own in found.items()])


if __name__ == "__main__":
    main()
