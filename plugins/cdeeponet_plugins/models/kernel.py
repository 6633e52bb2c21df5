"""Operator regression in closed form."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import ridge
from cdeeponet_plugins.models.gp import GP
from cdeeponet_plugins.models.kernel_operator import KernelOperator
from cdeeponet_plugins.models.leave_one_out import rows_to_solve
from cdeeponet_plugins.models.parameters import are_parameters
from cdeeponet_plugins.models.places import places_of

_TUNING_FUNCTIONS, _PROBES = 450, 32
_SHARE_FOR_TUNING = 0.7
_ENOUGH_ERRORS = 2**21
"""Values, for a spread to learn from."""


@dataclass(frozen=True)
class _Solved:
    facts: cd.Facts
    errors: Tensor
    """`(n, P, C)`, for the leading functions, each as if it had been left out."""
    error_features: Tensor


class Kernel(cd.OperatorModel):
    """Kernel ridge regression tuned by leave-one-out: the best on smooth operators."""

    validates_itself = True

    components: PositiveInt = 256
    rank: int = Field(2000, ge=2)
    """With more functions than this, only so many serve as centres."""
    tuning_steps: PositiveInt = 40

    def suits(self, data: cd.OperatorData) -> bool:
        return data.domain.shared and not data.masked

    def sized_for(self, data: cd.OperatorData) -> cd.OperatorModel:
        """On parameters it is the `gp` model, which weighs and warps each one of them."""
        given = (
            {"tuning_steps": self.tuning_steps} if "tuning_steps" in self.model_fields_set else {}
        )
        process = GP(runs=self.rank, training=self.training, **given)
        if are_parameters(data.query) and len(data) <= self.rank and process.suits(data):
            return process
        return self

    def fit(self, data: cd.OperatorData, context: cd.Context) -> toolkit.Validated:
        if isinstance(model := self.sized_for(data), GP):
            return model.fit(data, context)
        if not self.suits(data):
            raise cd.SettingsError(
                "The kernel model needs every function observed on one whole grid. "
                "For ragged data use model='auto', 'deeponet' or 'local'."
            )
        rows, held_rows = rows_to_solve(data, context, self.training.held_out)
        used = data.block(rows)
        normaliser = toolkit.Normaliser.of(used)
        solved = context.once(lambda: self._solve(normaliser.labelled(used), context))
        operator = KernelOperator(normaliser, solved.facts, None, torch.device(context.device))
        if held_rows is not None:
            held_out = data.block(held_rows)
            prediction = operator.predict_with_features(held_out.query)
            return toolkit.Validated(operator, held_out, prediction)
        left_out = used.block(np.arange(len(solved.errors)))
        center = left_out.values - solved.errors.numpy() * normaliser.targets.scale
        prediction = cd.Prediction(center, error_features=solved.error_features.numpy())
        return toolkit.Validated(operator, left_out, prediction)

    def _solve(self, train: cd.Batch, context: cd.Context) -> _Solved:
        tuning = context.child("kernel", _SHARE_FOR_TUNING).with_at_most(self.tuning_steps)
        train = train.to(torch.device(context.device), torch.float64)
        assert train.targets is not None
        rank, mean = self._affordable_rank(train, context), train.targets.mean(0)
        y = (train.targets - mean).flatten(1)
        with toolkit.seeded(context.seed, context.device):
            facts = toolkit.principal_components(train.inputs, 1e-13, self.components)
            # A few random mixtures of the outputs keep each error's norm, and make tuning cheap.
            probe = y @ torch.randn(y.shape[1], _PROBES).to(y) if y.shape[1] > _PROBES else y
        x, sample = toolkit.project(facts, train.inputs), slice(-_TUNING_FUNCTIONS, None)
        steps = toolkit.Schedule(tuning, self.tuning_steps)
        scales, shape = ridge.tune(x[sample], facts["deviations"], probe[sample], steps)
        features = x.repeat(1, 2) * scales
        if len(x) <= rank:
            solution = ridge.solve_exactly(features, y, probe, shape)
        else:
            solution = ridge.solve_low_rank(features, y, probe, shape, rank)
        enough = max(len(x) // 8, _ENOUGH_ERRORS // y.shape[1], 2)
        errors = solution.errors[:enough].unflatten(1, mean.shape)
        typical = errors.abs().mean(0)
        typical = (typical + 1e-3 * typical.mean(0) + 1e-30).log()
        variances = solution.variances[: len(errors)].log()[:, None, None]
        facts |= places_of(train.points.distinct.cpu()) | {
            "scales": scales,
            "shape": shape,
            "centres": solution.centres,
            "coefficients": solution.coefficients,
            "root": solution.root,
            "ridge": solution.ridge,
            "per_point": torch.cat([mean, typical], dim=1),
        }
        error_features = torch.stack(torch.broadcast_tensors(typical, variances), dim=-1)
        return _Solved({k: v.cpu() for k, v in facts.items()}, errors.cpu(), error_features.cpu())

    def _affordable_rank(self, train: cd.Batch, context: cd.Context) -> int:
        """The low-rank form takes about (4 n + 20 rank) rank² operations, and cannot be cut short.

        It is counted at 40% of the speed that a product of matrices reaches on this device.
        """
        if context.budget.deadline is None or len(train) <= self.rank:
            return self.rank
        square = train.inputs.new_ones(400, 400)
        speed = 2 * 400**3 / toolkit.seconds_of(lambda: float((square @ square)[0, 0]))
        operations = 0.4 * speed * context.budget.seconds_left()
        return min(
            self.rank, max(100, int((operations / (4 * len(train) + 20 * self.rank)) ** 0.5))
        )
