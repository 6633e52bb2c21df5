"""Trajectories: `python benchmarks/rollouts.py [TASK ...]` sets the default beside an FNO
that is rolled out. `--silverbox` sets it beside a polynomial NARX model on a measured record.
"""

import warnings
from itertools import product

import click
import contest
import evolutions
import grid_peers
import numpy as np
from sklearn.preprocessing import PolynomialFeatures
from tables import show
from tasks import DATA

import cdeeponet as cd

SIZES, SECONDS, SEEDS = (100, 40, 40), 45, 2
UNTUNED = ("weather", "separation")
TASKS = ("waves", "chaos", "flow", *UNTUNED)
PAST, WINDOW, LONGEST_LAG = 8, 500, 8
ARROW, MULTISINES = slice(100, 40_500), slice(40_700, 127_300)


def measured(task, method, seed):
    states = getattr(evolutions, task)(sum(SIZES), np.random.default_rng(100 + seed))
    (train, cal, test), fit = cd.trajectories(states).split(*SIZES), cd.fit
    if method == "ours":
        return contest.measured(lambda: [fit(train, seconds=SECONDS, seed=seed)], cal, test)
    peer, bands = grid_peers.rolled_out_fno, ("pointwise", "per-location")
    return contest.measured(lambda: [peer(train, seed, SECONDS)], cal, test, bands)


def narx(train, lags, degree, ridge):
    """Least squares on every product of the last outputs and inputs. It is then run freely."""
    terms, scale = PolynomialFeatures(degree).fit(np.zeros((1, 2 * lags + 1))), train.outputs.std()

    def features(y, u, t):
        return terms.transform(np.hstack([y[:, t - lags : t], u[:, t - lags : t + 1]]) / scale)

    y, u = np.hstack([train.inputs["state"], train.outputs]), train.inputs["driving"]
    x = np.vstack([features(y, u, t) for t in range(PAST, y.shape[1])])
    normal = x.T @ x + ridge * len(x) * np.eye(x.shape[1])
    weights = np.linalg.solve(normal, x.T @ y[:, PAST:].T.ravel())

    def predict(inputs, coords):
        y = np.pad(inputs["state"], [(0, 0), (0, WINDOW)])
        for t in range(PAST, y.shape[1]):
            y[:, t] = (features(y, inputs["driving"], t) @ weights).clip(-1, 1)
        return y[:, PAST:]

    return cd.wrap(predict)


def silverbox():
    """The first 60% of the multisines train. The arrow's amplitude grows beyond theirs."""
    u, y = np.loadtxt(DATA / "silverbox/SNLS80mV.csv", delimiter=",", skiprows=1, usecols=(0, 1)).T
    arrow, record = (
        cd.trajectories(y[part], driving=u[part], past=PAST, window=WINDOW)
        for part in (ARROW, MULTISINES)
    )
    train, cal, test = record.split(0.6, 0.2, 0.2)
    first, later = train.split(0.8, 0.2)
    settings = min(
        product(range(2, LONGEST_LAG + 1), (2, 3), (1e-12, 1e-8)),
        key=lambda own: (narx(first, *own).predict(later.query).center - later.values).std(),
    )
    models = {"Ours": cd.fit(train, seconds=60), f"NARX {settings}": narx(train, *settings)}
    for name, operator in models.items():
        calibrated, row = cd.calibrate(operator, cal), {"Model": name}
        for title, part in {"Multisines": test, "Arrow": arrow}.items():
            metrics = calibrated.evaluate(part)
            row[f"{title}, RMS error"] = f"{1000 * metrics.error_by_channel[0]:.3f} mV"
            row[f"{title}, width"] = f"{1000 * metrics.width:.2f} mV"
            row[f"{title}, coverage"] = (
                f"{metrics.coverage:.1%}" + " (flagged)" * metrics.unfamiliar
            )
        print(operator.origin.notes)
        yield row


@click.command()
@click.argument("tasks", nargs=-1)
@click.option("--silverbox", "measured_record", is_flag=True)
def main(tasks, measured_record):
    warnings.simplefilter("ignore")
    if measured_record:
        show(list(silverbox()))
    else:
        peers = {"fno": "FNO, rolled out"}
        contest.compare("rollouts", measured, tasks or TASKS, peers, SEEDS, UNTUNED)


if __name__ == "__main__":
    main()
