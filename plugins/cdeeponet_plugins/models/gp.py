"""Gaussian processes for studies with a few parameters."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import process
from cdeeponet_plugins.models.gp_operator import MOST_CHANNELS, NEIGHBOURS, GPOperator, features_of
from cdeeponet_plugins.models.leave_one_out import rows_to_solve
from cdeeponet_plugins.models.places import places_of

_MOST_PARAMETERS = 64
_DECADES = 10
"""A positive quantity may be better as its logarithm if it spans this factor."""
_MARGIN = 3
"""By which the logarithm of a prediction may exceed that of any training value."""
_MODES, _FEWEST_JUDGES = 32, 100
_LEAST_SHARE = 0.05
"""A smaller share of a plane is chance, and would spoil a process that is nearly exact."""
_SHARE_FOR_TUNING = 0.6


@dataclass(frozen=True)
class _Solved:
    """The process of one channel."""

    settings: Tensor
    in_logs: bool
    mean: Tensor
    coefficients: Tensor
    slopes: Tensor
    """Of a plane through the features, which takes a share of the prediction."""
    left_out: Tensor
    """`(n, P)`: its value for each run as if that had been left out."""
    typical: Tensor
    """The logarithm of its usual error at each point."""
    floor: float = -torch.inf
    """Keeps the centre of a positive output positive."""


class GP(cd.OperatorModel):
    """A Gaussian process for each output: the best on tables of parameters."""

    validates_itself = True

    runs: int = Field(2000, ge=2)
    """With more training runs than this, only so many are used."""
    tuning_runs: int = Field(400, ge=2)
    tuning_steps: PositiveInt = 40

    def suits(self, data: cd.OperatorData) -> bool:
        """Where the inputs are named parameters or single numbers, or the outputs are."""
        query = data.query
        is_parameters = all(
            np.prod(shape) == 1 or (key in query.labels and query.labels[key].separate)
            for key, shape in query.shapes.items()
        )
        return self._can_take(data) and (is_parameters or data.domain.size == 1)

    def _can_take(self, data: cd.OperatorData) -> bool:
        small = data.query.width <= _MOST_PARAMETERS and data.channels <= MOST_CHANNELS
        return small and data.domain.shared and (data.domain.size == 1 or not data.masked)

    def fit(self, data: cd.OperatorData, context: cd.Context) -> toolkit.Validated:
        if not self._can_take(data):
            raise cd.SettingsError(
                f"The gp model takes up to {_MOST_PARAMETERS} input values and {MOST_CHANNELS} "
                "channels, with every function observed on one whole grid. Use model='auto'."
            )
        rows, held_rows = rows_to_solve(data, context, self.training.held_out)
        most = self.runs if context.budget.deadline is None else self._affordable(data, context)
        used = data.block(rows[:most])
        # A logarithm needs the values' own zero, so they are scaled but not shifted.
        usual = toolkit.Normaliser.of(used)
        inputs, targets = (
            replace(own, shift=0 * own.shift) for own in (usual.inputs, usual.targets)
        )
        normaliser = replace(usual, inputs=inputs, targets=targets)
        facts, left_out = context.once(lambda: self._solve(normaliser.labelled(used), context))
        operator = GPOperator(normaliser, facts, torch.device(context.device))
        operator = operator.with_notes(_notes(used, facts))
        if held_rows is not None:
            held_out = data.block(held_rows)
            return toolkit.Validated(
                operator, held_out, operator.predict_with_features(held_out.query)
            )
        return toolkit.Validated(operator, used, _left_out_prediction(operator, left_out))

    def _affordable(self, data: cd.OperatorData, context: cd.Context) -> int:
        """Solving takes about n³ operations for each channel, and cannot be cut short."""
        square = torch.ones(300, 300, dtype=torch.float64, device=context.device)

        def runs() -> int:
            speed = 2 * 300**3 / toolkit.seconds_of(lambda: float((square @ square)[0, 0]))
            operations = 0.05 * speed * context.budget.seconds_left() / data.channels
            return min(self.runs, max(50, int(operations ** (1 / 3))))

        return context.once(runs)

    def _solve(self, train: cd.Batch, context: cd.Context) -> tuple[cd.Facts, Tensor]:
        train = train.to(torch.device(context.device), torch.float64)
        assert train.targets is not None
        facts, relevance = _feature_facts(train.inputs)
        x, tuning = features_of(facts, train.inputs), context.child("gp", _SHARE_FOR_TUNING)
        solved = []
        for channel, y in enumerate(train.targets.unbind(-1)):
            seen = (
                torch.ones_like(y[:, 0]).bool()
                if train.weights is None
                else train.weights[:, 0, channel] > 0
            )
            stage = tuning.child(f"gp, output {channel + 1}", 1 / (train.channels - channel))
            solved.append(self._solve_channel(x, y, seen, relevance, stage))
        logs = train.targets.where(train.targets > 0, 1).log()
        low, high = logs.amin((0, 1)), logs.amax((0, 1))
        facts |= places_of(train.points.distinct.cpu()) | {
            "centres": x,
            "settings": torch.stack([own.settings for own in solved]),
            "coefficients": torch.stack([own.coefficients for own in solved]),
            "slopes": torch.stack([own.slopes for own in solved]),
            "mean": torch.stack([own.mean for own in solved], dim=-1),
            "typical": torch.stack([own.typical for own in solved], dim=-1),
            "floor": x.new_tensor([own.floor for own in solved]),
            "in_logs": torch.tensor([own.in_logs for own in solved]),
            "log_range": torch.stack([2 * low - high, high + _MARGIN]).clamp(-600, 600),
        }
        facts = {name: fact.cpu() for name, fact in facts.items()}
        return facts, torch.stack([own.left_out for own in solved], dim=-1).cpu()

    def _solve_channel(
        self, x: Tensor, y: Tensor, seen: Tensor, relevance: Tensor, context: cd.Context
    ) -> _Solved:
        """Of the values, or of their logarithms where those predict the runs left out better."""
        if not seen.any():
            raise cd.DataError("An output has no value in any training function.")
        spans_decades = y[seen].min() > 0 and y[seen].max() > _DECADES * y[seen].min()
        warps = [False, True] if spans_decades else [False]
        found = []
        for done, in_logs in enumerate(warps):
            stage = context.child(context.name, 1 / (len(warps) - done)).with_at_most(
                self.tuning_steps
            )
            found.append(self._solve_warped(x, y, seen, in_logs, relevance, stage))

        if not spans_decades:
            return found[0]
        best = found[1] if _logs_do_better(found, y, seen) else found[0]
        return replace(best, floor=1e-3 * float(y[seen].min()))

    def _solve_warped(
        self,
        x: Tensor,
        y: Tensor,
        seen: Tensor,
        in_logs: bool,
        relevance: Tensor,
        context: cd.Context,
    ) -> _Solved:
        y = y[seen].log() if in_logs else y[seen]
        mean = y.mean(0)
        some = slice(-self.tuning_runs, None)  # those that other models hold out come first
        near, probe = x[seen][some], _leading_modes((y - mean)[some])
        start = process.start_for(near, probe, relevance)
        settings = process.tuned(start, near, probe, toolkit.Schedule(context, self.tuning_steps))
        own, errors = process.left_out_errors(settings, x[seen], y - mean)
        slopes, of_plane = _plane(x[seen], y - mean)
        share = _share_of_plane(errors, of_plane, len(y) - self.tuning_runs)
        own, slopes, errors = (1 - share) * own, share * slopes, errors.lerp(of_plane, share)
        coefficients, left_out = x.new_zeros(len(x), y.shape[1]), mean.repeat(len(x), 1)
        coefficients[seen], left_out[seen] = own, y - errors
        typical = errors.abs().mean(0)
        typical = (typical + 1e-3 * typical.mean() + 1e-30).log()
        return _Solved(settings, in_logs, mean, coefficients, slopes, left_out, typical)


def _plane(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The slopes of a linear regression, and each run's error as if it had been left out."""
    inverse = torch.linalg.inv(x.T @ x + 1e-6 * len(x) * torch.eye(x.shape[1]).to(x))
    slopes, leverage = inverse @ x.T @ y, (x @ inverse * x).sum(1, keepdim=True) + 1 / len(x)
    return slopes, (y - x @ slopes) / (1 - leverage).clamp_min(1e-9)


def _share_of_plane(of_process: Tensor, of_plane: Tensor, untuned: int) -> Tensor:
    """That with the least squared error. A process that chases a few wild runs gains from one.

    The runs that tuned the process flatter it, so the others judge if there are enough.
    """
    judges = slice(untuned if untuned >= _FEWEST_JUDGES else None)
    errors, gap = of_process[judges], (of_process - of_plane)[judges]
    share = ((errors * gap).sum() / (gap.square().sum() + 1e-300)).clamp_max(1)
    return share.where(share > _LEAST_SHARE, 0)


def _logs_do_better(both: list[_Solved], y: Tensor, seen: Tensor) -> bool:
    """Absolute and relative errors count alike, unless the absolute ones are then plainly poor.

    The gain must be twofold, since an overshoot in a logarithm is a large error.
    """
    plain, logs = both
    errors = torch.stack([plain.left_out - y, logs.left_out.clamp_max(300).exp() - y])[
        :, seen
    ].abs()
    absolute, relative = errors.square().mean((1, 2)).sqrt(), (errors / y[seen]).mean((1, 2))
    tolerable = absolute[1] < max(1.5 * absolute[0], 0.02 * y[seen].std())
    return bool(tolerable and 2 * absolute[1] * relative[1] < absolute[0] * relative[0])


def _feature_facts(parameters: Tensor) -> tuple[cd.Facts, Tensor]:
    """Also a first guess at their relevance: of a parameter and its logarithm, the one that the
    runs are spread over more evenly is likelier to matter."""
    low, high = parameters.aminmax(dim=0)
    logged = torch.nonzero((low > 0) & (high > _DECADES * low))[:, 0]
    features = torch.cat([parameters, parameters[:, logged].log()], dim=1)
    mean, scale = features.mean(0), features.std(0, correction=0)
    scale = scale.where(scale > 1e-14 * mean.abs(), 1)
    skew = ((features - mean) / scale).pow(3).mean(0).abs()
    logs_are_even = skew[parameters.shape[1] :] < skew[logged]
    relevance = torch.ones_like(mean)
    relevance[logged[logs_are_even]] = 0.01
    relevance[parameters.shape[1] :][~logs_are_even] = 0.1
    facts = {
        "logged": logged,
        "least": 1e-3 * low[logged],
        "feature_mean": mean,
        "feature_scale": scale,
    }
    return facts, relevance


def _leading_modes(y: Tensor) -> Tensor:
    """A few mixtures of the points that keep nearly all of the variance, and make tuning cheap."""
    if y.shape[1] <= _MODES:
        return y
    values, vectors = torch.linalg.eigh(y @ y.T)
    return (vectors * values.clamp_min(0).sqrt())[:, -_MODES:]


def _left_out_prediction(operator: GPOperator, left_out: Tensor) -> cd.Prediction:
    """For the training runs, each as if it had been left out."""
    facts, variances = operator.facts, []
    for channel, covariance in enumerate(operator.covariances):
        neighbours, others = facts["centres"][:NEIGHBOURS], facts["centres"][NEIGHBOURS:]
        among = 1 / torch.cholesky_inverse(operator.factors[channel]).diagonal()
        beyond = operator.variance(channel, others, covariance(others, neighbours))
        variances.append(torch.cat([among, beyond]))
    center = operator.unwarped(left_out.to(operator.device))
    features = operator.error_features(center, facts["typical"], torch.stack(variances, dim=-1))
    return cd.Prediction(
        center.cpu().numpy() * operator.normaliser.targets.scale,
        error_features=features.cpu().numpy(),
    )


def _notes(data: cd.OperatorData, facts: cd.Facts) -> dict[str, str]:
    logged = [
        data.names.channel(c, data.channels) for c in np.flatnonzero(facts["in_logs"]).tolist()
    ]
    return {"Learned as logarithms": "; ".join(logged)} if logged else {}
