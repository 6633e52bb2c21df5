"""4 GB of fields through the command line: `python benchmarks/large.py [h5|zarr]`."""

import json
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import zarr
from tables import show
from timing import command

N, SIDE, BLOCK = 125_000, 64, 250


def write(path):
    """Random fields, and a smoothed nonlinear function of each."""
    rng, k = np.random.default_rng(0), np.fft.fftfreq(SIDE, 1 / SIDE)
    squares = (k[:, None] ** 2 + k[: SIDE // 2 + 1] ** 2).astype("f4")
    root = zarr.create_group(path) if path.suffix == ".zarr" else h5py.File(path, "w")
    create = root.create_array if path.suffix == ".zarr" else root.create_dataset
    f, u = (
        create(name, shape=(N, SIDE, SIDE), dtype="f4", chunks=(50, SIDE, SIDE)) for name in "fu"
    )
    for start in range(0, N, BLOCK):
        noise = np.fft.rfft2(rng.standard_normal((BLOCK, SIDE, SIDE), "f4"))
        f[start : start + BLOCK] = field = np.fft.irfft2(100 * noise / (4 + squares))
        u[start : start + BLOCK] = np.fft.irfft2(np.fft.rfft2(np.tanh(field)) / (1 + squares / 30))


def row(name, *arguments):
    start = time.monotonic()
    memory = command(name, *arguments)
    return {
        "Command": f"`{name}`",
        "Seconds": f"{time.monotonic() - start:.0f}",
        "Peak memory, MB": f"{memory:.0f}",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        out, data = Path(scratch), Path(scratch, f"runs.{sys.argv[1] if sys.argv[1:] else 'h5'}")
        write(data)
        show([row("run", data, "--out", out)])
        metrics = json.loads((out / "metrics.json").read_text())
        print({key: metrics[key] for key in ("functions", "coverage", "relative_l2")})
