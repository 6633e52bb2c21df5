"""A user's torch module as a function of arrays or tensors."""

from contextlib import nullcontext
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from cdeeponet.operators.calling import CoordsPassing, coords_passing
from cdeeponet.operators.prediction import Prediction


def call_module(module: Any, passing: CoordsPassing, inputs: Any, coords: Any) -> Any:
    """In evaluation mode, on the module's own device and in its own precision.

    Gradients flow only to inputs that are tensors.
    """
    are_tensors = torch.is_tensor(
        next(iter(inputs.values())) if isinstance(inputs, dict) else inputs
    )
    tensors = list(chain(module.parameters(), module.buffers()))
    device = tensors[0].device if tensors else torch.device("cpu")
    dtype = next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)

    def tensor(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: tensor(part) for name, part in values.items()}
        if not torch.is_tensor(values):
            values = torch.from_numpy(np.array(values, dtype=np.float64, order="C"))
        return values.to(device, dtype)

    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with nullcontext() if are_tensors else torch.no_grad():
            return passing.call(module, tensor(inputs), tensor(coords))
    finally:
        for part, training in modes:
            part.training = training


def prediction_of_tensors(
    answer: Any, points: int, quantiles: bool, channels_first: bool
) -> Prediction:
    """From an answer that `as_prediction` has accepted in calibration."""
    if isinstance(answer, Prediction):
        answer = (answer.center,) if answer.below is None else (answer.center, *answer.spreads)
    parts = answer if isinstance(answer, tuple | list) else [answer]
    parts = torch.broadcast_tensors(*(torch.as_tensor(own).cpu().double() for own in parts))
    parts = [own.movedim(1, -1) if channels_first and own.ndim > 1 else own for own in parts]
    first, *others = (own.reshape(len(own), points, -1) for own in parts)
    if not quantiles:
        return Prediction(first, *others[:1], *others[-1:]).floored()
    lower, upper = first.minimum(others[-1]), first.maximum(others[-1])
    center = others[0] if len(others) == 2 else lower / 2 + upper / 2
    return Prediction(center, (center - lower).relu(), (upper - center).relu()).floored()


def coords_passing_of_module(module: Any) -> CoordsPassing:
    """Compiled and parallel modules pass every argument on, so the one inside decides."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return coords_passing_of_module(module.module)
    if (compiled := dict(module.named_children()).get("_orig_mod")) is not None:
        return coords_passing_of_module(compiled)
    if not isinstance(module, torch.jit.ScriptModule):
        return coords_passing(module.forward)
    more = module.forward.schema.arguments[2:]  # type: ignore[attr-defined]
    if more and not more[0].has_default_value():
        return CoordsPassing.SECOND
    return CoordsPassing.BY_NAME if any(a.name == "coords" for a in more) else CoordsPassing.NONE
