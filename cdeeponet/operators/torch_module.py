"""A user's torch module as a function of NumPy arrays."""

from inspect import Parameter, signature
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from cdeeponet.data.query import Query


def call_module(module: nn.Module, query: Query) -> Any:
    """In evaluation mode, on the module's own device and in its own precision."""
    tensors = list(chain(module.parameters(), module.buffers()))
    like = next((t for t in tensors if t.is_floating_point()), torch.empty(0, dtype=torch.float32))

    def tensor(values: Any) -> Any:
        if isinstance(values, dict):
            return {name: tensor(part) for name, part in values.items()}
        return torch.from_numpy(np.array(values, dtype=np.float64)).to(like)

    arguments, points = [tensor(query.inputs)], query.domain.points
    if _takes_coords(module):
        arguments.append(tensor(points[0] if query.domain.shared else points))
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            return module(*arguments)
    finally:
        for part, training in modes:
            part.training = training


def _takes_coords(module: nn.Module) -> bool:
    if isinstance(module, torch.jit.ScriptModule):
        return len(module.forward.schema.arguments) > 2  # type: ignore[attr-defined]
    second = list(signature(module.forward).parameters.values())[1:2]
    return any(
        p.name == "coords" or (p.default is p.empty and p.kind <= Parameter.POSITIONAL_OR_KEYWORD)
        for p in second
    )
