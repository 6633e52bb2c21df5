"""Small simulators for `questions.py`. Each takes rows of the unit cube."""

import numpy as np

TIMES = np.linspace(0, 1, 40)


def _between(cube, *ranges):
    low, high = np.transpose(ranges)
    return (low + cube * (high - low)).T


def ishigami(cube):
    x = np.pi * (2 * cube.T - 1)
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


def ishigami_indices():
    """The first and the total ones, in closed form."""
    first, second = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8
    joint = 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    return np.array([[first, second, 0], [first + joint, second, joint]]) / (first + second + joint)


def beam(cube):
    """The deflection of a cantilever under two loads."""
    width, height, across, down = _between(cube, (2, 3), (3, 4), (300, 700), (800, 1200))
    return 0.14 / (width * height) * np.hypot(down / height**2, across / width**2)


def echoes(cube):
    """Four damped pulses, each with its own height, delay and width."""
    found = np.zeros((len(cube), len(TIMES)))
    for number, own in enumerate(np.hsplit(cube, 4)):
        start = 0.1 + 0.22 * number
        height, delay, width = _between(own, (0.5, 1.5), (start, start + 0.1), (0.06, 0.12))
        found += height[:, None] * np.exp(-(((TIMES - delay[:, None]) / width[:, None]) ** 2))
    return found


def well(cube):
    """The flow of water through a borehole between two aquifers."""
    ranges = (0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110), (63.1, 116), (700, 820)
    bore, reach, upper, head, lower, foot, length, soil = _between(
        cube, *ranges, (1120, 1680), (9855, 12_045)
    )
    log = np.log(reach / bore)
    resistance = log * (1 + upper / lower) + 2 * length * upper / (bore**2 * soil)
    return 2 * np.pi * upper * (head - foot) / resistance


def exchanger(cube):
    """The effectiveness of a heat exchanger in counterflow."""
    area, hot, cold = _between(cube, (0.5, 6), (0.3, 3), (0.3, 3))
    ratio = np.minimum(hot, cold) / np.maximum(hot, cold)
    decay = np.exp(-area / np.minimum(hot, cold) * (1 - ratio))
    return (1 - decay) / (1 - ratio * decay)


def outbreak(cube):
    """The share of a population that is infected, against time."""
    contact, recovery, start = _between(cube, (6, 25), (2, 6), (0.002, 0.02))
    healthy, infected, found = 1 - start, start, []
    for _ in TIMES:
        found.append(infected)
        for _ in range(10):
            new = contact * healthy * infected / 390
            healthy, infected = healthy - new, infected + new - recovery * infected / 390
    return np.transpose(found)


def plume(cube):
    """The concentration on the ground, a kilometre from a stack."""
    height, wind, across, mixing = _between(cube, (20, 120), (1, 8), (0, 200), (0.6, 1.6))
    rise = height + 80 / wind
    return np.exp(-((across / 110) ** 2 + (rise / 70) ** 2) / (2 * mixing**2)) / wind / mixing**2


DIMENSIONS = {ishigami: 3, beam: 4, echoes: 12, well: 8, exchanger: 3, outbreak: 3, plume: 4}
