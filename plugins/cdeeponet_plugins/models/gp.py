"""Gaussian processes for studies with a few parameters."""

from dataclasses import dataclass

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit
from cdeeponet_plugins.models import parameters, process
from cdeeponet_plugins.models.covariance import BEND, NO_CUT_OFF, Covariance
from cdeeponet_plugins.models.gp_operator import MOST_CHANNELS, NEIGHBOURS, GPOperator, features_of
from cdeeponet_plugins.models.gp_tuning import Choice, Tuning, first_bends
from cdeeponet_plugins.models.leave_one_out import rows_to_solve
from cdeeponet_plugins.models.output_warp import limits_of
from cdeeponet_plugins.models.places import places_of

_FEWEST_JUDGES = 100
_LEAST_SHARE = 0.05
"""A smaller share of a plane is chance, and would spoil a process that is nearly exact."""
_SHARE_FOR_TUNING = 0.6
_LEAST_POWER, _LEAST_RELEVANCE = 0.25, 0.1
"""The summary names a parameter's warp if it is this far from a straight line, and if the
parameter has this share of the largest relevance."""


@dataclass(frozen=True)
class _Solved:
    """The process of one channel, in the units of its warp."""

    choice: Choice
    mean: Tensor
    coefficients: Tensor
    slopes: Tensor
    """Of a plane through the features, which takes a share of the prediction."""
    left_out: Tensor
    """`(n, P)`: its value for each run as if that had been left out."""
    typical: Tensor
    """The logarithm of its usual error at each point."""
    limits: Tensor


class GP(cd.OperatorModel):
    """A Gaussian process for each output: the best on tables of parameters."""

    validates_itself = True

    runs: int = Field(2000, ge=2)
    """With more training runs than this, only so many are used."""
    tuning_runs: int = Field(400, ge=2)
    tuning_steps: PositiveInt = 100

    def suits(self, data: cd.OperatorData) -> bool:
        """Where the inputs may be parameters, or the outputs are single numbers."""
        return self._can_take(data) and (
            data.domain.size == 1 or parameters.may_be_parameters(data.query)
        )

    def _can_take(self, data: cd.OperatorData) -> bool:
        small = data.query.width <= parameters.MOST_PARAMETERS and data.channels <= MOST_CHANNELS
        return small and data.domain.shared and (data.domain.size == 1 or not data.masked)

    def fit(self, data: cd.OperatorData, context: cd.Context) -> toolkit.Validated:
        if not self._can_take(data):
            raise cd.SettingsError(
                f"The gp model takes up to {parameters.MOST_PARAMETERS} input values and "
                f"{MOST_CHANNELS} channels, with every function observed on one whole grid. Use "
                "model='auto'."
            )
        rows, held_rows = rows_to_solve(data, context, self.training.held_out)
        most = self.runs if context.budget.deadline is None else self._affordable(data, context)
        used = data.block(rows[:most])
        normaliser = parameters.unshifted(toolkit.Normaliser.of(used), targets=True)
        facts, left_out, warps = context.once(
            lambda: self._solve(normaliser.labelled(used), context)
        )
        operator = GPOperator(normaliser, facts, torch.device(context.device))
        operator = operator.with_notes(_notes(used, facts, warps))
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

    def _solve(self, train: cd.Batch, context: cd.Context) -> tuple[cd.Facts, Tensor, list[str]]:
        """Also each run's values as if it had been left out, and the name of each warp."""
        train = train.to(torch.device(context.device), torch.float64)
        assert train.targets is not None
        facts = parameters.feature_facts(train.inputs)
        x, bends = features_of(facts, train.inputs), first_bends(facts, train.inputs)
        seen = torch.ones_like(train.targets[:, 0]).bool()
        if train.weights is not None:
            seen = train.weights[:, 0] > 0
        if not seen.any(0).all():
            raise cd.DataError("An output has no value in any training function.")
        tuning = context.child("gp", _SHARE_FOR_TUNING)
        choices: dict[int, Choice] = {}
        patterns, pattern_of = seen.T.unique(dim=0, return_inverse=True)
        for number, rows in enumerate(patterns):  # channels that the same runs have tune together
            channels = torch.nonzero(pattern_of == number)[:, 0].tolist()
            # Those that other models hold out come first, and tune only if they must.
            some = torch.nonzero(rows)[-self.tuning_runs :, 0]
            stage = tuning.child("gp", len(channels) / (train.channels - len(choices)))
            found = Tuning(x[some], train.targets[some][..., channels], bends, self.tuning_steps)
            choices |= dict(zip(channels, found.choices(stage), strict=True))
        solved = [
            self._solve_channel(x, y, seen[:, channel], choices[channel])
            for channel, y in enumerate(train.targets.unbind(-1))
        ]
        facts |= places_of(train.points.distinct.cpu()) | {
            "centres": x,
            "settings": torch.stack([own.choice.settings for own in solved]),
            "warp": torch.stack([torch.stack(own.choice.warp) for own in solved], dim=-1),
            "coefficients": torch.stack([own.coefficients for own in solved]),
            "slopes": torch.stack([own.slopes for own in solved]),
            "mean": torch.stack([own.mean for own in solved], dim=-1),
            "typical": torch.stack([own.typical for own in solved], dim=-1),
            "limits": torch.stack([own.limits for own in solved], dim=-1),
            "solved": seen.T,
            "farthest": x.new_tensor(NO_CUT_OFF),
        }
        facts = {name: fact.cpu() for name, fact in facts.items()}
        left_out = torch.stack([own.left_out for own in solved], dim=-1).cpu()
        return facts, left_out, [own.choice.name for own in solved]

    def _solve_channel(self, x: Tensor, y: Tensor, seen: Tensor, choice: Choice) -> _Solved:
        limits, y = choice.warp(limits_of(y[seen])), choice.warp(y[seen])
        mean = y.mean(0)
        own, errors, _ = process.left_out(choice.settings, x[seen], y - mean)
        slopes, of_plane = _plane(x[seen].chunk(2, dim=1)[0], y - mean)
        share = _share_of_plane(errors, of_plane, len(y) - self.tuning_runs)
        own, slopes, errors = (1 - share) * own, share * slopes, errors.lerp(of_plane, share)
        coefficients, left_out = x.new_zeros(len(x), y.shape[1]), mean.repeat(len(x), 1)
        coefficients[seen], left_out[seen] = own, y - errors
        typical = errors.abs().mean(0)
        typical = (typical + 1e-3 * typical.mean() + 1e-30).log()
        return _Solved(choice, mean, coefficients, slopes, left_out, typical, limits)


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


def _left_out_prediction(operator: GPOperator, left_out: Tensor) -> cd.Prediction:
    """For the training runs, each as if it had been left out."""
    facts, variances = operator.facts, []
    for channel, kernel in enumerate(operator.kernels):
        neighbours, others = facts["centres"][:NEIGHBOURS], facts["centres"][NEIGHBOURS:]
        among = 1 / torch.cholesky_inverse(operator.factors[channel]).diagonal()
        beyond = operator.variance(channel, others, kernel(others, neighbours))
        variances.append(torch.cat([among, beyond]))
    field = left_out.to(operator.device)
    features = operator.error_features(field, facts["typical"], torch.stack(variances, dim=-1))
    return cd.Prediction(
        operator.center(field).cpu().numpy() * operator.normaliser.targets.scale,
        error_features=features.cpu().numpy(),
    )


def _notes(data: cd.OperatorData, facts: cd.Facts, warps: list[str]) -> dict[str, str]:
    outputs: dict[str, list[str]] = {}
    for channel, name in enumerate(warps):
        outputs.setdefault(name, []).append(data.names.channel(channel, data.channels))
    notes = {f"Learned as {name}": "; ".join(own) for name, own in outputs.items() if name}
    if warped := _warped_parameters(parameters.names_of(data.query), facts):
        notes["Warped parameters"] = "; ".join(warped)
    return notes


def _warped_parameters(names: list[str], facts: cd.Facts) -> list[str]:
    """In words, for the typical output: those that matter, and whose warp is plainly curved."""
    typical = Covariance.of(facts["settings"].median(0).values)
    relevance = (typical.closeness - typical.closeness.max()).exp()
    found = []
    for place, name in enumerate(names):
        rate = float(BEND * typical.bends[place] / facts["feature_scale"][place])
        deviation, is_logged = float(facts["feature_scale"][place]), facts["least"][place] > 0
        curvature = abs(rate - 1 if is_logged else rate) * deviation
        is_category = len(facts["centres"][:, place].unique()) <= 2
        if is_category or relevance[place] < _LEAST_RELEVANCE or curvature < _LEAST_POWER:
            continue
        if not is_logged:
            found.append(f"{name}, stretched at its {'upper' if rate > 0 else 'lower'} end")
        elif abs(rate) < _LEAST_POWER:
            found.append(f"the logarithm of {name}")
        else:
            found.append(f"{name} to the power {rate:.1f}")
    return found
