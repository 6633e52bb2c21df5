"""Tries a network out before training, so that its author need not declare how it behaves."""

from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor, nn

from cdeeponet.data.domain import Domain
from cdeeponet.errors import PluginError, warn
from cdeeponet.interfaces.batch import Batch, Points
from cdeeponet.networks.network_operator import Behaviour, NetworkOperator
from cdeeponet.networks.torch_state import seeded

_FEW_POINTS, _MANY_POINTS = 8, 4096
_SINGLE_PRECISION = 1e-4
"""How far its rounding may move an output, as a share of the largest."""
_VALUES_COMPARED, _SAFETY, _NEGLIGIBLE = 2**13, 2, 0.01
"""Rounding is taken for twice the largest among so many values, and may be 1% of the mean error."""


@torch.no_grad()
def behaviour_of(operator: NetworkOperator, train: Batch, domain: Domain) -> Behaviour:
    """Whether the network runs in float64, and whether it treats each point alone.

    A network that cannot answer for two of the training functions raises its error here, and
    one that looks across functions is refused.
    """
    batch = _with_several_points(train)
    if batch.size > _MANY_POINTS and operator.model.training.points is not None:
        some = batch.take(slice(None), slice(None, None, batch.size // _MANY_POINTS + 1))
        with suppress(Exception):  # it may need all the points
            if not (found := _behaviour_on(operator, some, domain)).across_points:
                return found
    return _behaviour_on(operator, batch, domain)


def _behaviour_on(operator: NetworkOperator, batch: Batch, domain: Domain) -> Behaviour:
    double = _runs_in_double(operator, batch)
    dtype = torch.float64 if double else torch.float32
    network, batch = perturbed_network(operator, dtype), batch.to(operator.device, dtype)
    output = _output(network, batch)
    operator.require_shape(output, batch)
    _require_functions_apart(operator, network, batch, output)
    order = torch.randperm(batch.size, generator=torch.Generator().manual_seed(0))
    few = order[: max(1, min(_FEW_POINTS, batch.size // 2))]
    at_few = _output_or_none(network, batch.take(slice(None), few))
    if at_few is not None and _same(at_few, output[:, few]):
        return Behaviour(double=double)
    backwards = _output_or_none(network, batch.take(slice(None), torch.arange(batch.size).flip(0)))
    ignores_coords = backwards is None or _same(backwards, output)
    only_at = domain.points if ignores_coords and domain.shared else None
    return Behaviour(across_points=True, only_at=only_at, double=double)


@torch.no_grad()
def quickest_behaviour(operator: NetworkOperator, held_out: Batch) -> Behaviour:
    """For a trained operator: single precision, if that rounds far below its held-out errors."""
    if not operator.behaviour.double or operator.members > 1:
        return operator.behaviour
    batch = held_out.take(slice(max(2, _VALUES_COMPARED // held_out.size)))
    if not operator.behaviour.across_points and operator.model.training.points:
        batch = batch.take(slice(None), slice(_VALUES_COMPARED))
    assert batch.targets is not None
    single = operator.with_behaviour(replace(operator.behaviour, double=False))
    rounded = single.answer(batch.to(operator.device, torch.float32), features=False).center
    exact = operator.answer(batch.to(operator.device, torch.float64), features=False).center
    rounding = _SAFETY * (rounded - exact).abs().amax((0, 1))
    errors = (exact - batch.targets).abs() * (1 if batch.weights is None else batch.weights)
    if not (rounding <= _NEGLIGIBLE * errors.mean((0, 1))).all():
        return operator.behaviour
    in_units = rounding.cpu().numpy() * operator.normaliser.targets.scale
    return replace(single.behaviour, rounding=in_units)


def _runs_in_double(operator: NetworkOperator, batch: Batch) -> bool:
    try:
        _output(
            perturbed_network(operator, torch.float64), batch.to(operator.device, torch.float64)
        )
    except (RuntimeError, TypeError):  # as from a constant that is written in float32
        return False
    return True


@torch.no_grad()
def perturbed_network(operator: NetworkOperator, dtype: torch.dtype) -> nn.Module:
    """In evaluation mode, with noise on its weights: layers that start at zero would hide what
    comes before them."""
    network = operator.new_network(dtype=dtype).eval()
    with seeded(0):
        for weight in network.parameters():
            weight.add_(0.05 * torch.randn(weight.shape, dtype=weight.dtype).to(weight.device))
    return network


def _require_functions_apart(
    operator: NetworkOperator, network: nn.Module, batch: Batch, output: Tensor
) -> None:
    name = type(operator.model).__name__
    if not output.isfinite().all():
        return
    if not _same(_output(network, batch, seed=1), output):
        warn(
            f"The network of {name} answers at random in evaluation mode, so its bands will differ "
            "from call to call. Does its dropout follow self.training?"
        )
        return
    alone = _output_or_none(network, batch.take(slice(1)))
    if alone is None or not _same(alone, output[:1], _SINGLE_PRECISION):
        raise PluginError(
            f"The network of {name} gives a function another answer alone than in a batch, which "
            "no calibration can make up for. Use no statistics over axis 0 in evaluation mode, "
            "and give attention layers batch_first=True."
        )


def _with_several_points(train: Batch) -> Batch:
    """Two functions. If each has one point of its own, they borrow those of others."""
    batch = replace(train.take(slice(2)), targets=None, weights=None)
    if batch.size > 1 or train.points.index is None:
        return batch
    points = Points(train.points.distinct[:_FEW_POINTS])
    batch = batch.map_values(lambda base: base.expand(-1, len(points.distinct), -1, -1))
    return replace(batch, points=points)


def _output(network: nn.Module, batch: Batch, seed: int = 0) -> Tensor:
    with seeded(seed, batch.inputs.device):
        output: Tensor = network(batch)
    return output


def _output_or_none(network: nn.Module, batch: Batch) -> Tensor | None:
    """None if the network fails at these points, which says that it needs the training points."""
    try:
        return _output(network, batch)
    except Exception:
        return None


def _same(first: Tensor, second: Tensor, tolerance: float = 1e-9) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype != torch.float64:
        tolerance = _SINGLE_PRECISION
    return bool(((first - second).abs() <= tolerance * second.abs().max()).all())
