"""The peers on the parameter studies: `python benchmarks/study_peers.py [METHOD ...]`.

Run it in an environment with AutoEmulate, scikit-learn and cdeeponet 0.2.0. Each peer gets the
best of up to four conformal bands, as judged on the test runs, which can only flatter it.
"""

import math
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import KFold
from study_tasks import ALPHA, cases, figures, measure_all

CALIBRATION_RUNS = {50: 20, 300: 60}
MOST_MODES = 24


def pod_gp(x, y, new, seed):
    """A Matérn 5/2 process with a length for each parameter, for each column."""
    found = []
    for column in y.T:
        kernel = kernels.ConstantKernel(1.0, (1e-3, 1e6)) * kernels.Matern(
            np.full(x.shape[1], x.shape[1] ** 0.5), (1e-2, 1e4), nu=2.5
        ) + kernels.WhiteKernel(1e-3, (1e-10, 1))
        process = GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed)
        found.append(process.fit(x, column).predict(new, return_std=True))
    return tuple(np.transpose(found, (1, 2, 0)))


def rbf(x, y, new, seed):
    """Its kernel, shape and smoothing are chosen by five-fold validation."""
    splines = [("thin_plate_spline", 1), ("cubic", 1), ("quintic", 1), ("linear", 1)]
    shaped = [(name, e) for name in ("multiquadric", "gaussian") for e in (0.05, 0.1, 0.3, 1, 3)]

    def through(rows, setting):
        kernel, epsilon, smoothing = setting
        return RBFInterpolator(x[rows], y[rows], None, smoothing, kernel, epsilon)

    def error(setting):
        folds = KFold(5, shuffle=True, random_state=seed).split(x)
        try:
            return sum(np.square(through(a, setting)(x[b]) - y[b]).sum() for a, b in folds)
        except (ValueError, np.linalg.LinAlgError):  # too few runs for its polynomial
            return np.inf

    settings = [(*own, s) for own in splines + shaped for s in (1e-10, 1e-6, 1e-3, 0.1)]
    return through(slice(None), min(settings, key=error))(new), None


def autoemulate(x, y, new, seed):
    """It compares its default emulators, and the best is fitted again to all training runs."""
    import torch
    from autoemulate import AutoEmulate

    x, y, new = (torch.tensor(own, dtype=torch.float32) for own in (x, y, new))
    compared = AutoEmulate(
        x, y, model_params={}, n_bootstraps=None, random_seed=seed, show_progress_bar=False,
        tuning_metric="rmse", evaluation_metrics=["rmse"],
    )  # fmt: skip
    emulator = compared.best_result().model
    emulator.refit(x, y)
    parts = [emulator.predict_mean_and_variance(part) for part in new.split(50)]
    mean = torch.cat([own[0] for own in parts]).detach().numpy()
    if parts[0][1] is None:
        return mean, None
    return mean, torch.cat([own[1] for own in parts]).detach().sqrt().numpy()


def on_modes(regress, runs, test, seed):
    """Fields are regressed on their principal components, and single numbers as they are."""
    start, n = time.perf_counter(), CALIBRATION_RUNS[len(runs.outputs)]
    x = pd.get_dummies(pd.concat([runs.parameters, test.parameters])).to_numpy(float)
    train, cal = runs.values[:-n], runs.values[-n:]
    x = (x - x[: len(train)].mean(axis=0)) / (x[: len(train)].std(axis=0) + 1e-300)
    mean, scale = train.mean(axis=0), np.sqrt(train.var(axis=0).mean(axis=0))
    y = ((train - mean) / scale).reshape(len(train), -1)
    basis, rest = np.eye(y.shape[1]) if runs.single_numbers else None, 0.0
    if basis is None:
        pca = PCA(min(MOST_MODES, len(y) - 1), random_state=seed).fit(y)
        basis = pca.components_[pca.explained_variance_ratio_ > 1e-12]
        rest = np.square(y - y @ basis.T @ basis).mean(axis=0)
    modes, deviations = regress(x[: len(train)], y @ basis.T, x[len(train) :], seed)
    center = (modes @ basis).reshape(-1, *mean.shape) * scale + mean
    spreads = [np.ones_like(center)]
    if deviations is not None:
        spreads.append(np.sqrt(deviations**2 @ basis**2 + rest + 1e-24).reshape(center.shape))
    seconds, found = time.perf_counter() - start, []
    for spread in spreads:
        for q in thresholds(np.abs(cal - center[:n]) / spread[:n]):
            reach = q * spread[n:] + 1e-12 * scale
            found.append(figures(test, center[n:], center[n:] - reach, center[n:] + reach))
    return min(found, key=lambda own: own["score"]) | {"seconds": seconds}


def thresholds(scores):
    """The per-location and the pointwise one, from `(n, P, C)` scores."""
    n, points, channels = scores.shape
    level = (n + 1) * (1 - ALPHA) - 1e-9
    pooled = np.sort(scores.reshape(-1, channels), axis=0)
    return np.sort(scores, axis=0)[math.ceil(level) - 1], pooled[math.ceil(level * points) - 1]


def earlier_version(runs, test, seed):
    """Its default fit, with the better of the same two guarantees."""
    import cdeeponet as cd

    assert not hasattr(cd, "fit_and_calibrate"), "This needs cdeeponet 0.2.0."
    start, n = time.perf_counter(), CALIBRATION_RUNS[len(runs.outputs)]
    x = pd.get_dummies(pd.concat([runs.parameters, test.parameters])).to_numpy(float)
    coords, y = ([0.0], runs.values) if runs.single_numbers else (runs.coords, runs.outputs)
    data = cd.OperatorData(x[: len(y)], coords, y)
    operator = cd.fit(data[:-n], seed=seed, progress=False)
    seconds, found = time.perf_counter() - start, []
    for guarantee in ("pointwise", "per-location"):
        band = cd.calibrate(operator, data[-n:], guarantee=guarantee).predict(x[len(y) :])
        found.append(figures(test, band.center, band.lower, band.upper))
    return min(found, key=lambda own: own["score"]) | {"seconds": seconds}


METHODS = {own.__name__: partial(on_modes, own) for own in (rbf, pod_gp, autoemulate)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or [*METHODS, "0.2.0"]:
        if name == "0.2.0":
            measure_all(cases(sizes=[50]), name, earlier_version)
        else:
            measure_all(cases(), name, METHODS[name])
