"""An evaluation in words."""

import numpy as np

from cdeeponet.conformal.rule import Law
from cdeeponet.data.arrays import Array

_USELESS = 0.9
"""A surrogate is no better than the mean if its error is at least this share of the mean's."""


def of_coverage(
    coverage: float,
    strictly: float,
    units: int,
    expected: tuple[float, float],
    law: Law,
    alpha: float,
) -> str:
    """`strictly` is the coverage without the values on the band's ends, which ties put there.
    `units` is the number of independent test functions."""
    chance = "chance allows {:.1%} to {:.1%}".format(*expected)
    if coverage < expected[0] - 1e-12:
        return (
            f"Coverage of {coverage:.1%} is below what chance explains ({chance}): these "
            "functions are probably not drawn like the calibration functions."
        )
    if strictly > expected[1] + 1e-12:
        return (
            f"Coverage of {coverage:.1%} is above what chance explains ({chance}): the band is "
            "wider than it need be for these functions."
        )
    verdict = f"Coverage of {coverage:.1%} is consistent with the promise ({chance})."
    if coverage > expected[1] + 1e-12:
        verdict += " Values on the band's very ends raise it."
    if 1 - strictly < alpha / 2 and law.size * alpha < 2:
        verdict += (
            f" With only {law.size:.0f} calibration functions to go by, the band is wider than "
            "more of them would make it."
        )
    elif 1 - strictly < alpha / 5 and units * alpha >= 2:
        verdict += " The band is wider than these functions needed."
    return verdict


def of_leaving_out(functions: int) -> str:
    """In place of a verdict on the coverage, which leaving out cannot test."""
    return (
        f"No test set was held back. These figures are for the {functions} calibration functions, "
        "each predicted without itself and given its band by the others. Errors and widths are "
        "fair for new functions; the coverage meets the level by construction, and is no test of "
        "it."
    )


def of_parts(coverage: float, failing: dict[str, float]) -> str:
    """For groups or channels that fall short of their own promises."""
    listed = "; ".join(f"{part} ({own:.1%})" for part, own in failing.items())
    return (
        f"Coverage is {coverage:.1%} in all, and is below what chance explains in {listed}: "
        "these functions are probably not drawn like the calibration functions."
    )


def of_surrogate(
    names: list[str], error: Array, error_of_mean: Array, width: Array, extent: Array
) -> str:
    """Each array has a value for each output."""
    judged = np.flatnonzero(error_of_mean > 0)
    if not len(judged):
        return "It takes several test functions that differ to show how good the surrogate is."
    errors, widths = error[judged] / error_of_mean[judged], width[judged] / extent[judged]
    band = f"the band spans {_shares(widths)} of the output's range"
    if np.isinf(widths).any():
        band = "the band is infinite in places"
    sentence = (
        f"The surrogate's error is {_shares(errors)} of that of predicting the mean, and {band}."
    )
    useless = [names[channel] for channel in judged[errors >= _USELESS]]
    if not useless:
        return sentence
    where = "" if len(names) == 1 else f" for {'; '.join(useless)}"
    worse = "worse" if errors[errors >= _USELESS].min() > 1 / _USELESS else "no better"
    return f"{sentence} It is {worse} than the mean{where}."


def of_divergence(runs: str) -> str:
    """For test functions that diverged, in words."""
    return (
        f"Of these functions, {runs} diverged. They count in the coverage, the interval score "
        "and the relative error, but not in the errors and ranges of each output."
    )


def _shares(values: Array) -> str:
    """As a percentage, or a range of them."""
    ends = min(values), max(values)
    low, high = (f"{v:.0%}" if 0.1 <= v < 1000 else f"{100 * v:.2g}%" for v in ends)
    return low if low == high else f"{low} to {high}"
