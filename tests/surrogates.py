"""Small studies and models for the tests of the questions and of handing over."""

from functools import cache

import numpy as np
import pandas as pd

import cdeeponet as cd

TRAIN, CAL = cd.problem("jump", sensors=24).sample(150).split(0.6, 0.4)
RANGES = {"load": (1, 2), "tilt": (-1, 1), "metal": ["steel", "brass"]}
SQUARE = {"x1": (0, 1), "x2": (0, 1)}
TIMES = np.linspace(0, 1, 11)


@cache
def fitted(model, head):
    return cd.fit(TRAIN, model, head, steps=8)


def results(design):
    stress = design["load"] ** 2 * (1 + (design["metal"] == "brass")) + np.sin(4 * design["tilt"])
    return pd.DataFrame({"stress": stress, "sag": np.sin(5 * design["load"] * design["tilt"])})


def table(count, seed=0):
    rng = np.random.default_rng(seed)
    design = pd.DataFrame({name: rng.uniform(*RANGES[name], count) for name in ("load", "tilt")})
    design["metal"] = rng.choice(RANGES["metal"], count)
    return cd.OperatorData(design, None, results(design))


def line(x):
    """Its start is the first parameter, and its end the second."""
    return x[:, :1] * (1 - TIMES) + x[:, 1:] * TIMES


def lines(count, seed=0, **more):
    x = np.random.default_rng(seed).random((count, 2))
    return cd.OperatorData(x, TIMES, line(x), **more)


def wrapped(function):
    return cd.calibrate(cd.wrap(function), lines(30, seed=99))
