"""What each rule of `auto` is worth: `python benchmarks/selection.py [RULE ...]`.

Each rule is switched off in turn, on the tasks of `compare.py` that are neither solved to rounding
nor kept untuned, and on one that is solved.
"""

import multiprocessing
import os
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
    "blend": Policy(blend_gain=0),
}


def measure(rule, task, seed, seconds):
    warnings.simplefilter("ignore")
    Auto.policy = WITHOUT[rule]
    train, cal, test = tasks.parts(*task, seed)
    start = time.monotonic()
    operator = cd.fit(train, seed=seed, seconds=seconds, progress=False)
    seconds = time.monotonic() - start
    return cd.calibrate(operator, cal).evaluate(test).interval_score, seconds


def by_task(pool, rule, seeds, seconds):
    """The geometric means over seeds of the score and of the time."""
    runs = [(rule, task, seed, seconds) for task in TASKS for seed in range(seeds)]
    found = pool.starmap(measure, runs, chunksize=1)
    return {
        task: list(map(geometric_mean, zip(*found[n * seeds : (n + 1) * seeds], strict=True)))
        for n, task in enumerate(TASKS)
    }


def row(rule, own, usual):
    cells = {"Without": rule}
    for index, what in enumerate(["Score", "Time"]):
        ratios = {task: own[task][index] / usual[task][index] for task in TASKS}
        name, size = worst = max(ratios, key=ratios.get)
        cells[what] = f"{geometric_mean(ratios.values()):.2f}"
        cells[f"{what}, worst task"] = f"{ratios[worst]:.2f} ({name}, {size})"
    return cells


@click.command()
@click.argument("rules", nargs=-1, type=click.Choice(list(WITHOUT)))
@click.option("--seconds", default=10.0, help="For each fit.")
@click.option("--seeds", default=3)
def main(rules, seconds, seeds):
    """The row for "nothing" repeats the usual policy, and so shows the noise."""
    os.environ["OMP_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cdeeponet.training.fitting", "cdeeponet_plugins.models.auto"])
    with context.Pool(2, maxtasksperchild=1) as pool:
        usual = by_task(pool, "nothing", seeds, seconds)
        show([row(rule, by_task(pool, rule, seeds, seconds), usual) for rule in rules or WITHOUT])


if __name__ == "__main__":
    main()
