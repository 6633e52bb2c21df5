"""`cd.read` on tables of a million rows, beside the pandas call that it is built on."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tables import show

import cdeeponet as cd

ROWS, REPEATS = 10**6, 7


def jobs(folder):
    """By name: the files, and the options that `read` needs for them."""
    rng = np.random.default_rng(0)
    design = pd.DataFrame(rng.random((ROWS, 3)).round(7), columns=["amp", "freq", "damp"])
    results = pd.DataFrame(rng.random((ROWS, 6)).round(7)).rename(columns=lambda n: f"u{n + 1}")
    ids = pd.DataFrame({"run": np.arange(ROWS)})
    names = pd.DataFrame({"run": "job-" + ids["run"].astype(str)})
    material = pd.DataFrame({"material": rng.choice(["steel", "brass", "nylon"], ROWS)})
    runs = np.arange(ROWS) // 100
    long = pd.DataFrame({"run": runs, "amp": design["amp"].to_numpy()[runs]})
    long = long.assign(t=np.arange(ROWS) % 100 / 10, u=results["u1"])

    def saved(name, *parts, shuffled=False):
        frame = pd.concat(parts, axis=1)
        frame = frame.sample(frac=1, random_state=0) if shuffled else frame
        write = frame.to_parquet if name.endswith("parquet") else frame.to_csv
        write(folder / name, index=False)
        return folder / name

    return {
        "CSV of numbers": [saved("a.csv", design, results)],
        "CSV with ids and a category": [saved("b.csv", ids, design, material, results)],
        "CSV with text ids": [saved("c.csv", names, design, results)],
        "Two CSV files": [saved("d.csv", design), saved("e.csv", results)],
        "Two CSV files, joined out of order": [
            saved("f.csv", ids, design),
            saved("g.csv", ids, results, shuffled=True),
        ],
        "Long CSV": [saved("h.csv", long)],
        "Parquet": [saved("i.parquet", ids, design, results)],
    }


def with_pandas(paths):
    return [pd.read_parquet(p) if p.suffix == ".parquet" else pd.read_csv(p) for p in paths]


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for name, paths in jobs(Path(folder)).items():
            pair = partial(cd.read, *paths), partial(with_pandas, paths)
            ours, theirs = np.median([list(map(seconds, pair)) for _ in range(REPEATS)], axis=0)
            row = {"cd.read": f"{ours:.2f} s", "pandas": f"{theirs:.2f} s"}
            rows.append({"Table": name} | row | {"Ratio": f"{ours / theirs:.2f}"})
        show(rows)
