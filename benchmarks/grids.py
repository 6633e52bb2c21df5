"""Large grids: `python benchmarks/grids.py [TASK ...]` sets the default beside FNO and a U-Net.

`--published` runs the two published benchmarks on all cores, and `--deadlines` times short fits.
"""

import time
import warnings

import click
import contest
import grid_operators
import grid_peers
import numpy as np
from evolutions import random_fields
from tables import show
from timing import megabytes

import cdeeponet as cd

SIZES, SECONDS, SEEDS = (300, 40, 40), 45, 2
PEERS = {"fno": "FNO", "unet": "U-Net"}
UNTUNED = ("scattering", "absorption", "steepening")


def measured(task, method, seed):
    data = getattr(grid_operators, task)(sum(SIZES), np.random.default_rng(100 + seed))
    (train, cal, test), fit = data.split(*SIZES), cd.fit
    if method == "ours":
        return contest.measured(lambda: [fit(train, seconds=SECONDS, seed=seed)], cal, test)
    peer, bands = getattr(grid_peers, method), ("pointwise", "per-location")
    return contest.measured(lambda: [peer(train, seed, SECONDS)], cal, test, bands)


def published(name, seconds):
    (train, cal, test), fit = cd.problem(name).sample(1400, seed=1).split(1000, 200, 200), cd.fit
    found = contest.measured(lambda: [fit(train, seconds=seconds)], cal, test)
    return {
        "Problem": name,
        "Relative L2": f"{100 * found['error']:.3g}%",
        "Fit": f"{found['seconds']:.0f} s",
        "Peak memory": f"{megabytes('VmHWM'):.0f} MB",
        "Coverage": f"{found['coverage']:.1%}",
        "Chosen": found["chosen"],
    }


def deadlines():
    """On 150 runs of a made-up operator, with the relative error on 10 others."""
    rng, fit = np.random.default_rng(0), cd.fit
    for grid in ((64, 64), (128, 128), (32, 32, 32), (256, 256)):
        inputs, row = random_fields(160, grid, 4, rng), {"Grid": " × ".join(map(str, grid))}
        data = cd.OperatorData(inputs, None, np.tanh(inputs + np.roll(inputs, 5, axis=1)))
        for seconds in (1, 3, 10):
            start = time.perf_counter()
            operator = fit(data[:150], seconds=seconds)
            taken, test = time.perf_counter() - start, data[150:]
            error = (operator.predict(test.query).center - test.values).std() / test.values.std()
            row[f"`seconds={seconds}`"] = f"{taken:.1f} s ({100 * error:.2g}%)"
        yield row


@click.command()
@click.argument("tasks", nargs=-1)
@click.option("--published", "of_others", is_flag=True)
@click.option("--deadlines", "timed", is_flag=True)
def main(tasks, of_others, timed):
    warnings.simplefilter("ignore")
    if of_others:
        show([published("burgers-256", 60), published("darcy-85", 180)])
    elif timed:
        show(list(deadlines()))
    else:
        contest.compare("grids", measured, tasks or UNTUNED, PEERS, SEEDS, UNTUNED)


if __name__ == "__main__":
    main()
