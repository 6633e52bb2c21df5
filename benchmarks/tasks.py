"""The tasks of the comparison: each name gives training, calibration and test functions."""

from pathlib import Path

import numpy as np
import operators

import cdeeponet as cd

DATA = Path(__file__).parents[2] / "shared" / "data"
PROBLEMS = ["pendulum", "diffusion", "diffusion-2d", "burgers", "jump", "oco2"]
UNTUNED = ["dunes", "battery", "lens"]
TUNED = ["traffic", "kuramoto_sivashinsky", "noisy_duffing", "kinks", "hysteresis", "ground_state"]
TUNED += ["seepage", "fibre_pulse", "neural_field", "flame", "mixer", "foundation"]
OWN = [*TUNED, *UNTUNED]
FILES = {
    "darcy file": (600, 200, 200),
    "burgers file": (800, 200, 200),
    "antiderivative file": (750, 200, 200),
    "reaction-diffusion file": (100, 50, 50),
    "hydraulic file": (1000, 500, 705),
}


def all_tasks():
    """Names with numbers of training functions: 100, and 1000 or as many as there are."""
    most = dict.fromkeys(PROBLEMS, 1000)
    most |= {name: sizes[0] for name, sizes in FILES.items() if DATA.is_dir()}
    most |= dict.fromkeys(OWN, 1000)
    return [(name, size) for name, n in most.items() for size in sorted({100, n})]


def parts(name, size, seed):
    sizes = FILES.get(name, (1000, 150, 150) if name == "diffusion-2d" else (1000, 500, 1000))
    if name in FILES:
        data = _file(name.removesuffix(" file"))
    elif name in OWN:
        data = getattr(operators, name)(sum(sizes), np.random.default_rng(seed))
    else:
        data = cd.problem(name).sample(sum(sizes), seed)
        data.low_fidelity = None  # no peer could use it
    train, cal, test = data.split(*sizes, seed=seed)
    return train[:size], cal, test


def _file(name):
    folder = DATA / name
    if name == "darcy":
        return cd.read(folder / "darcy_train_16.pt")
    if name == "reaction-diffusion":
        return cd.read(folder / "data.mat", inputs="f_train")
    if name == "hydraulic":
        return cd.read(folder / "VS1.txt", folder / "TS1.txt")
    sets = [cd.read(path) for path in sorted(folder.glob("*_t*"))]
    inputs, outputs = (
        np.vstack([getattr(s, part) for s in sets]) for part in ("inputs", "outputs")
    )
    return cd.OperatorData(inputs, sets[0].coords, outputs)
