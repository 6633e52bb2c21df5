"""How long CV+ takes to evaluate and to report on: `python benchmarks/folds.py`."""

import tempfile
import time
from pathlib import Path

from tables import show

import cdeeponet as cd

if __name__ == "__main__":
    data, test = cd.problem("burgers", sensors=10000).sample(165).split(132, 33)
    folds = cd.cross_calibrate(data, lambda functions: cd.fit(functions, "kernel", steps=50))
    row = {}
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            "evaluate": lambda: folds.evaluate(test),
            "report": lambda: folds.report(test, Path(folder, "report.html")),
        }
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            row[name] = f"{time.perf_counter() - start:.1f} s"
    show([row])
