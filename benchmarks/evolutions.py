"""Systems that evolve in time. Each function gives `(runs, times, ...)` states."""

import numpy as np
from scipy import fft


def integrated(start, linear, nonlinear, step, substeps, states):
    """A periodic equation in Fourier space, by Runge-Kutta with an integrating factor."""
    axes = tuple(range(1, start.ndim))
    half, spectrum, found = np.exp(linear * step / substeps / 2), fft.rfftn(start, axes=axes), []
    size = step / substeps
    for _ in range(states):
        found.append(fft.irfftn(spectrum, axes=axes))
        for _ in range(substeps if len(found) < states else 0):
            first = size * nonlinear(spectrum)
            second = size * nonlinear(half * (spectrum + first / 2))
            third = size * nonlinear(half * spectrum + second / 2)
            fourth = size * nonlinear(half * (half * spectrum + third))
            spectrum = half * (half * (spectrum + first / 6) + (second + third) / 3) + fourth / 6
    return np.stack(found, axis=1)


def wave_numbers(shape):
    lines = [fft.fftfreq(n, 1 / n) for n in shape[:-1]] + [fft.rfftfreq(shape[-1], 1 / shape[-1])]
    return np.stack(np.meshgrid(*lines, indexing="ij"))


def random_fields(count, shape, waves, rng):
    """Periodic and Gaussian, of mean 0 and deviation 1, with detail up to about so many waves."""
    axes, sizes = tuple(range(1, 1 + len(shape))), np.linalg.norm(wave_numbers(shape), axis=0)
    noise = fft.rfftn(rng.standard_normal((count, *shape), dtype=np.float32), axes=axes)
    gains = (np.exp(-((sizes / waves) ** 2) / 2) * (sizes > 0)).astype(np.float32)
    fields = fft.irfftn(noise * gains, shape, axes=axes)
    return fields / np.linalg.norm(fft.irfftn(gains, shape))


def advection(k):
    """Of -u u_x."""
    return lambda spectrum: -0.5j * k * fft.rfft(fft.irfft(spectrum) ** 2)


def waves(count, rng):
    """Korteweg-de Vries: u_t + u u_x + u_xxx = 0 on 64 points of a circle of length 32."""
    k = 2 * np.pi / 32 * np.arange(33) * (np.arange(33) < 32)
    start = 0.6 * random_fields(count, (64,), 3, rng).astype(float)
    return integrated(start, 1j * k**3, advection(k), 0.4, 40, 25)


def chaos(count, rng):
    """Kuramoto-Sivashinsky: u_t + u u_x + u_xx + u_xxxx = 0 on 64 points, on its attractor."""
    k = 2 * np.pi / 36 * np.arange(33)
    start = random_fields(count, (64,), 4, rng).astype(float)
    return integrated(start, k**2 - k**4, advection(k), 1.0, 20, 81)[:, 40:]


def flow(count, rng):
    """Vorticity on 64² points of a torus, at a viscosity of 0.01, stirred by a steady force."""
    (kx, ky), x = wave_numbers((64, 64)).astype(np.float32), np.arange(64) * np.pi / 32
    squares, force = kx**2 + ky**2, fft.rfft2(0.3 * np.cos(2 * x[:, None] + x)).astype("c8")
    inverse, kept = (squares > 0) / squares.clip(1), squares < 22**2

    def carried(spectrum):
        u, v = (fft.irfft2(1j * k * inverse * spectrum) for k in (ky, -kx))
        return force + kept * (
            (kx**2 - ky**2) * fft.rfft2(u * v) + kx * ky * fft.rfft2(v * v - u * u)
        )

    start = 1.5 * random_fields(count, (64, 64), 2.5, rng)
    parts = np.array_split(start, -(-count // 8))
    return np.vstack([integrated(own, -0.01 * squares, carried, 0.2, 5, 21) for own in parts])


def weather(count, rng):
    """Written after tuning. Lorenz-96 on 40 sites with a forcing of 8, every 0.05 time units."""

    def tendency(spectrum):
        x = fft.irfft(spectrum)
        return fft.rfft((np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) + 8)

    return integrated(2 + 3 * rng.normal(size=(count, 40)), -1.0, tendency, 0.05, 4, 141)[:, 100:]


def separation(count, rng):
    """Written after tuning. Cahn-Hilliard on 48² points of a torus: a mixture parts into two."""
    squares = (wave_numbers((48, 48)) ** 2).sum(0).astype(np.float32) / 30

    def cubed(spectrum):
        u = fft.irfft2(spectrum)
        return -squares * fft.rfft2(u * u * u)

    start = 0.3 * random_fields(count, (48, 48), 3, rng)
    return integrated(start, squares - squares**2, cubed, 1.0, 12, 21)
