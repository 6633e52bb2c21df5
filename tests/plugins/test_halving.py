"""The policy of `auto`, on scripted learning curves."""

from collections import defaultdict

import pytest

from cdeeponet_plugins.models.halving import Policy, successive_halving
from cdeeponet_plugins.models.trials import Trial

STALLS = "stalls"


def select(closed_forms, networks):
    """Each network has a score for each round: a number, (number, STALLS), or None to fail.
    Returns the ranking, and the shares that each candidate got."""
    curves, shares = {k: [v] for k, v in closed_forms.items()} | networks, defaultdict(list)

    def try_out(name, share):
        result = curves[name][len(shares[name])]
        shares[name].append(share)
        score, stalled = (result[0], True) if isinstance(result, tuple) else (result, False)
        return None if score is None else Trial(name, score, None, stalled)

    trials = successive_halving(list(closed_forms), list(networks), try_out, 10.0, Policy())
    return [trial.name for trial in trials], dict(shares)


def test_all_get_a_little_two_get_more_and_one_gets_the_rest():
    ranking, shares = select({"k": 2}, {"a": [5, 4, 3], "b": [6, 3, 1], "c": [7, 0, 0]})
    assert ranking == ["b", "k", "a", "c"]
    assert shares == {"k": [0.2], "a": [0.06, 0.1], "b": [0.06, 0.1, 1], "c": [0.06]}


@pytest.mark.parametrize(("score", "tried"), [(9e-4, False), (2e-3, True)])
def test_no_network_is_tried_beside_an_exact_closed_form(score, tried):
    ranking, _ = select({"rough": 5, "k": score}, {"a": [5]})
    assert ranking[0] == "k" and ("a" in ranking) == tried


@pytest.mark.parametrize(("score", "rounds"), [(0.04, 1), (0.06, 3)])
def test_a_network_that_is_out_of_reach_leaves(score, rounds):
    assert len(select({"k": score}, {"a": [5, 4, 3]})[1]["a"]) == rounds


@pytest.mark.parametrize("last", [(3, STALLS), None], ids=["stalls", "fails"])
def test_a_finalist_that_stalls_or_fails_leaves_the_budget_to_the_runner_up(last):
    assert select({}, {"a": [5, 4, last], "b": [6, 5, 1]})[0] == ["b", "a"]


def test_a_network_that_has_stalled_keeps_its_score_and_frees_its_place():
    ranking, shares = select({}, {"a": [(1, STALLS)], "b": [5, 4, 3], "c": [6, 5]})
    assert ranking == ["a", "b", "c"] and len(shares["c"]) == 2


def test_failures_leave_the_others():
    assert select({"k": None}, {"a": [None], "b": [5, 4, 3]})[0] == ["b"]
    assert select({"k": None}, {"a": [None]})[0] == []


@pytest.mark.parametrize("useless", [0, 1, 20])
def test_the_shares_of_the_winner_do_not_depend_on_the_number_of_candidates(useless):
    others = {f"useless {number}": [10, 10, 10] for number in range(useless)}
    assert select({}, others | {"a": [5, 4, 3]})[1]["a"] == [0.06, 0.1, 1]


@pytest.mark.parametrize("slow", [[12, 5, 1], [12, 11, 1]])
def test_a_useless_network_cannot_displace_a_slow_starter(slow):
    useless = {name: [9.5, 9.5, 9.5] for name in "uv"}
    assert select({"k": 3}, useless | {"slow": slow})[0][0] == "slow"
