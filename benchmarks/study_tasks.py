"""The parameter studies of the comparison, and how a band is scored on them. It needs no cdeeponet,
so that peers can run in an environment of their own."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import simulators

DATA = Path(__file__).parents[2] / "shared" / "data"
RESULTS = Path(__file__).parent / "results" / "studies.jsonl"
ALPHA, SEEDS, TEST_RUNS = 0.05, 3, 300
GENERATED = {own.__name__: own for own in simulators.TUNED + simulators.UNTUNED}
PUBLIC = {
    "elastic-block": (50, 300),
    "unsteady-heat": (50,),
    "airfoil": (50,),
    "cardiac": (50, 300),
    "flyer-plate": (50, 300),
}


class Runs(NamedTuple):
    parameters: pd.DataFrame
    coords: Any
    """`()` for outputs that are single numbers."""
    outputs: np.ndarray
    channels: int = 1

    def take(self, rows):
        return self._replace(parameters=self.parameters.iloc[rows], outputs=self.outputs[rows])

    @property
    def single_numbers(self):
        return self.values.shape[1] == 1

    @property
    def values(self):
        """`(N, P, C)`."""
        return self.outputs.reshape(len(self.outputs), -1, self.channels)


def cases(names=(), sizes=(), seeds=SEEDS):
    """Each task with each total of runs that it allows, for each seed."""
    tasks = (PUBLIC if DATA.is_dir() else {}) | dict.fromkeys(GENERATED, (50, 300))
    return [
        {"task": task, "size": size, "seed": seed}
        for seed in range(seeds)
        for task, allowed in tasks.items()
        for size in allowed
        if (task in names or not names) and (size in sizes or not sizes)
    ]


def study(task, size, seed):
    """The runs that a method may spend, and the test runs."""
    rng = np.random.default_rng([seed, size])
    if task in GENERATED:
        runs = Runs(*GENERATED[task](size + TEST_RUNS, rng))
        axes = len(runs.coords) if isinstance(runs.coords, tuple) else 1
        runs = runs._replace(channels=int(np.prod(runs.outputs.shape[1 + axes :])))
    else:
        runs = _public(DATA / task)
    order = rng.permutation(len(runs.outputs))
    return runs.take(order[:size]), runs.take(order[size : size + TEST_RUNS])


def _public(folder):
    if folder.name == "cardiac":
        outputs = pd.read_csv(folder / "outputs.csv").to_numpy()
        return Runs(pd.read_csv(folder / "parameters.csv"), (), outputs, outputs.shape[1])
    if folder.name == "flyer-plate":
        outputs = np.hstack([pd.read_csv(own) for own in sorted(folder.glob("features_cdf1*"))])
        design = pd.read_csv(folder / "Al.trial5.design.txt", sep=r"\s+")
        return Runs(design, (), outputs, outputs.shape[1])
    parameters = pd.DataFrame(np.load(folder / "params.npy")).add_prefix("mu ")
    nodes = np.load(next(folder.glob("coords*.npy")))
    nodes = nodes if folder.name == "unsteady-heat" else nodes.T
    if folder.name == "airfoil":
        fields = [np.load(path) for path in sorted(folder.glob("snapshots*"))]
        return Runs(parameters, nodes, np.stack(fields, axis=-1), 2)
    outputs = np.load(folder / "snapshots.npy")
    if folder.name == "elastic-block":
        return Runs(parameters, nodes, outputs.reshape(len(outputs), 2, -1).swapaxes(1, 2), 2)
    times = np.repeat(np.arange(outputs.shape[1]), len(nodes))
    points = np.c_[times, np.tile(nodes, (outputs.shape[1], 1))]
    return Runs(parameters, points, outputs.reshape(len(outputs), -1))


def figures(test, center, lower, upper):
    """The score is each output's interval score over its deviation, in geometric mean."""
    y = test.values
    center, lower, upper = (np.reshape(own, y.shape) for own in (center, lower, upper))
    outside = np.maximum(lower - y, y - upper).clip(0)
    deviations = np.sqrt(y.var(axis=0).mean(axis=0))
    scores = (upper - lower + 2 / ALPHA * outside).mean(axis=(0, 1)) / deviations
    errors = np.sqrt(np.square(center - y).mean(axis=(0, 1))) / deviations
    return {
        "score": float(np.exp(np.log(scores).mean())),
        "error": float(np.exp(np.log(errors).mean())),
        "coverage": float((outside == 0).mean()),
    }


def results():
    lines = RESULTS.read_text().splitlines() if RESULTS.exists() else []
    return [json.loads(line) for line in lines]


def measure_all(wanted, method, measure):
    """Adds the figures of each case to the results, unless they are there already."""
    RESULTS.parent.mkdir(exist_ok=True)
    done = [own for own in results() if own["method"] == method]
    for case in wanted:
        if not any(case.items() <= own.items() for own in done):
            found = case | {"method": method} | measure(*study(**case), case["seed"])
            with RESULTS.open("a") as file:
                print(json.dumps(found), file=file)
