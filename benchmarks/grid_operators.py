"""Operators on large grids. Each function gives `OperatorData`."""

import numpy as np
from evolutions import integrated, random_fields, wave_numbers
from scipy import fft

import cdeeponet as cd


def coarsening(count, rng):
    """Allen-Cahn on 128² points of a torus: from noise to two phases with thin walls."""
    decay = (1 - 0.003 * (wave_numbers((128, 128)) ** 2).sum(0)).astype(np.float32)
    start = 0.3 * random_fields(count, (128, 128), 6, rng)

    def cubed(spectrum):
        u = fft.irfft2(spectrum)
        return -fft.rfft2(u * u * u)

    parts = np.array_split(start, -(-count // 4))
    end = np.vstack([integrated(own, decay, cubed, 3.0, 6, 2)[:, 1] for own in parts])
    return cd.OperatorData(start, None, end)


def composite(count, rng):
    """32³ points of a cube: from a log conductivity to the temperature under uniform heating."""
    logs = 0.6 * random_fields(count, (48, 48, 48), 3, rng)[:, :32, :32, :32]
    return cd.OperatorData(logs, None, np.stack([heated(np.exp(own)) for own in logs]))


def heated(conductivity):
    """-∇·(k∇u) = 1 with cold walls, as (-Δ + Δ√k / √k) √k u = 1 / √k, by conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    root, size = np.sqrt(conductivity), conductivity.shape[0]
    line = (2 - 2 * np.cos(np.pi * np.arange(1, size + 1) / size, dtype="f4")) * size**2
    eigenvalues, padded = line[:, None, None] + line[:, None] + line, np.pad(root, 1, "edge")
    around = sum(np.roll(padded, shift, axis) for axis in range(3) for shift in (1, -1))
    potential = (around[1:-1, 1:-1, 1:-1] / root - 6) * size**2

    def smoothed(values):
        return fft.dstn(values, norm="ortho") / eigenvalues**0.5

    def back(values):
        return fft.idstn(values.reshape(root.shape) / eigenvalues**0.5, norm="ortho")

    system = LinearOperator(
        (root.size,) * 2, lambda own: own + smoothed(potential * back(own)).ravel(), dtype="f4"
    )
    return back(cg(system, smoothed(1 / root).ravel(), rtol=1e-5)[0]) / root
