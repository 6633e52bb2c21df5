"""Small simulators for parameter studies. Each draws `n` runs: parameters, coordinates, outputs."""

import numpy as np
import pandas as pd
from scipy.special import erfc, erfcx


def draw(rng, n, **ranges):
    """Uniformly from `(low, high)`, by logarithm from `(low, high, "log")`, or from a list."""

    def column(given):
        if isinstance(given, list):
            return rng.choice(given, n)
        if len(given) == 3:
            return np.exp(rng.uniform(*np.log(given[:2]), n))
        return rng.uniform(*given, n)

    frame = pd.DataFrame({name: column(given) for name, given in ranges.items()})
    return frame, [frame[name].to_numpy()[:, None] for name in frame]


def breakthrough(n, rng):
    """A front of solute that arrives at a varying time, by advection, dispersion and decay."""
    frame, (speed, length, peclet, decay, feed) = draw(
        rng, n, speed=(0.5, 1.5), length=(0.6, 1), peclet=(200, 5000, "log"), decay=(0, 1),
        feed=(1, 3),
    )  # fmt: skip
    t, dispersion = np.linspace(0.01, 2.2, 200), speed * length / peclet
    u, width = np.sqrt(speed**2 + 4 * decay * dispersion), 2 * np.sqrt(dispersion * t)
    ahead, behind = (length - u * t) / width, (length + u * t) / width
    level = feed * np.exp(length * (speed - u) / (2 * dispersion))
    return frame, t, level / 2 * (erfc(ahead) + np.exp(-(ahead**2)) * erfcx(behind))


def absorber(n, rng):
    """The amplitude of a machine with a tuned absorber: two sharp peaks that move."""
    frame, (stiffness, mass, tuning, damping, force) = draw(
        rng, n, stiffness=(0.6, 1.6), mass=(0.1, 0.3), tuning=(0.8, 1.2),
        damping=(0.01, 0.05, "log"), force=(1, 2),
    )  # fmt: skip
    w = np.linspace(0.3, 2, 256)
    link = mass * (tuning**2 + 2j * damping * tuning * w)
    own = stiffness - w**2 + 0.04j * w + link - link**2 / (link - mass * w**2)
    return frame, w, force / np.abs(own)


def ignition(n, rng):
    """The temperature of a reactor that runs away only above a threshold."""
    frame, (rate, cooling, heat, start) = draw(
        rng, n, rate=(0.05, 0.15), cooling=(0.5, 2), heat=(6, 9), start=(0, 0.5)
    )
    state, found, step = np.stack([start, np.ones_like(start)]), [], 0.005

    def slope(state):
        burning = rate * state[1] * np.exp(state[0] / (1 + 0.05 * state[0]))
        return np.stack([heat * burning - cooling * state[0], -burning])

    for _ in range(1200):
        state = state + step * slope(state + step / 2 * slope(state))
        found.append(state[0, :, 0])
    return frame, step * np.arange(8, 1201, 8), np.stack(found[7::8], axis=1)


def kinetics(n, rng):
    """Three species of a chain of reactions, whose rates span decades."""
    frame, (first, second, loss, feed) = draw(
        rng, n, first=(0.03, 10, "log"), second=(0.01, 3, "log"), loss=(0.001, 0.1, "log"),
        feed=(0.1, 10, "log"),
    )  # fmt: skip
    t = np.linspace(0.1, 10, 60)
    a = feed / (1 + first * t)
    b = (feed - a) * np.exp(-second * t / (1 + 0.2 * second * t))
    return frame, t, np.stack([a, b, (feed - a - b) * np.exp(-loss * t)], axis=-1)


def fin(n, rng):
    """The temperature along a cooling fin, of one of four metals and with one of two tips."""
    frame, (metal, tip, film, thickness, base, air) = draw(
        rng, n, metal=["copper", "aluminium", "brass", "steel"], tip=["insulated", "cooled"],
        film=(10, 300, "log"), thickness=(0.001, 0.005), base=(350, 450), air=(280, 310),
    )  # fmt: skip
    known = {"copper": 400, "aluminium": 205, "brass": 110, "steel": 45}
    m = 0.08 * np.sqrt(2 * film / (np.vectorize(known.get)(metal) * thickness))
    x, loss = np.linspace(0, 1, 80), np.where(tip == "cooled", 0.6, 0.0)
    shape = np.cosh(m * (1 - x)) + loss * np.sinh(m * (1 - x))
    return frame, x, air + (base - air) * shape / shape[:, :1]


def puff(n, rng):
    """A cloud that the wind carries over a map of 5000 values."""
    frame, given = draw(
        rng, n, wind=(0.2, 0.7), heading=(-0.5, 0.5), mixing=(0.001, 0.004, "log"), mass=(1, 4)
    )
    wind, heading, mixing, mass = (column[..., None] for column in given)
    x, y = np.linspace(0, 1, 100), np.linspace(-0.4, 0.4, 50)
    along = x[:, None] * np.cos(heading) + y * np.sin(heading) - wind
    across = y * np.cos(heading) - x[:, None] * np.sin(heading)
    return frame, (x, y), mass / mixing * np.exp(-(along**2 / 2 + across**2) / mixing) / 1000


def titration(n, rng):
    """The pH of an acid with two protons as base is added: steps whose places and heights vary."""
    frame, (first, gap, acid, base) = draw(
        rng, n, first=(1e-5, 1e-2, "log"), gap=(1e2, 1e5, "log"), acid=(0.03, 0.1),
        base=(0.08, 0.15),
    )  # fmt: skip
    added, second = np.linspace(0, 3, 180), first / gap
    low, high = np.zeros((n, 180)), np.full((n, 180), 14.0)
    for _ in range(50):
        h = 10 ** -(middle := (low + high) / 2)
        charge = first * (h + 2 * second) / (h**2 + first * h + first * second)
        is_above = h - 1e-14 / h + (base * added - acid * charge) / (1 + added) > 0
        low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
    return frame, added, middle


def coating(n, rng):
    """The reflectance of two thin films on one of three substrates: fringes that move."""
    frame, (substrate, top, bottom, index, absorption) = draw(
        rng, n, substrate=["glass", "sapphire", "silicon"], top=(150, 300), bottom=(60, 120),
        index=(1.9, 2.4), absorption=(1e-3, 0.1, "log"),
    )  # fmt: skip
    wavelength = np.linspace(400, 900, 150)
    below = np.vectorize({"glass": 1.5, "sapphire": 1.77, "silicon": 3.9}.get)(substrate)
    for film, thickness in ((1.46, bottom), (index - 1j * absorption, top)):
        turn = 1j * np.tan(2 * np.pi * film * thickness / wavelength)
        below = film * (below + film * turn) / (film + below * turn)
    return frame, wavelength, np.abs((1 - below) / (1 + below)) ** 2


def weld(n, rng):
    """The temperature around a moving torch, on scattered points, capped where the plate melts."""
    frame, (metal, power, speed, place) = draw(
        rng, n, metal=["steel", "titanium"], power=(200, 3000, "log"), speed=(0.002, 0.01),
        place=(0.02, 0.04),
    )  # fmt: skip
    is_steel = metal == "steel"
    conductivity, diffusivity = np.where(is_steel, 35, 17), np.where(is_steel, 8e-6, 6e-6)
    points = np.random.default_rng(0).random((600, 2)) * [0.05, 0.012]
    ahead = points[:, 0] - place
    distance = np.sqrt(ahead**2 + points[:, 1] ** 2 + 1e-6)
    decay = np.exp(-speed * (ahead + distance) / (2 * diffusivity))
    heat = 300 + power / (2 * np.pi * conductivity * distance) * decay
    return frame, points, np.minimum(heat, np.where(is_steel, 1750, 1940))


TUNED = [breakthrough, absorber, ignition, kinetics, fin, puff]
UNTUNED = [titration, coating, weld]
"""Written after all tuning, and run once."""
