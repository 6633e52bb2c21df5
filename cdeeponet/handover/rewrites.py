"""Steps that ONNX Runtime lacks, at least in double precision, in terms of those that it has."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import erfcx
from torch import Tensor

aten = torch.ops.aten
_ERF_DEGREE = 22


def _copysign(size: Tensor, sign: Tensor) -> Tensor:
    return torch.where(sign < 0, -size.abs(), size.abs())


def _expm1(x: Tensor) -> Tensor:
    return (x / 2).tanh() * (x.exp() + 1)


def _sinh(x: Tensor) -> Tensor:
    return (_expm1(x) - _expm1(-x)) / 2


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return x.clamp_min(0) + (1 + (-beta * x.abs()).exp()).log() / beta


def _erf(x: Tensor) -> Any:
    """1 - exp(-x²) erfcx(|x|), whose last factor is a polynomial in t = (2 - |x|) / (2 + |x|)."""
    if x.dtype != torch.float64:
        return NotImplemented
    series = np.polynomial.Chebyshev.interpolate(
        lambda t: erfcx(2 * (1 - t) / (1 + t)), _ERF_DEGREE
    )
    t, found = (2 - x.abs()) / (2 + x.abs()), torch.zeros_like(x)
    for coefficient in series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist():
        found = found * t + coefficient
    return _copysign(1 - (-x * x).exp() * found, x)


def _gelu(x: Tensor, approximate: str = "none") -> Any:
    if x.dtype != torch.float64 or approximate != "none":
        return NotImplemented
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    """In single precision, which the check of the export must then accept."""
    if x.dtype != torch.float64:
        return NotImplemented
    single = (own if own is None else own.float() for own in (x, weight, bias))
    return aten.convolution(*single, *settings).double()


def _cummax(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """By doubling the reach. Its places are not given."""
    places = torch.arange(x.shape[axis])
    for power in range((x.shape[axis] - 1).bit_length()):
        x = x.maximum(x.index_select(axis, (places - 2**power).clamp_min(0)))
    return x, torch.zeros_like(x, dtype=torch.long)


def _product(left: Tensor, right: Tensor) -> Any:
    """As Gemm. Older runtimes join MatMul with a transpose, and then lack double precision."""
    if left.dtype != torch.float64:
        return NotImplemented
    return torch.addmm(torch.zeros(1, dtype=left.dtype), left, right)


def _solve_triangular(matrix: Tensor, right: Tensor, upper: bool) -> Any:
    """By the inverse, which is folded into a constant, and one step of refinement."""
    inverse = torch.linalg.inv_ex(matrix).inverse
    first = inverse @ right
    return first + inverse @ (right - matrix @ first)


def _with_exact_number(step: Any, x: Any, number: Any, **options: Any) -> Any:
    """The exporter would round a Python number to single precision."""
    if not (isinstance(number, float) and x.dtype == torch.float64):
        return NotImplemented
    return step(x, torch.tensor(number, dtype=x.dtype), **options)


REWRITES: dict[Any, Callable[..., Any]] = {
    aten.convolution.default: _convolution,
    aten.copysign.Tensor: _copysign,
    aten.cos.default: lambda x: (x + math.pi / 2).sin(),
    aten.cosh.default: lambda x: (x.exp() + (-x).exp()) / 2,
    aten.cummax.default: _cummax,
    aten.erf.default: _erf,
    aten.expm1.default: _expm1,
    aten.gelu.default: _gelu,
    aten.linalg_solve_triangular.default: _solve_triangular,
    aten.mm.default: _product,
    aten.sinh.default: _sinh,
    aten.softplus.default: _softplus,
    **{
        overload: partial(_with_exact_number, step.Tensor)
        for step in (aten.add, aten.sub, aten.rsub, aten.mul, aten.div)
        for overload in (step.Tensor, step.Scalar)
    },
}
