"""Time and memory of the default fit, without a deadline: `python benchmarks/defaults.py`."""

import multiprocessing
import resource
import time

from tables import show

import cdeeponet as cd

CASES = [
    ("diffusion", {}, 1000),
    ("burgers", {}, 1000),
    ("burgers", {"sensors": 300}, 1000),
    ("diffusion", {}, 100_000),
]


def measure(name, settings, size):
    train, cal, test = cd.problem(name, **settings).sample(size + 1500).split(size, 500, 1000)
    start = time.monotonic()
    operator = cd.fit(train)
    seconds = time.monotonic() - start
    metrics = cd.calibrate(operator, cal).evaluate(test)
    return {
        "Problem": f"{name}, {size} functions of {train.domain.size} points",
        "Chosen": operator.origin.notes["Chosen"].partition(",")[0],
        "Interval score": f"{metrics.interval_score:.2g}",
        "Fit, s": f"{seconds:.0f}",
        "Peak memory, MB": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}",
    }


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        show([pool.apply(measure, case) for case in CASES])
