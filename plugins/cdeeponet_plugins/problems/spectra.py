"""Synthetic absorption bands and the instrument that measures them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from cdeeponet import Array

CHANNELS = 1016
LEVELS = np.r_[1e-4, np.arange(1, 20) / 19]
"""Pressure over surface pressure, from the top down."""
COLUMN_WEIGHTS = np.r_[0.5, np.ones(18), 0.5] / 19


@dataclass(frozen=True)
class SpectralBand:
    """Wavelengths and half-widths are in nm."""

    start: float
    end: float
    instrument_width: float
    signal_to_noise: float
    deepest: float
    """The largest optical depth of the vertical column, for the mean atmosphere."""
    pressure_width: float
    """Of a line at the surface."""
    doppler_width: float


OXYGEN = SpectralBand(757.7, 772.6, 0.021, 300, 463, 0.003, 0.0008)
WEAK_CO2 = SpectralBand(1591, 1622, 0.038, 460, 2.1, 0.018, 0.0016)
STRONG_CO2 = SpectralBand(2043, 2083, 0.049, 210, 37, 0.030, 0.0020)


@cache
def tables(band: SpectralBand, fineness: int) -> tuple[Array, Array, sparse.csr_array]:
    """On a grid `fineness` times finer than the channels: each level's optical depth, its
    derivative in the relative surface pressure through broadening, and the instrument's response.
    """
    step = (band.end - band.start) / (CHANNELS - 1) / fineness
    margin = int(5 * band.instrument_width / step)
    fine = band.start + step * np.arange(-margin, (CHANNELS - 1) * fineness + margin + 1)
    depth, squeezed = (_depth(band, fine, pressure) for pressure in (1, 1.001))
    taps = np.arange(2 * margin + 1)
    shape = 0.5 ** (((taps - margin) * step / band.instrument_width) ** 2)
    columns = (fineness * np.arange(CHANNELS)[:, None] + taps).ravel()
    response = sparse.csr_array(
        (np.tile(shape / shape.sum(), CHANNELS), columns, len(taps) * np.arange(CHANNELS + 1))
    )
    return depth, (squeezed - depth) / 0.001, response


def _depth(band: SpectralBand, fine: Array, pressure: float) -> Array:
    """`(levels, fine)`: a P and an R branch of Lorentz lines."""
    rotation = np.r_[-40:0, 1:41] / 40
    centres = band.start + (band.end - band.start) * (0.45 + 0.42 * rotation + 0.06 * rotation**2)
    strengths = np.abs(rotation) * np.exp(-3 * rotation**2)

    def widths(surface: float) -> Array:
        return np.hypot(band.pressure_width * surface * LEVELS, band.doppler_width)[:, None]

    width = widths(pressure)
    absorbed = sum(
        strength * width / ((fine - centre) ** 2 + width**2)
        for centre, strength in zip(centres, strengths, strict=True)
    )
    peak = strengths.max() * (COLUMN_WEIGHTS / widths(1)[:, 0]).sum()
    return band.deepest / peak * COLUMN_WEIGHTS[:, None] * absorbed
