"""Fits on a GPU and on the CPU beside it: `python benchmarks/devices.py`."""

import time

import numpy as np
from evolutions import random_fields
from tables import show

import cdeeponet as cd


def sampled(problem, count):
    return lambda: cd.problem(problem).sample(count)


def smoothing():
    fields = random_fields(480, (128, 128), 4, np.random.default_rng(0))
    return cd.OperatorData(fields, None, np.tanh(fields + np.roll(fields, 5, axis=1)))


def drifting():
    states = [random_fields(160, (64,), 4, np.random.default_rng(0))]
    for _ in range(20):
        states.append(np.roll(states[-1], 1, axis=1) - 0.1 * np.sin(3 * states[-1]))
    return cd.trajectories(np.stack(states, axis=1))


CASES = [
    ("`pendulum`", sampled("pendulum", 1600), "deeponet"),
    ("`burgers`", sampled("burgers", 1600), "local"),
    ("`burgers`", sampled("burgers", 1600), "spectral"),
    ("`diffusion-2d`", sampled("diffusion-2d", 1600), "kernel"),
    ("Fields of 128²", smoothing, "unet"),
    ("Trajectories of 64 points", drifting, "stepper"),
    ("`plate`", sampled("plate", 160), "mesh"),
]
STEPS = 1000


def measure(name, make, model):
    train, cal, test = make().split(0.625, 0.1875, 0.1875)
    row = {"Data": name, "Training runs": len(train), "Model": model}
    for device in ("cuda", "cpu"):
        cd.fit(train[:30], model, steps=5, device=device)  # loads the kernels
        start = time.monotonic()
        operator = cd.fit(train, model, steps=STEPS, device=device)
        row[f"{device}, s"] = f"{time.monotonic() - start:.1f}"
        row[f"{device}, score"] = f"{cd.calibrate(operator, cal).evaluate(test).interval_score:.2g}"
    return row


if __name__ == "__main__":
    show([measure(*case) for case in CASES])
