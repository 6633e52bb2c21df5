"""Fourier transforms as products with matrices, since ONNX has no complex numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from cdeeponet.errors import SettingsError

LONGEST = 4096


@dataclass(frozen=True)
class Spectrum:
    """Stands for a complex tensor, in the few steps that the built-in models take with one."""

    real: Tensor
    imag: Tensor

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """So that torch's functions take it, and hand it to the mode."""
        return NotImplemented

    def __getitem__(self, index: Any) -> "Spectrum":
        return Spectrum(self.real[index], self.imag[index])

    def __mul__(self, factor: Tensor) -> "Spectrum":
        if not factor.is_complex():
            return Spectrum(self.real * factor, self.imag * factor)
        real, imag = factor.real, factor.imag
        return Spectrum(self.real * real - self.imag * imag, self.real * imag + self.imag * real)

    def sum(self, axis: int) -> "Spectrum":
        return Spectrum(self.real.sum(axis), self.imag.sum(axis))


class FourierByMatrices(TorchFunctionMode):
    """Within it, torch's transforms of real values give and take a `Spectrum`."""

    def __init__(self) -> None:
        super().__init__()
        self.matrices: dict[Any, tuple[Tensor, Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        replacements: dict[Any, Callable[..., Any]] = {
            torch.fft.rfftn: self.forward,
            torch.fft.irfftn: self.backward,
            torch.fft.rfft: lambda x, n=None, dim=-1, norm=None: self.forward(
                x, n and [n], [dim], norm
            ),
            torch.fft.irfft: lambda x, n, dim=-1, norm=None: self.backward(x, [n], [dim], norm),
        }
        return replacements.get(func, func)(*args, **(kwargs or {}))

    def forward(self, x: Tensor, s: Any = None, dim: Any = None, norm: Any = None) -> Spectrum:
        *others, (axis, length) = _axes(x, s, dim)
        real, imag = self._matrix(np.fft.rfft, x, axis, length, norm)
        found = Spectrum(_along(x, real, axis), _along(x, imag, axis))
        for axis, length in others:
            found = self._turned(np.fft.fft, found, axis, length, norm)
        return found

    def backward(self, x: Spectrum, s: Any, dim: Any = None, norm: Any = None) -> Tensor:
        *others, (last, size) = _axes(x.real, s, dim)
        for axis, length in others:
            x = self._turned(np.fft.ifft, x, axis, length, norm)
        of_real, of_imag = self._matrix(_of_both_parts, x.real, last, size, norm)
        return _along(x.real, of_real, last) + _along(x.imag, of_imag, last)

    def _turned(self, transform: Any, x: Spectrum, axis: int, length: int, norm: Any) -> Spectrum:
        real, imag = self._matrix(transform, x.real, axis, length, norm)
        return Spectrum(
            _along(x.real, real, axis) - _along(x.imag, imag, axis),
            _along(x.real, imag, axis) + _along(x.imag, real, axis),
        )

    def _matrix(
        self, transform: Any, x: Tensor, axis: int, length: int, norm: Any
    ) -> tuple[Tensor, Tensor]:
        """The real and imaginary parts of NumPy's transform of the identity."""
        if min(length, x.shape[axis]) > LONGEST:
            raise SettingsError(f"A spectral filter can be exported for up to {LONGEST} points.")
        key = transform, x.shape[axis], length, norm, x.dtype
        if key not in self.matrices:
            found = transform(np.eye(x.shape[axis]), length, norm=norm)
            real, imag = (torch.tensor(own, dtype=x.dtype) for own in (found.real, found.imag))
            self.matrices[key] = real, imag
        return self.matrices[key]


def _of_both_parts(identity: Any, length: int, norm: Any) -> Any:
    real, imag = (np.fft.irfft(unit * identity, length, norm=norm) for unit in (1, 1j))
    return real + 1j * imag


def _axes(x: Tensor, lengths: Sequence[int] | None, axes: Any) -> list[tuple[int, int]]:
    """Each axis that is transformed, with its length."""
    axes = axes or range(-len(lengths or x.shape), 0)
    return list(zip(axes, lengths or [x.shape[axis] for axis in axes], strict=True))


def _along(x: Tensor, matrix: Tensor, axis: int) -> Tensor:
    return (x.movedim(axis, -1) @ matrix).movedim(-1, axis)
