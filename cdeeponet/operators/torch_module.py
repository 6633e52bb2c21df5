"""A user's torch module as a function of NumPy arrays."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from cdeeponet.operators.calling import CoordsPassing, coords_passing


def call_module(module: Any, passing: CoordsPassing, inputs: Any, coords: Any) -> Any:
    """In evaluation mode, on the module's own device and in its own precision."""
    tensors = list(chain(module.parameters(), module.buffers()))
    device = tensors[0].device if tensors else torch.device("cpu")
    dtype = next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)

    def tensor(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: tensor(part) for name, part in values.items()}
        return torch.from_numpy(np.array(values, dtype=np.float64, order="C")).to(device, dtype)

    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            return passing.call(module, tensor(inputs), tensor(coords))
    finally:
        for part, training in modes:
            part.training = training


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
