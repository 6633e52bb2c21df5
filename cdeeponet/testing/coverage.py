"""Coverage without sampling error: leave each function out in turn, and count.

The checks use only the public API, and count in their own way, in fractions.
"""

import warnings
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import HealthCheck, given, settings

import cdeeponet as cd
from cdeeponet.conformal.guarantees import Guarantee, as_guarantee
from cdeeponet.conformal.scoring import EPSILON, ends_of
from cdeeponet.testing.strategies import Case, alphas, cases


def check_leave_one_out(
    operator: cd.Operator, data: cd.OperatorData, alpha: float, **options: Any
) -> None:
    """Assert both exact bounds on coverage, calibrating once for each independent unit.

    Of n + 1 units at least L = (n + 1)(1 - α) are covered, and fewer than L + 1 are strictly
    inside. With weights, the covered share of the weight is at least 1 - α. Where there is no
    band, nothing is missed. `options` go to `calibrate`.
    """
    guarantee = as_guarantee(options.get("guarantee", "pointwise"))
    level = 1 - Fraction(alpha).limit_denominator(10**6)
    either_reading = data.has_replicates and data.equal_inputs is None
    tallies: dict[Any, list[tuple[Any, ...]]] = {}
    for unit in np.unique(data.units):
        test = data[data.units == unit]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cd.CdeeponetWarning)
            calibrated = cd.calibrate(operator, data[data.units != unit], **options)
            try:
                band = calibrated.predict(
                    test.inputs, test.coords, alpha, groups=test.groups, weights=test.weights
                )
            except cd.GuaranteeError:  # its points are unlike the others'
                band = None
        y, observed = calibrated.scorer.truth(test)
        inside, strictly = np.ones(y.shape, dtype=bool), np.zeros(y.shape, dtype=bool)
        if band is not None:
            lower, upper = band.lower.reshape(y.shape), band.upper.reshape(y.shape)
            assert (lower <= upper).all(), "The band's ends cross."
            prediction = calibrated.scorer.predict(operator, test.query)
            spreads = 0 if prediction.below is None else sum(prediction.spreads)
            margin = 32 * EPSILON * (np.abs(prediction.center) + np.abs(y) + spreads)
            inside = band.contains(y.reshape(band.center.shape)).reshape(y.shape)
            strictly = (lower + margin < y) & (y < upper - margin) & np.isfinite(upper - lower)
        shares: dict[Any, list[Any]] = {}
        for i in range(len(test)):
            group = None if test.groups is None else test.groups[i]
            weak, strict = (_kept(guarantee, flags[i], observed[i]) for flags in (inside, strictly))
            for cell in weak:
                shares.setdefault((group, cell), []).append((weak[cell], strict[cell]))
        weight = Fraction(1 if test.weights is None else test.weights[0])
        for key, pairs in shares.items():
            weak_share, strict_share = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
            tallies.setdefault(key, []).append((weight, weight * weak_share, weight * strict_share))
    for key, rows in tallies.items():
        total, covered, strictly_covered = map(sum, zip(*rows, strict=True))
        where = f"of {float(total):g} in (group, cell) {key} at alpha={alpha}"
        if data.weights is None:
            least = level * total
            assert covered >= least, f"Undercoverage: {covered} {where}; {least} are promised."
            assert either_reading or strictly_covered < least + 1, (
                f"Needlessly wide: {strictly_covered} {where}, for {least}."
            )
        else:
            least = level * total * (1 - Fraction(1, 10**13))
            assert covered >= least, f"Undercoverage: weight {float(covered):g} {where}."
            most = level * total + 2 * max(row[0] for row in rows)
            assert either_reading or strictly_covered <= most, (
                f"Needlessly wide: {float(strictly_covered):g} {where}."
            )


def _kept(guarantee: Guarantee, inside: cd.Array, observed: cd.Array) -> dict[Any, Fraction]:
    """How far one function keeps the promise, in each cell that it is observed in."""
    inside = inside & observed
    if guarantee.name == "pointwise":
        counts = zip(inside.sum(axis=0).tolist(), observed.sum(axis=0).tolist(), strict=True)
        return {cell: Fraction(hits, size) for cell, (hits, size) in enumerate(counts) if size}
    if guarantee.name == "per-location":
        return {
            cell: Fraction(int(inside.flat[cell])) for cell in np.flatnonzero(observed).tolist()
        }
    gamma = Fraction(getattr(guarantee, "gamma", 1)).limit_denominator(10**6)
    return {0: Fraction(int(inside.sum()) >= gamma * int(observed.sum()))}


def check_guarantee(
    guarantee: str | Guarantee, score: str | cd.ScoreFunction, examples: int = 50
) -> None:
    """Run `check_leave_one_out` on arbitrary functions."""

    def check(case: Case, alpha: float) -> None:
        check_leave_one_out(case.operator, case.data, alpha, score=score, guarantee=guarantee)

    _run(check, examples, cases(shared=as_guarantee(guarantee).name == "per-location"), alphas())


def check_score(score: str | cd.ScoreFunction, examples: int = 50) -> None:
    """Assert that `interval` inverts `score`, that bands are nested, and that they cover."""
    function = cd.resolve(cd.ScoreFunction, score)

    def check(case: Case) -> None:
        prediction, y = case.operator.predict(case.data.query), case.data.values
        scores = function.score(prediction, y)
        assert np.shape(scores) == y.shape, f"score must give one number for each of {y.shape}."
        lower, upper = ends_of(function, prediction, scores)
        assert ((lower <= y) & (y <= upper)).all(), (
            "A value lies outside the interval of its own score: interval must invert score."
        )
        wider = ends_of(function, prediction, scores + np.abs(scores) + 1)
        assert ((wider[0] <= lower) & (upper <= wider[1])).all(), (
            "A larger threshold must give an interval that holds the smaller one's."
        )

    _run(check, examples, cases(complete=True))
    check_guarantee("pointwise", function, examples)


def _run(check: Callable[..., None], examples: int, *strategies: Any) -> None:
    seeded = settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    seeded(given(*strategies)(check))()
