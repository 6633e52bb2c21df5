"""A user's torch module as a function of NumPy arrays."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from cdeeponet.data.query import Query
from cdeeponet.operators.calling import CoordsPassing, coords_passing


def call_module(module: nn.Module, query: Query) -> Any:
    """In evaluation mode, on the module's own device and in its own precision."""
    tensors = list(chain(module.parameters(), module.buffers()))
    like = next((t for t in tensors if t.is_floating_point()), torch.empty(0, dtype=torch.float32))

    def tensor(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: tensor(part) for name, part in values.items()}
        return torch.from_numpy(np.array(values, dtype=np.float64)).to(like)

    points = query.domain.points
    inputs, coords = tensor(query.inputs), tensor(points[0] if query.domain.shared else points)
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            return _coords_passing(module).call(module, inputs, coords)
    finally:
        for part, training in modes:
            part.training = training


def _coords_passing(module: nn.Module) -> CoordsPassing:
    if not isinstance(module, torch.jit.ScriptModule):
        return coords_passing(module.forward)
    more = module.forward.schema.arguments[2:]  # type: ignore[attr-defined]
    if more and not more[0].has_default_value():
        return CoordsPassing.SECOND
    return CoordsPassing.BY_NAME if any(a.name == "coords" for a in more) else CoordsPassing.NONE
