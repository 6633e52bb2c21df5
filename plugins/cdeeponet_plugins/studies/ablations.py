"""The paper's figures: bands, histograms, calibration size and level."""

import warnings

import numpy as np
from scipy.stats import betabinom

import cdeeponet as cd
from cdeeponet.studies import Section, draw_band, rank
from cdeeponet_plugins.studies.trial import ALPHA, Trial, replayed, shares_inside


def sample_bands(section: Section, trials: dict[str, Trial]) -> None:
    for name, trial in trials.items():
        first = trial.test[:1]
        with section.picture(f"{name}: the band for the first test function.", (9, 2.4)) as figure:
            draw_band(figure, trial.calibrated().assess(first, ALPHA)[0], first)


def histograms(quantile: Trial, prob: Trial) -> Section:
    section = Section(title="Coverage of each function, and width (Figures 3 and 4)")
    with section.picture("The level is an average: single functions scatter around it.") as figure:
        left, right = figure.subplots(1, 2)
        left.hist(100 * shares_inside(quantile.assess()[0], quantile.test), bins=25)
        left.set(xlabel="values inside, % (Quantile)", ylabel="test functions")
        right.hist(prob.assess()[0].width.ravel(), bins=60)
        right.set(xlabel="width (Prob)", ylabel="test values")
    return section


def levels(trial: Trial) -> Section:
    section = Section(title="Three levels from one calibration (Figure 6)")
    with section.picture("The first test function, relative to the prediction.") as figure:
        axes, x = figure.subplots(), trial.test.domain.points[0, :, 0]
        for alpha in (0.05, 0.1, 0.2):
            band, metrics = trial.assess(alpha)
            row = {"Coverage, %": trial.coverage(band), "Width": f"{metrics.width:.3g}"}
            section.rows.append({"α": f"{alpha}", **row})
            ends = band.lower[0] - band.center[0], band.upper[0] - band.center[0]
            axes.fill_between(x, *ends, alpha=0.45, label=f"α = {alpha}")
        axes.plot(x, trial.test.outputs[0] - band.center[0], "k--", label="truth")
        axes.legend(ncols=4)
    return section


def reshuffles(trial: Trial, pool: cd.OperatorData, sizes: list[int], rounds: int) -> Section:
    """`pool` has one point for each function, so the number covered has an exact law."""
    section = Section(
        title="Coverage against calibration size (Figure 5)",
        text=f"{rounds} reshuffles of one pool into calibration and test functions.",
    )
    (operator, pool), m = replayed(trial.fitted, pool), len(pool) - max(sizes)
    # Among so many draws from one pool, the test for unfamiliar inputs raises a false alarm.
    quiet = warnings.catch_warnings(action="ignore", category=cd.CdeeponetWarning)
    with section.picture("Bars: measured. Line: the exact beta-binomial law.") as figure, quiet:
        for axes, n in zip(figure.subplots(1, len(sizes), sharex=True), sizes, strict=True):
            k = rank(n, ALPHA)
            law = betabinom(m, k, n + 1 - k)
            found = np.array(
                [
                    cd.calibrate(operator, cal).evaluate(test, ALPHA).coverage
                    for cal, test in (pool.split(n, m, seed=seed) for seed in range(rounds))
                ]
            )
            counts = np.arange(law.ppf(1e-4), law.ppf(1 - 1e-4) + 1)
            axes.hist(100 * found, bins=15, density=True, alpha=0.5)
            axes.plot(100 * counts / m, law.pmf(counts) * m / 100, "k")
            axes.set(title=f"n = {n}", xlabel="coverage, %")
            error = 2.58 * law.std() / m / rounds**0.5
            section.rows.append(
                {
                    "n": f"{n}",
                    "Mean, %": f"{100 * found.mean():.2f} ± {100 * error:.2f}",
                    "Exact mean": f"{100 * law.mean() / m:.2f}",
                    "Deviation": f"{100 * found.std():.2f}",
                    "Exact deviation": f"{100 * law.std() / m:.2f}",
                }
            )
    return section


def calibration_sizes(trial: Trial) -> Section:
    section = Section(
        title="Coverage against the number of calibration solutions (Figure 9)",
        text="The solution is the unit, not the point, so few solutions give a wider band.",
    )
    sizes = [n for n in (20, 40, 75, 150) if n < len(trial.cal)] + [len(trial.cal)]
    found = [trial.calibrated(trial.cal[:n]).evaluate(trial.test, ALPHA).coverage for n in sizes]
    with section.picture("Coverage settles at its level as solutions are added.") as figure:
        axes = figure.subplots()
        axes.plot(sizes, 100 * np.array(found), "o-", label="measured")
        expected = [100 * (1 - ALPHA) * (n + 1) / n for n in sizes]
        axes.plot(sizes, expected, "k:", label="expected: (1 − α)(n + 1) / n")
        axes.axhline(100 * (1 - ALPHA), color="k", lw=0.5)
        axes.set(xlabel="calibration solutions", ylabel="coverage, %")
        axes.legend()
    return section
