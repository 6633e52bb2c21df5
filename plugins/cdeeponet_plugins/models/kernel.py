"""Operator regression in closed form."""

from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

import cdeeponet as cd
from cdeeponet_plugins.models import ridge
from cdeeponet_plugins.models.grids import GridReader, axes_facts, grid_axes
from cdeeponet_plugins.models.layers import principal_components, project
from cdeeponet_plugins.models.levels import Levels

_TUNING_FUNCTIONS, _PROBES = 450, 32
_OPERATIONS_A_SECOND = 2e10


class Kernel(cd.OperatorModel):
    """Kernel ridge regression tuned by leave-one-out: the best on smooth operators."""

    components: PositiveInt = 256
    rank: int = Field(2000, ge=2)
    """With more functions than this, only so many serve as centres."""
    tuning_steps: PositiveInt = 40
    training: cd.Training = cd.Training(points=None)

    @property
    def by_gradient(self) -> bool:
        return False

    def suits(self, data: cd.OperatorData) -> bool:
        return data.domain.shared and not data.masked

    def fit(
        self,
        data: cd.OperatorData,
        head: cd.UncertaintyHead,
        trainer: cd.Trainer,
        base: cd.Operator | None = None,
    ) -> cd.Fit:
        if not self.suits(data):
            raise cd.SettingsError(
                "The kernel model needs every function observed on one whole grid. "
                "For ragged data use model='auto', 'deeponet' or 'local'."
            )
        train, held = trainer.hold_out(data, self.training.held_out)
        train = np.random.default_rng(trainer.seed).permutation(trainer.sample(data, train))
        # Leaving a function out is no test of it while its cluster stays in, or a base knows it.
        alone = base is None and len(data.representatives) == len(data)
        # Those that other models hold out come first, so that all can be compared on them.
        used = data.block(np.r_[held, train][: trainer.room(data)] if alone else train)
        steps = min(self.tuning_steps, trainer.steps or self.tuning_steps)
        pace = replace(trainer.stage("kernel", 0.7), steps=steps).pace(steps)
        rank = self._affordable_rank(len(used), trainer)
        operator = trainer.solve(self, head, used, base, partial(self._solve, pace, rank))
        errors, clues = (operator.facts.pop(name).numpy() for name in ("errors", "clues"))
        if not alone:
            judged = data.block(held)
            return cd.Fit(operator, judged, operator.predict(judged.query, clues=True))
        used = used.block(np.arange(len(errors)))
        center = used.values - errors * operator.frame.targets.scale
        return cd.Fit(operator, used, cd.Prediction(center, clues=clues))

    def _affordable_rank(self, n: int, trainer: cd.Trainer) -> int:
        """The low-rank form takes about 4 n rank² operations, and cannot be cut short."""
        if trainer.deadline is None or n <= self.rank:
            return self.rank
        operations = _OPERATIONS_A_SECOND * trainer.seconds_left()
        return min(self.rank, max(100, int((operations / (4 * n + 20 * self.rank)) ** 0.5)))

    def _solve(self, pace: cd.Pace, rank: int, train: cd.Batch) -> cd.Facts:
        assert train.targets is not None
        facts = principal_components(train.inputs, 1e-13, self.components)
        x, mean = project(facts, train.inputs), train.targets.mean(0)
        y = (train.targets - mean).flatten(1)
        # A few random mixtures of the outputs keep each error's norm, and make tuning cheap.
        probe = y @ torch.randn(y.shape[1], _PROBES).to(y) if y.shape[1] > _PROBES else y
        sample = slice(-_TUNING_FUNCTIONS, None)
        scales, shape = ridge.tune(x[sample], facts["deviations"], probe[sample], pace)
        arguments = x.repeat(1, 2) * scales, y, probe, shape
        exact = len(x) <= rank
        solution = (
            ridge.solve_exactly(*arguments) if exact else ridge.solve_low_rank(*arguments, rank)
        )
        # A sample of errors is enough to learn a spread from.
        enough = max(len(x) // 8, 2**21 // y.shape[1], 2)
        errors = solution.errors[:enough].unflatten(1, mean.shape)
        typical = errors.abs().mean(0)
        typical = (typical + 1e-3 * typical.mean(0) + 1e-30).log()
        clues = torch.broadcast_tensors(
            typical, solution.variances[: len(errors)].log()[:, None, None]
        )
        return (
            facts
            | _where(train.points.distinct.cpu())
            | {
                "scales": scales,
                "shape": shape,
                "centres": solution.centres,
                "coefficients": solution.coefficients,
                "root": solution.root,
                "ridge": solution.ridge,
                "per_point": torch.cat([mean, typical], dim=1),
                "errors": errors,
                "clues": torch.stack(clues, dim=-1),
            }
        )

    def encode(self, facts: cd.Facts, inputs: Tensor) -> Tensor:
        return project(facts, inputs).repeat(1, 2) * facts["scales"]

    def build(self, example: cd.Batch, facts: cd.Facts, slots: int) -> nn.Module:
        return _Predictor(facts)


def _where(points: Tensor) -> cd.Facts:
    """The training points, and their order along the grid if they form one."""
    axes = grid_axes(points)
    if not prod(map(len, axes)) == len(points) == len(points.unique(dim=0)):
        return {"points": points}
    return axes_facts(axes) | {"order": torch.from_numpy(np.lexsort(points.T.numpy()[::-1]))}


class _Predictor(nn.Module):
    def __init__(self, facts: cd.Facts) -> None:
        super().__init__()
        for name in ("shape", "centres", "coefficients", "root", "ridge", "per_point", "order"):
            self.register_buffer(name, facts.get(name), persistent=False)
        self.place = GridReader(facts) if "order" in facts else Levels(facts["points"])

    def forward(self, batch: cd.Batch) -> Tensor:
        mean = self.get_buffer("per_point")[:, : batch.channels]
        field = (self._gram(batch) @ self.get_buffer("coefficients")).unflatten(1, mean.shape)
        return self._at(field + mean, batch.points)[..., None]

    def clues(self, batch: cd.Batch) -> Tensor:
        """The typical error at each point, and the function's predictive variance."""
        typical = self.get_buffer("per_point")[:, batch.channels :].expand(len(batch), -1, -1)
        explained = (self._gram(batch) @ self.get_buffer("root")).square().sum(1)
        left = ridge.prior_variance(batch.inputs, self.get_buffer("shape")) - explained
        variance = (left.clamp_min(0) + self.get_buffer("ridge")).log()[:, None, None]
        return torch.stack(torch.broadcast_tensors(self._at(typical, batch.points), variance), -1)

    def _gram(self, batch: cd.Batch) -> Tensor:
        return ridge.gram(batch.inputs, self.get_buffer("centres"), self.get_buffer("shape"))

    def _at(self, field: Tensor, points: cd.Points) -> Tensor:
        if isinstance(self.place, GridReader):
            return self.place(field[:, self.get_buffer("order")], points)
        index = points.spread(self.place(points.distinct))
        return field.gather(1, index[..., None].expand(len(field), -1, field.shape[2]))
