"""Small parameter studies as data frames and as labelled arrays."""

import numpy as np
import pandas as pd
import xarray as xr

import cdeeponet as cd

TIMES = np.linspace(0.5, 3, 6)
STIFFNESS = {"steel": 1.0, "brass": 0.6, "nylon": 0.2}
QUICK = ("--model", "gp", "--head", "point", "--steps", 8)


def design(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.uniform(0.2, 1, (n, 3)).round(6), columns=["amp", "freq", "damp"])


def with_categories(frame, seed=0):
    rng = np.random.default_rng(seed)
    material = rng.choice(list(STIFFNESS), len(frame))
    return frame.assign(material=material, clamped=rng.random(len(frame)) < 0.5)


def curves(frame):
    """Columns u1 to u6, with a little noise that each run's own values decide."""
    amp, freq, damp = (frame[name].to_numpy()[:, None] for name in ("amp", "freq", "damp"))
    u = amp * np.sin(2 * freq * TIMES) * np.exp(-damp * TIMES / 3) + 1e-3 * np.sin(
        1e5 * amp * TIMES
    )
    if "material" in frame:
        u = u * frame["material"].map(STIFFNESS).to_numpy()[:, None] + frame[["clamped"]].to_numpy()
    return pd.DataFrame(u.round(7), frame.index, [f"u{n + 1}" for n in range(6)])


def numbers(frame):
    """Three outputs whose sizes are thirteen decades apart."""
    u = curves(frame)
    return pd.DataFrame(
        {"stress": 3e8 + 2e8 * u["u1"], "shift": 1e-5 * u["u2"], "temperature": 300 + 20 * u["u3"]}
    )


def long(frame):
    """A row for each run and time."""
    rows = frame.rename_axis("run").reset_index().iloc[np.repeat(range(len(frame)), len(TIMES))]
    return rows.assign(t=np.tile(TIMES, len(frame)), u=curves(frame).to_numpy().ravel())


def fields(n=120, seed=0):
    """A square grid, on which no shape betrays axes that are swapped."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 5)
    modes = np.stack([np.outer(x, x**0), np.outer(x**2, x), np.outer(x**0, np.sin(3 * x))])
    f = np.tensordot(rng.normal(size=(n, 3)), modes, 1)
    u = f.cumsum(axis=1) + 0.01 * rng.normal(size=f.shape)
    dims, coords = ("run", "x", "y"), {"run": 1000 * seed + np.arange(n), "x": x, "y": x}
    return xr.Dataset({"f": (dims, f), "u": (dims, u), "v": (dims, u * x + 1)}, coords)


def saved(frame, name):
    frame.to_csv(name, index=False)
    return name


def calibrated_on(data, model="gp", **options):
    """With the functions that are left over to test on."""
    train, cal, test = data.split(0.5, 0.3, 0.2)
    return cd.calibrate(cd.fit(train, model, "point", steps=8), cal, **options), test
