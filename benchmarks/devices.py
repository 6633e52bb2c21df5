"""The default number of steps on a GPU and on the CPU beside it: `python benchmarks/devices.py`."""

import time

from tables import show

import cdeeponet as cd

CASES = [
    ("pendulum", "deeponet"),
    ("burgers", "local"),
    ("diffusion-2d", "kernel"),
    ("burgers", "auto"),
]


def measure(problem, model):
    train, cal, test = cd.problem(problem).sample(1600).split(1000, 300, 300)
    row = {"Problem": problem, "Model": model}
    for device in ("cuda", "cpu"):
        cd.fit(train[:50], model, steps=5, device=device)  # loads the kernels
        start = time.monotonic()
        operator = cd.fit(train, model, device=device)
        row[f"{device}, s"] = f"{time.monotonic() - start:.1f}"
        row[f"{device}, score"] = f"{cd.calibrate(operator, cal).evaluate(test).interval_score:.2g}"
    return row


if __name__ == "__main__":
    show([measure(*case) for case in CASES])
