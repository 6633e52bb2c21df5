"""For formulas that are written once, and serve NumPy's arrays and torch's tensors alike."""

import sys
from typing import Any

import numpy as np


def is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def library_of(values: Any) -> Any:
    """The module `torch` for a tensor, and otherwise `numpy`."""
    return sys.modules["torch"] if is_tensor(values) else np


def like(values: Any, constant: Any) -> Any:
    """A NumPy constant as a tensor on the CPU if these values are one, and otherwise as it is."""
    return library_of(values).from_numpy(np.array(constant)) if is_tensor(values) else constant
