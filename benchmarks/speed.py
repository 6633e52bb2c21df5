"""Bands, calibration, reading and start-up beside other libraries: `python benchmarks/speed.py`."""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from tables import show
from timing import command, fastest, python, seconds

import cdeeponet as cd


def row(job, peer, ours, theirs, rounds=5):
    times = fastest(ours, theirs, rounds=rounds)
    found = {"Job": job, "Ours": seconds(times[0]), "Beside": peer, "Theirs": seconds(times[1])}
    return found | {"Theirs / ours": f"{times[1] / times[0]:.2f}"}


DEEPXDE = """
import deepxde as dde, numpy as np
x = np.linspace(0, 1, 100, dtype="f4")[:, None]
pair, y = (np.zeros((2, 100), "f4"), x), np.zeros((2, 100), "f4")
layers = [128] * 3
net = dde.nn.DeepONetCartesianProd([100, *layers], [1, *layers], "relu", "Glorot normal")
model = dde.Model(dde.data.TripleCartesianProd(pair, y, pair, y), net)
model.compile("adam", lr=1e-3, verbose=0)
"""


def bands(folder):
    """Three layers of 128 in the branch and in the trunk, on 100 sensors and 100 points."""
    from cdeeponet_plugins.models.deeponet import DeepONet

    os.environ["DDE_BACKEND"] = "pytorch"
    exec(DEEPXDE, peer := {})
    train, cal, test = cd.problem("pendulum").sample(11_000).split(500, 500, 10_000)
    same = DeepONet(width=128, depth=2, basis=128, activation="relu", components=0, skip=False)
    for head in ("point", "scale"):
        calibrated = cd.calibrate(cd.fit(train, same, head, steps=20), cal)
        for n in (1, 10_000):
            u = test.inputs[:n].astype("f4")
            yield row(
                f"Bands for {n:,}, `{head}` head",
                "DeepXDE's bare prediction",
                lambda: calibrated.predict(u),
                lambda: peer["model"].predict((u, peer["x"])),
                rounds=300 if n == 1 else 10,
            )
    calibrated.save(model := folder / "m.zarr.zip")
    np.save(inputs := folder / "u.npy", u)
    script = f"{DEEPXDE}np.save(r'{folder}/b.npy', model.predict((np.load(r'{inputs}'), x)))"
    yield row(
        "`cdeeponet predict` for 10,000, `scale` head",
        "a DeepXDE script",
        lambda: command("predict", model, inputs, "--out", folder / "b.npz"),
        lambda: python("-c", script),
        rounds=3,
    )


def bands_of_other_models(folder):
    """1000 training functions of 100 points. FNO is as in `peers.py`, and takes 64 at a time."""
    import torch
    from neuralop.models import FNO
    from sklearn.kernel_ridge import KernelRidge

    fno = FNO(n_modes=(32,), in_channels=1, out_channels=1, hidden_channels=32).eval()

    @torch.no_grad()
    def by_fno(u):
        return torch.cat(list(map(fno, torch.tensor(u[:, None], dtype=torch.float32).split(64))))

    for problem, model in (("burgers", "auto"), ("pendulum", "auto"), ("pendulum", "kernel")):
        train, cal, test = cd.problem(problem).sample(11_500).split(1000, 500, 10_000)
        calibrated = cd.calibrate(operator := cd.fit(train, model, steps=400), cal)
        name, peer, predict = (
            "`kernel`",
            "KernelRidge",
            KernelRidge(kernel="rbf").fit(train.inputs, train.outputs).predict,
        )
        if model == "auto":
            name = f"the default on `{problem}` ({operator.origin.notes['Chosen'].split(',')[0]})"
            peer, predict = "FNO", by_fno
        for n in (1, 10_000):
            u = test.inputs[:n]
            yield row(
                f"Bands for {n:,}, {name}",
                f"{peer}'s bare prediction",
                lambda: calibrated.predict(u),
                lambda: predict(u),
                rounds=300 if n == 1 else 4,
            )


def calibration(folder):
    """10 million values, and a band for each of as many new predictions."""
    from crepes import ConformalRegressor
    from mapie.regression import SplitConformalRegressor
    from sklearn.base import BaseEstimator, RegressorMixin

    class Column(RegressorMixin, BaseEstimator):
        fitted_ = n_features_in_ = 1

        def fit(self, x, y):
            return self

        def predict(self, x):
            return x[:, 0]

    for n, points in [(10_000, 1000), (1000, 10_000)]:
        predicted, noise, new = np.random.default_rng(0).normal(size=(3, n, points))
        truth = predicted + noise

        def calibrate(guarantee="per-location", predicted=predicted, truth=truth):
            data = cd.OperatorData(predicted, None, truth)
            return cd.calibrate(cd.Given(), data, guarantee=guarantee)

        def crepes(columns=(predicted.T, truth.T, new.T)):
            return np.stack(
                [
                    ConformalRegressor().fit(y - p).predict_int(fresh, confidence=0.95)
                    for p, y, fresh in zip(*columns, strict=True)
                ]
            )

        def mapie(columns=(predicted.T, truth.T, new.T)):
            return np.stack(
                [
                    SplitConformalRegressor(Column(), 0.95, prefit=True)
                    .conformalize(p[:, None], y)
                    .predict_interval(fresh[:, None])[1]
                    for p, y, fresh in zip(*columns, strict=True)
                ]
            )

        size = f"{n:,} × {points:,}"
        for name, peer, rounds in [("crepes", crepes, 3), ("MAPIE", mapie, 1)]:
            job = f"Calibration and bands per location, {size}"
            yield row(job, name, lambda: calibrate().predict(new), peer, rounds)
        for guarantee in ("per-location", "pointwise"):
            job = f"Calibration, {guarantee}, {size}"
            yield row(
                job, "`numpy.sort`", lambda: calibrate(guarantee), lambda: np.sort(noise, None)
            )
    calibrate().save(model := folder / "given.zarr.zip")
    np.savez(runs := folder / "runs.npz", f=predicted, u=truth)
    yield row(
        f"`cdeeponet calibrate`, pointwise, {size}",
        "a script that loads and sorts",
        lambda: command("calibrate", model, runs, "--out", folder / "again.zarr.zip"),
        lambda: python(
            "-c",
            f"import numpy as np; a = np.load(r'{runs}'); np.sort(a['f'] - a['u'], None)",
        ),
        rounds=3,
    )


def reading(folder):
    """A file of 1 GB, which we check value by value and the libraries only load."""
    import h5py
    import scipy.io
    import torch
    import xarray as xr
    import zarr

    f, u = np.random.default_rng(0).random((2, 62_500, 1000))

    def hdf5(path):
        with h5py.File(path, "w") as file:
            file["f"], file["u"] = f, u

    runs = xr.Dataset({"f": (("run", "x"), f), "u": (("run", "x"), u)})
    formats = {
        "npz": (lambda p: np.savez(p, f=f, u=u), lambda p: dict(np.load(p))),
        "pt": (lambda p: torch.save({"f": torch.tensor(f), "u": torch.tensor(u)}, p), torch.load),
        "mat": (lambda p: scipy.io.savemat(p, {"f": f, "u": u}), scipy.io.loadmat),
        "h5": (hdf5, lambda p: [a[:] for a in h5py.File(p).values()]),
        "nc": (
            lambda p: runs.to_netcdf(p, engine="h5netcdf"),
            lambda p: xr.load_dataset(p, engine="h5netcdf"),
        ),
        "zarr": (
            lambda p: zarr.save_group(p, f=f, u=u),
            lambda p: [a[:] for _, a in zarr.open(p).arrays()],
        ),
    }
    for suffix, (write, load) in formats.items():
        with tempfile.TemporaryDirectory(dir=folder) as own:
            write(path := Path(own, f"runs.{suffix}"))
            yield row(
                f"`cd.read`, 1 GB of `.{suffix}`",
                "its library",
                lambda: cd.read(path),
                lambda: load(path),
                3,
            )


def start(folder):
    yield row(
        "`cdeeponet --help`",
        "importing NumPy",
        lambda: command("--help"),
        lambda: python("-c", "import numpy"),
        10,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        parts = [globals()[name] for name in sys.argv[1:]] or [
            bands,
            bands_of_other_models,
            calibration,
            reading,
            start,
        ]
        show([found for part in parts for found in part(Path(scratch))])
