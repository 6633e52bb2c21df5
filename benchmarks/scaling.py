"""Every step at the usual size and at ten times it: `python benchmarks/scaling.py [MODEL]`."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from tables import show
from timing import command, seconds

import cdeeponet as cd

SIZES = {
    "2000 functions, 100 sensors, 100 points": (2000, 100, 100),
    "× 10 functions": (20_000, 100, 100),
    "× 10 sensors": (2000, 1000, 100),
    "× 10 points": (2000, 100, 1000),
}


def runs(n, sensors, points):
    """A front whose place and height depend on the input."""
    a = np.random.default_rng(0).normal(size=(n, 6)) / np.arange(1, 7)
    waves = [
        np.cos(np.pi * np.outer(range(6), np.linspace(0, 1, size))) for size in (sensors, points)
    ]
    return {"f": a @ waves[0], "u": np.tanh(8 * a @ waves[1])}


def measure(size, model, folder):
    times = {}

    def timed(step, job, *arguments, **options):
        start = time.perf_counter()
        result = job(*arguments, **options)
        times[step] = time.perf_counter() - start
        return result

    np.savez(path := folder / "runs.npz", **runs(*size))
    train, cal, test = timed("read", cd.read, path).split(0.6, 0.2, 0.2)
    operator = timed("fit", cd.fit, train, model, steps=500)
    calibrated = timed("calibrate", cd.calibrate, operator, cal)
    timed("predict", calibrated.predict, test.inputs)
    timed("evaluate", calibrated.evaluate, test)
    timed("report", calibrated.report, test, folder / "report.html")
    timed("save", calibrated.save, saved := folder / "model.zarr.zip")
    timed("load", cd.load, saved)
    timed("`run`", command, "run", path, "--model", model, "--steps", 500, "--out", folder / "o")
    timed("`predict`", command, "predict", saved, path, "--out", folder / "bands.npz")
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = sys.argv[1] if sys.argv[1:] else "auto"
    with tempfile.TemporaryDirectory() as scratch:
        measure((200, 10, 10), "deeponet", Path(scratch))  # pays for the imports
        found = {label: measure(size, chosen, Path(scratch)) for label, size in SIZES.items()}
    show(
        [
            {"Size": label} | {step: seconds(t) for step, t in times.items()}
            for label, times in found.items()
        ]
    )
