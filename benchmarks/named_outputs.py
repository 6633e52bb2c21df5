"""The default fit on two public design tables, beside linear regression on the same runs."""

import time
import warnings

import numpy as np
from tables import show
from tasks import DATA

import cdeeponet as cd

SEEDS = 5


def with_constant(data):
    return np.c_[data.query.flat(), np.ones(len(data))]


def row(study, seed):
    train, cal, test = cd.read(DATA / study).split(0.6, 0.2, 0.2, seed=seed)
    start = time.perf_counter()
    operator = cd.fit(train, seed=seed)
    seconds = time.perf_counter() - start
    metrics = cd.calibrate(operator, cal).evaluate(test)
    linear = with_constant(test) @ np.linalg.lstsq(with_constant(train), train.values[:, 0])[0]
    ratios = metrics.error_by_channel / np.sqrt(np.square(linear - test.values[:, 0]).mean(axis=0))
    return {
        "Study": study,
        "Seed": seed,
        "Geometric mean": f"{np.exp(np.log(ratios).mean()):.2f}",
        "Worst output": f"{ratios.max():.2f} ({metrics.channels[ratios.argmax()]})",
        "Coverage": f"{metrics.coverage:.1%}",
        "Fit": f"{seconds:.0f} s",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", cd.CdeeponetWarning)
    show([row(study, seed) for study in ("cardiac", "flyer-plate") for seed in range(SEEDS)])
