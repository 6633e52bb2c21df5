"""The default: let the registered models race, and keep what does best."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import cdeeponet as cd
from cdeeponet_plugins.heads.point import Point
from cdeeponet_plugins.models.entries import Entry, interval_score, scores_of, stack

_HEATS = (0.06, 0.2)
"""The shares of the budget for a network's first heat, and for a second if it is close."""
_CLOSE, _CLEARLY = 3.5, 0.75
_EXACT = 1e-4
"""A closed form whose score is this far below that of the mean is beyond any network."""
_OUT_OF_REACH = 100
"""So is one that is this many times better than a network's heat."""
_ENOUGH, _WORTH_STACKING = 30, 0.93
"""A blend must gain more than chance would, since it leaves fewer errors to learn a spread from."""


class Auto(cd.OperatorModel):
    """Races the models that suit the data, trains the leader on, and stacks the best two."""

    candidates: tuple[str, ...] | None = None
    """By default every registered model."""

    def suits(self, data: cd.OperatorData) -> bool:
        return False

    def fit(
        self,
        data: cd.OperatorData,
        head: cd.UncertaintyHead,
        trainer: cd.Trainer,
        base: cd.Operator | None = None,
    ) -> cd.Fit:
        one_network = head.has_spread or trainer.needs_network or trainer.physics is not None
        race = _Race(data, trainer, base)
        race.start(self.candidates, one_network)
        for leader in race.leading_networks()[:2]:
            if head.has_spread:
                race.announce(leader.name)
                return leader.model.fit(data, head, trainer.stage(leader.name), base)
            race.train(leader.name, leader.model, 1.0)
            best = race.entries[next(iter(race.scores()))]
            if best.name == leader.name or not race.can_go_on(leader.name, best):
                break
        scores = race.scores()
        first, *rest = (race.entries[name] for name in scores)
        if rest and not one_network and min(len(e.fit.held) for e in (first, rest[0])) >= _ENOUGH:
            share, score, fit = stack(first, rest[0])
            if score < _WORTH_STACKING * scores[first.name]:
                race.announce(f"{1 - share:.0%} {first.name} and {share:.0%} {rest[0].name}")
                return fit
        race.announce(first.name)
        return first.fit


@dataclass
class _Race:
    data: cd.OperatorData
    trainer: cd.Trainer
    base: cd.Operator | None
    entries: dict[str, Entry] = field(default_factory=dict)
    spent: dict[str, float] = field(default_factory=dict)
    """The share of its steps that each network has had."""
    failures: dict[str, Exception] = field(default_factory=dict)

    def start(self, candidates: tuple[str, ...] | None, one_network: bool) -> None:
        """Closed forms first, since they may leave nothing to race for."""
        models = {name: cd.resolve(cd.OperatorModel, name) for name in candidates or ()}
        for name in () if candidates else cd.names(cd.OperatorModel):
            with self._excused(name):
                models[name] = cd.resolve(cd.OperatorModel, name)
        for name, model in sorted(models.items(), key=lambda item: item[1].by_gradient):
            with self._excused(name):
                if not model.suits(self.data) or (one_network and not model.by_gradient):
                    continue
                entry = self.train(name, model, _HEATS[0] if model.by_gradient else 0.2)
                held = entry.fit.held
                if not model.by_gradient and entry.score <= _EXACT * interval_score(
                    held.values.mean(0), held
                ):
                    break
        if not self.entries:
            raise next(iter(self.failures.values()), cd.SettingsError("No model suits these data."))

    def leading_networks(self) -> list[Entry]:
        """From the most promising."""
        scores = self.scores()
        names = [name for name in scores if self.entries[name].model.by_gradient]
        if not names or scores[names[0]] > _OUT_OF_REACH * min(scores.values()):
            return []
        # A heat split over several stages says little, and such a model has runs of its own.
        if staged := [name for name in names if not self._can_resume(self.entries[name])]:
            return [self.entries[staged[0]]]
        # A slow starter stays in for as long as no network has beaten the closed forms.
        undecided = scores[names[0]] > min(scores.values())
        close = [n for n in names[:3] if undecided or scores[n] <= _CLOSE * scores[names[0]]]
        self._challenge(self.entries[close[0]])
        if len(close) > 1:
            for name in close:
                self.train(name, self.entries[name].model, _HEATS[1] / len(close))
        return sorted((self.entries[name] for name in close), key=lambda entry: entry.promise)

    def can_go_on(self, last: str, best: Entry) -> bool:
        """To the next network, if `last` left some budget or lost to a mere heat."""
        if self.trainer.deadline is not None:
            return self.trainer.seconds_left() > 0.5
        return best.model.by_gradient or self.entries[last].stopped_early

    def _challenge(self, entry: Entry) -> None:
        """Give the leader's other settings the heat that it had, and keep clearly better ones."""
        name = entry.name
        with self._excused(f"other settings of {name}"):
            if (rival := entry.model.rival(entry.fit)) is not None:
                race = replace(self, entries={}, spent={})
                if race.train(name, rival, _HEATS[0]).score < _CLEARLY * entry.score:
                    self.entries |= race.entries

    def train(self, name: str, model: cd.OperatorModel, share: float) -> Entry:
        """With this share of the budget, from where its last heat ended."""
        trainer, earlier = self.trainer.stage(name, share), self.entries.get(name)
        if model.by_gradient and (trainer.steps or not trainer.deadline):
            recipe = trainer.recipe(model.sized_for(self.data))
            share = min(share, 1 - self.spent.get(name, 0))
            trainer = replace(trainer, steps=max(1, round(share * recipe.steps)))
            self.spent[name] = self.spent.get(name, 0) + share
        if earlier and self._can_resume(earlier):
            entry = Entry(name, model, trainer.resume(earlier.fit))
        else:
            entry = Entry(name, model, model.fit(self.data, Point(), trainer, self.base))
        if earlier:
            entry = replace(entry, pace=min(1, entry.score / earlier.score))
        self.entries[name] = entry
        return entry

    def _can_resume(self, entry: Entry) -> bool:
        """Not on a base of its own, since that base was cut short too."""
        return entry.fit.job is not None and entry.fit.job.operator.base is self.base

    def scores(self) -> dict[str, float]:
        return scores_of(list(self.entries.values()))

    def announce(self, choice: str) -> None:
        ranking = ", ".join(f"{name} {score:.2g}" for name, score in self.scores().items())
        notes = self.trainer.notes
        notes["Chosen"] = f"{choice}, by interval score on held-out training functions ({ranking})"
        if self.failures:
            notes["Skipped"] = "; ".join(f"{name}: {why}" for name, why in self.failures.items())

    @contextmanager
    def _excused(self, name: str) -> Iterator[None]:
        try:
            yield
        except cd.WorkerError:
            raise
        except Exception as error:  # one broken plugin must not stop the race
            self.failures[name] = error
