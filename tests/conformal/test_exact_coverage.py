"""Leave each of n + 1 arbitrary units out in turn, and count: no sampling error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cdeeponet as cd
from cdeeponet.testing import alphas, cases, check_guarantee, check_leave_one_out, check_score

pytestmark = pytest.mark.filterwarnings("ignore::cdeeponet.CdeeponetWarning")

GUARANTEES = ["pointwise", "per-location", "simultaneous", cd.FractionOfPoints(0.7)]
SCORES = ["residual", "normalized", "cqr"]
options = st.fixed_dictionaries(
    {"guarantee": st.sampled_from(GUARANTEES), "score": st.sampled_from(SCORES)}
)


def labelled(case, **labels):
    data = case.data
    return cd.OperatorData(data.inputs, data.coords, data.outputs, mask=data.mask, **labels)


def each(draw, case, elements):
    return draw(st.lists(elements, min_size=len(case.data), max_size=len(case.data)))


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("guarantee", GUARANTEES, ids=str)
def test_each_guarantee_meets_both_bounds(guarantee, score):
    check_guarantee(guarantee, score, examples=40)


@pytest.mark.parametrize("score", SCORES)
def test_each_score_is_inverted_by_its_interval(score):
    check_score(score, examples=20)


@given(cases(shared=True), alphas(), options, st.data())
def test_groups_and_clusters_meet_both_bounds(case, alpha, options, data):
    groups = each(data.draw, case, st.sampled_from("aaab"))
    clusters = [0, 1, *each(data.draw, case, st.integers(0, 7))[2:]]
    labels = data.draw(
        st.sampled_from(
            [{"groups": groups}, {"clusters": clusters}, {"groups": groups, "clusters": clusters}]
        )
    )
    check_leave_one_out(case.operator, labelled(case, **labels), alpha, **options)


@settings(max_examples=100)
@given(cases(shared=True), alphas(), options, st.data())
def test_the_covered_share_of_the_weight_meets_its_level(case, alpha, options, data):
    weights = [
        1,
        2,
        *each(data.draw, case, st.sampled_from([0, 1e-30, 0.3, 1, 1, 2, 7, 7, 30]))[2:],
    ]
    scale = data.draw(st.sampled_from([1e-30, 1, 1e30]))
    check_leave_one_out(
        case.operator, labelled(case, weights=scale * np.array(weights)), alpha, **options
    )


@given(cases(shared=True), alphas(), options)
def test_equal_weights_give_the_plain_band(case, alpha, options):
    plain = cd.calibrate(case.operator, case.data[1:], **options).predict([0], alpha=alpha)
    weighted = cd.calibrate(case.operator, labelled(case, weights=0.1)[1:], **options)
    np.testing.assert_array_equal(
        weighted.predict([0], alpha=alpha, weights=0.1).upper, plain.upper
    )


@given(
    cases(), alphas(), st.sampled_from(["max", "min", "mean", "integral"]), st.sampled_from(SCORES)
)
def test_an_interval_for_a_functional_meets_both_bounds(case, alpha, functional, score):
    check_leave_one_out(case.operator, case.data, alpha, functional=functional, score=score)


@given(cases(shared=True), alphas(), options)
def test_clipping_to_bounds_keeps_coverage(case, alpha, options):
    bounds = np.nextafter(
        [np.nanmin(case.data.outputs), np.nanmax(case.data.outputs)], [-np.inf, np.inf]
    )
    check_leave_one_out(case.operator, case.data, alpha, bounds=tuple(bounds), **options)


@given(cases(), alphas(), alphas(), st.sampled_from(["residual", "normalized"]))
def test_bands_are_nested_in_alpha(case, first, second, score):
    calibrated = cd.calibrate(case.operator, case.data[1:], score)
    wide, narrow = (
        calibrated.predict([0], case.data[0].coords, a) for a in sorted([first, second])
    )
    assert (wide.lower <= narrow.lower).all() and (narrow.upper <= wide.upper).all()


@given(st.integers(0, 999), st.integers(2, 15), st.sampled_from([1, 12]), st.sampled_from([0, 30]))
def test_no_more_than_their_share_of_p_values_are_small(seed, n, width, decades):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(n + 6, width)) * 10.0 ** rng.integers(
        -decades, decades + 1, (n + 6, 1)
    )
    operator = cd.wrap(lambda u, _: u, trained_on=inputs[n:])
    data = cd.OperatorData(inputs[:n], None, inputs[:n])
    p = [
        cd.calibrate(operator, data[np.arange(n) != i]).predict(inputs[[i]]).p_values[0]
        for i in range(n)
    ]
    assert (np.sort(p) >= np.arange(1, n + 1) / n - 1e-12).all()
    assert max(p) == 1


@given(
    st.lists(st.sampled_from(["miss", "hit", 0.0, 0.5, 3.0]), min_size=1, max_size=60),
    st.sampled_from([0.1, 0.3]),
    st.sampled_from([0.3, 1.0, 5.0]),
)
def test_the_online_miss_rate_meets_its_bound_against_an_adversary(moves, alpha, rate):
    """Scores stay in [0, 3]; the adversary sees each band before it picks the output."""
    zero = cd.wrap(lambda u, _: 0.0 * u)
    calibrated, misses = cd.calibrate(zero, cd.OperatorData(np.arange(9), None, np.ones(9))), 0
    for move in moves * 3:
        band = calibrated.predict([4], alpha=alpha)
        y = {"miss": 3.0, "hit": 1e-3}.get(move, move) + 1e-9 * np.pi
        misses += not band.contains(y)[0]
        calibrated = calibrated.update(cd.OperatorData([4], None, [y]), alpha, rate)
    steps = 3 * len(moves)
    assert calibrated.rule.miss_rate[0] == pytest.approx(misses / steps)
    assert (
        abs(misses / steps - alpha) <= calibrated.rule.bound[0] <= (3.001 + rate) / (rate * steps)
    )


@pytest.mark.parametrize("guarantee", GUARANTEES, ids=str)
def test_an_exact_model_covers_with_a_band_of_no_width(guarantee):
    zero = cd.wrap(lambda u, _: np.zeros((len(u), 3)))
    check_leave_one_out(
        zero, cd.OperatorData(range(6), None, np.zeros((6, 3))), 0.5, guarantee=guarantee
    )


def test_the_checks_fail_for_a_score_that_its_interval_does_not_invert():
    class Halved(cd.ScoreFunction):
        def score(self, prediction, y):
            return np.abs(y - prediction.center)

        def interval(self, prediction, q):
            return prediction.center - q / 2, prediction.center + q / 2

    with pytest.raises(AssertionError, match="interval must invert score"):
        check_score(Halved())
