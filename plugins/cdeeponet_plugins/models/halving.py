"""Successive halving: every candidate gets a little of the budget, and the best get more.

It sees only names and scores. `benchmarks/selection.py` measures what each rule is worth, and
`docs/benchmarks.md` has the table.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cdeeponet_plugins.models.trials import Trial


class Round(NamedTuple):
    places: int | None
    """How many candidates take part, or None for all."""
    share: float
    """Of its own training that each adds; under a deadline, of the time that is left."""


@dataclass(frozen=True)
class Policy:
    """No share depends on the number of candidates, so neither does any candidate's result."""

    closed_form_share: float = 0.2
    """Of the time, for a model that is not trained by gradient and so is fitted only once."""
    rounds: tuple[Round, ...] = (Round(None, 0.06), Round(2, 0.1), Round(1, 1.0))
    """For networks. The middle one gives a slow starter the time to overtake."""
    exact: float = 1e-4
    """No network is tried if a closed form's score is this far below that of the mean output.
    Single precision cannot get there, and smooth operators are done in seconds."""
    out_of_reach: float = 100
    """A network whose score is this many times the best leaves, since it never catches up."""
    learned: float = 0.9
    """Above this share of the mean output's score, a slow starter cannot be told from a useless
    model. Such networks go on together or not at all, so that neither can displace the other."""
    pass_on: bool = True
    """Whether a finalist that stops improving leaves the time to the runner-up. A network that
    learns quickly often overfits soon after. Without a deadline this only made fits longer."""
    optimism: float = 4
    """A network's score is raised by this, over the number of held-out functions. They chose its
    weights too, and with ten of them it would otherwise beat better closed forms by luck."""

    def for_few_runs(self) -> "Policy":
        """On few runs of a few parameters, a network soon shows all that it will learn."""
        return replace(self, rounds=(Round(None, 0.12), Round(1, 1.0)), out_of_reach=3)

    def for_large_functions(self) -> "Policy":
        """On large grids and trajectories, the models differ too much to need a middle round."""
        return replace(self, closed_form_share=0.1, rounds=(Round(None, 0.06), Round(1, 1.0)))

    def for_meshes(self) -> "Policy":
        """Describing the meshes takes much of a first round, so there is only one, and longer."""
        return replace(self, rounds=(Round(None, 0.3), Round(1, 1.0)), out_of_reach=5)


def successive_halving(
    closed_forms: list[str],
    networks: list[str],
    try_out: Callable[[str, float], Trial | None],
    score_of_the_mean: float,
    policy: Policy,
) -> list[Trial]:
    """The latest trial of every candidate that had one, from the best to the worst.

    Args:
        closed_forms: The candidates that gain nothing from a larger budget.
        networks: Those that do.
        try_out: Gives a candidate a further share of the budget. None means that it failed.
        score_of_the_mean: Of predicting the mean output.
        policy: The shares and thresholds.
    """
    trials: dict[str, Trial] = {}

    def run(names: Iterable[str], share: float) -> list[str]:
        """Returns those that did not fail."""
        found = {name: trial for name in names if (trial := try_out(name, share))}
        trials.update(found)
        return list(found)

    def ranked() -> list[Trial]:
        return sorted(trials.values(), key=lambda trial: trial.score)

    def contenders(names: list[str]) -> list[str]:
        """Those that may still win, from the best."""
        ranking = ranked()
        return [
            trial.name
            for trial in ranking
            if trial.name in names
            and not trial.stalled
            and trial.score <= policy.out_of_reach * ranking[0].score
        ]

    def admitted(names: list[str], places: int | None) -> list[str]:
        """The best of these ranked names; all, if a place would go to one that learned nothing."""
        if places is None or len(names) <= places:
            return names
        last = trials[names[places - 1]]
        return names if last.score > policy.learned * score_of_the_mean else names[:places]

    if run(closed_forms, policy.closed_form_share) and (
        ranked()[0].score <= policy.exact * score_of_the_mean
    ):
        return ranked()
    *early_rounds, final = policy.rounds
    for places, share in early_rounds:
        networks = contenders(run(admitted(networks, places), share))
    chosen = admitted(networks, final.places)
    finalists = run(chosen, final.share)
    if not finalists or (policy.pass_on and all(trials[name].stalled for name in finalists)):
        others = contenders([name for name in networks if name not in chosen])
        run(admitted(others, 1), final.share)
    return ranked()
