"""The default: try the models that suit the data, and keep what does best."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models.halving import Policy, successive_halving
from cdeeponet_plugins.models.parameters import are_parameters, is_study_of_fields
from cdeeponet_plugins.models.trials import Judge, Trial

_LARGE_FUNCTION = 4096


class Auto(cd.OperatorModel):
    """Chooses among the models that suit the data by successive halving."""

    validates_itself = True
    reads_meshes = True
    policy: ClassVar[Policy] = Policy()

    candidates: tuple[str, ...] | None = None
    """The names of the models to try; by default every registered one."""

    def suits(self, data: cd.OperatorData) -> bool:
        return False  # it is no candidate of its own

    def fit(self, data: cd.OperatorData, context: cd.Context) -> toolkit.Validated:
        _, held_rows = context.hold_out(data, self.training.held_out)
        by_mean_error = is_study_of_fields(data) or bool(data.domain.meshes or data.evolution)
        judge = Judge(data.block(held_rows), context.alpha, by_mean_error)
        policy = self._policy_for(data, context)
        candidates = _Candidates(data, context, judge, policy.optimism)
        for name in self.candidates or ():  # a misspelt name is the user's to correct
            candidates.add(name)
        for name in () if self.candidates else cd.names(cd.OperatorModel):
            with candidates.skipping_failures(name):
                if not data.domain.meshes or cd.resolve(cd.OperatorModel, name).reads_meshes:
                    candidates.add(name)
        if not self.candidates:
            candidates.models = _promising(candidates.models, data)
        trials = successive_halving(
            [name for name, model in candidates.models.items() if not model.gains_from_budget],
            [name for name, model in candidates.models.items() if model.gains_from_budget],
            candidates.try_out,
            judge.score_of_the_mean(),
            policy,
        )
        if not trials:
            nothing = cd.SettingsError("No model suits these data.")
            raise next(iter(candidates.failures.values()), nothing)
        best, notes = trials[0].fit, _notes(trials, judge, candidates.failures)
        return replace(best, operator=best.operator.with_notes(notes))

    def _policy_for(self, data: cd.OperatorData, context: cd.Context) -> Policy:
        policy = self.policy if context.budget.deadline else replace(self.policy, pass_on=False)
        if data.domain.meshes:
            return policy.for_meshes()
        if data.evolution or (data.row_size >= _LARGE_FUNCTION and not are_parameters(data.query)):
            return policy.for_large_functions()
        if len(data) <= toolkit.FEW_RUNS and are_parameters(data.query):
            return policy.for_few_runs()
        return policy


def _promising(
    models: dict[str, cd.OperatorModel], data: cd.OperatorData
) -> dict[str, cd.OperatorModel]:
    """Without the built-in networks that others outdo on such data. Those that are made for it
    come first, in case time runs out."""
    first = [name for name in ("stepper", "unet", "spectral") if name in models]
    outdone = {"local"} if {"unet", "spectral"} & {*first} else set()
    if first and data.row_size >= _LARGE_FUNCTION:
        outdone.add("deeponet")
    return {name: models[name] for name in (*first, *models) if name not in outdone}


class _Candidates:
    """The models of one selection, and how far each has been trained."""

    def __init__(
        self, data: cd.OperatorData, context: cd.Context, judge: Judge, optimism: float
    ) -> None:
        self.data, self.context, self.judge, self.optimism = data, context, judge, optimism
        self.models: dict[str, cd.OperatorModel] = {}
        self.failures: dict[str, Exception] = {}
        self._paused: dict[str, toolkit.NetworkTraining] = {}
        self._reached: dict[str, float] = defaultdict(float)
        self._sized: list[cd.OperatorModel] = []
        self._has_a_result = False

    def add(self, name: str) -> None:
        """Unless it does not suit the data, is no network where one is needed, or comes to the
        same as an earlier one."""
        model = cd.resolve(cd.OperatorModel, name)
        if not model.suits(self.data) or (self.context.needs_network and not model.by_gradient):
            return
        if (sized := model.sized_for(self.data)) not in self._sized:
            self._sized.append(sized)
            self.models[name] = model

    def try_out(self, name: str, share: float) -> Trial | None:
        """Give a candidate a further share of the budget. None if it fails, or time is up."""
        if self._has_a_result and not self.context.budget.seconds_left():
            return None
        self._reached[name] = min(1.0, self._reached[name] + share)
        with self.skipping_failures(name):
            fit, stalled = self._fit(name, share)
            score = self.judge.score(fit)
            if self.models[name].by_gradient:
                score *= 1 + self.optimism / len(self.judge.held_out)
            self._has_a_result = True
            return Trial(name, score, fit, stalled)
        return None

    def _fit(self, name: str, share: float) -> tuple[toolkit.Validated, bool]:
        """The fit, and whether it has stopped improving. A plain network goes on from where it
        paused; any other model starts again."""
        model, reached = self.models[name], self._reached[name]
        if model.has_own_fit:
            steps = reached if model.gains_from_budget else 1
            stage = self.context.child(name, share, step_share=steps)
            return toolkit.fit_model(model, self.data, stage), False
        stage = self.context.child(name, share)
        if name not in self._paused:
            self._paused[name] = toolkit.start_training(model, self.data, stage)
        training = self._paused[name]
        return training.validated(stage, until=reached), training.stalled

    @contextmanager
    def skipping_failures(self, name: str) -> Iterator[None]:
        """One broken plugin must not stop the others."""
        try:
            yield
        except cd.WorkerError:
            raise
        except Exception as error:
            self.failures[name] = error


def _notes(trials: list[Trial], judge: Judge, failures: dict[str, Exception]) -> dict[str, str]:
    ranking = ", ".join(f"{trial.name} {trial.score:.2g}" for trial in trials)
    best = trials[0].name
    notes = {"Chosen": f"{best}, by {judge.measure} on held-out training functions ({ranking})"}
    if failures:
        notes["Skipped"] = "; ".join(f"{name}: {why}" for name, why in failures.items())
    return notes
