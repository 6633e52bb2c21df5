"""A limit on the tensors that settings from a file can make a model allocate."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from cdeeponet.errors import FileError

_BY_SHAPE = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn}
_ALLOWANCE, _TIMES_STORED = 2**27, 8
_LEAST_CHARGE = 2**12
"""For each tensor, which bounds the number of layers as well."""


class BoundedAllocation(TorchFunctionMode):
    """Raises `FileError` before new tensors grow far beyond the values that a file holds."""

    def __init__(self, stored_values: int) -> None:
        super().__init__()
        self.limit = _ALLOWANCE + _TIMES_STORED * stored_values
        self.used = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if (values := _values_made_by(function, args, kwargs)) is not None:
            self.used += max(values, _LEAST_CHARGE)
        if self.used > self.limit:
            raise FileError(
                f"The settings in this model file ask for a network of over {self.limit:,} values, "
                "far more than the weights that it holds."
            )
        return function(*args, **kwargs)


def _values_made_by(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> int | None:
    """None for a call whose result is no larger than tensors that exist already."""
    if function is torch.linspace:
        return int(kwargs["steps"] if "steps" in kwargs else args[2])
    if not args:
        return None
    if function in _BY_SHAPE:
        return int(prod(args[0] if isinstance(args[0], tuple | list) else args))
    if function is torch.eye:
        return int(args[0] * args[-1])
    if function is torch.arange:
        return abs(int(args[0] if len(args) == 1 else args[1] - args[0]))
    if function in (torch.stack, torch.cat):  # which copy expanded views in full
        return sum(part.numel() for part in args[0])
    return None
