"""Operators on large grids, all written after tuning. Each function gives `OperatorData`."""

import numpy as np
from evolutions import integrated, random_fields, wave_numbers
from scipy import fft, sparse
from scipy.sparse.linalg import spsolve

import cdeeponet as cd


def scattering(count, rng):
    """64² points: from a refractive index to the real part of the wave that a point source sends
    through it, four wavelengths across, with absorbing edges."""
    x, k = np.linspace(0, 1, 64), 8 * np.pi
    line = sparse.diags([1.0, -2, 1], [-1, 0, 1], (64, 64)) * 63**2
    edge = ((np.abs(x - 0.5) - 0.35).clip(0) / 0.15) ** 2
    source = np.exp(-((x[:, None] - 0.3) ** 2 + (x - 0.5) ** 2) / 0.001).ravel()
    indices = 1 + 0.1 * random_fields(count, (96, 96), 3, rng)[:, :64, :64]
    squares = k**2 * (indices**2 + 1j * (edge[:, None] + edge))
    systems = (sparse.kronsum(line, line) + sparse.diags(own.ravel()) for own in squares)
    found = np.array([spsolve(own.tocsc(), k**2 * source + 0j).real for own in systems])
    return cd.OperatorData(indices, None, found.reshape(indices.shape))


def absorption(count, rng):
    """256² points of a torus: from patches that absorb to u, where -0.02 Δu + c u = 1."""
    rates = 3 + 2.5 * np.tanh(4 * random_fields(count, (256, 256), 5, rng))
    smoothing = (1 / (3 + 0.02 * (wave_numbers((256, 256)) ** 2).sum(0))).astype(np.float32)
    found = np.zeros_like(rates)
    for u, rate in zip(found, rates, strict=True):
        for _ in range(40):
            u[:] = fft.irfft2(smoothing * fft.rfft2(1 + (3 - rate) * u))
    return cd.OperatorData(rates, None, found)


def steepening(count, rng):
    """32³ points of a torus: u_t + u (u_x + u_y + u_z) = 0.15 Δu, to the time 0.5."""
    k, axes = wave_numbers((32, 32, 32)).astype(np.float32), (1, 2, 3)
    slopes, decay = -0.5j * k.sum(0), -0.15 * (k**2).sum(0)

    def advected(spectrum):
        return slopes * fft.rfftn(fft.irfftn(spectrum, axes=axes) ** 2, axes=axes)

    start = 0.7 * random_fields(count, (32, 32, 32), 1.5, rng)
    end = [integrated(own[None], decay, advected, 0.5, 10, 2)[0, 1] for own in start]
    return cd.OperatorData(start, None, np.array(end))
