"""What every question starts from: a surrogate, and runs that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet.questions.parameters import Parameters

_VALUES_AT_A_TIME = 2**20


@dataclass(frozen=True, eq=False)
class Surrogate:
    operator: cd.Operator
    runs: cd.OperatorData
    """All that were given, as the model takes them."""
    labelled: cd.OperatorData
    """One run of each independent unit among those that the operator has not seen."""

    @classmethod
    def of(cls, calibrated: cd.Calibrated, runs: cd.OperatorData) -> "Surrogate":
        runs = on_the_grid(calibrated, runs)
        try:
            operator, unseen = toolkit.held_out(calibrated, runs)
        except cd.GuaranteeError as error:
            raise cd.GuaranteeError(f"No labelled runs that did not train. {error}") from None
        return cls(operator, runs, unseen[unseen.representatives])

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.of(self.runs)

    def predictions(self, query: cd.Query) -> Iterator[cd.Prediction]:
        """For consecutive blocks of the inputs."""
        step = max(1, _VALUES_AT_A_TIME // (self.runs.row_size + query.width))
        for start in range(0, len(query), step):
            part = query.take(slice(start, start + step))
            part.outputs = self.runs.output_labels
            yield self.operator.predict(part)

    def reduced(self, values: cd.Array, functional: Any) -> cd.Array:
        """From `(N, P, C)` outputs to their functional, `(N, 1, K)`, if there is one."""
        if functional is None:
            return values
        rule = toolkit.Functional.of(functional, self.runs[:1])
        return rule(values, self.runs.domain, self.runs.channel_axis)

    def centers(self, query: cd.Query, functional: Any) -> cd.Array:
        found = [self.reduced(own.center, functional) for own in self.predictions(query)]
        return np.concatenate(found)

    def complete(self, needed: cd.Array, fewest: int) -> tuple[cd.OperatorData, str]:
        """The labelled runs that have all of these `(P, C)` values, and what the promise must
        then add. Raises `GuaranteeError` if they are too few."""
        has_all = np.asarray((self.labelled.observed | ~needed).all(axis=(1, 2)))
        require_enough(int(has_all.sum()), fewest)
        condition = ""
        if self.runs.names.finished_only or not has_all.all():
            condition = " Runs that failed or lack values were left out, so this is about the rest."
        return self.labelled[has_all], condition

    def output_names(self) -> list[str]:
        return [
            self.runs.names.channel(own, self.runs.channels) for own in range(self.runs.channels)
        ]


def on_the_grid(calibrated: cd.Calibrated, runs: cd.OperatorData) -> cd.OperatorData:
    """The runs as the model takes them. Refuses what no question can be answered for."""
    if not (isinstance(calibrated, cd.Calibrated) and isinstance(runs, cd.OperatorData)):
        raise cd.SettingsError("A question takes a calibrated model, and then an OperatorData.")
    runs, grid = calibrated.aligned(runs), calibrated.schema.grid
    if not (grid and grid.same_grid(runs.domain)):
        raise cd.SettingsError("A question needs runs that all share the model's grid or mesh.")
    if runs.weights is not None or (runs.evolution and runs.evolution.window):
        raise cd.GuaranteeError("A question needs independent runs without weights.")
    return runs


def place_of_column(runs: cd.OperatorData, name: str) -> tuple[int, int] | None:
    """Where the columns of a table were read as a curve: the point and channel of this one."""
    headers = list(runs.output_labels.columns)
    if runs.domain.size == 1 or (found := toolkit.Finder(headers).get(name)) is None:
        return None
    return divmod(headers.index(found), runs.channels)


def require_enough(count: int, fewest: int, where: str = "") -> None:
    if count < fewest:
        raise cd.GuaranteeError(
            f"Too few labelled runs: this needs {fewest} independent ones{where} that did not "
            f"train, but there are {count}. Add runs that are drawn at random."
        )


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"
