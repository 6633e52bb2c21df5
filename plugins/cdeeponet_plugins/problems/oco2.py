"""An OCO-2-like retrieval. Its absorption lines are synthetic."""

import numpy as np
from pydantic import Field
from scipy.linalg import block_diag

from cdeeponet import Array, OperatorData, Problem
from cdeeponet_plugins.problems import spectra
from cdeeponet_plugins.problems.spectra import COLUMN_WEIGHTS, LEVELS

_BANDS = (spectra.OXYGEN, spectra.WEAK_CO2, spectra.STRONG_CO2)
_MEAN_CO2 = 400.0
# In ppm from the top down, from NASA's public retrieval configuration.
_CO2_DEVIATIONS = np.r_[
    [1.44, 2.52, 3.23, 3.98, 5.55, 6.59, 7.45, 8.20, 9.17, 10.06],
    [12.19, 14.15, 17.15, 19.94, 23.97, 27.76, 32.72, 37.41, 42.68, 47.69],
]
_NEIGHBOUR_CORRELATIONS = 0.89 + 0.08 * np.linspace(0, 1, 19) ** 2
# Deviations of: relative surface pressure, sun angle (radians), the log of the aerosol path
# factor, and for each band its log albedo, albedo slope and own share of that factor.
# A real retrieval is told the sun angle and this one is not, so the angle varies little.
_NUISANCES = np.r_[4 / 1013, 0.01, 0.003, [0.2] * 3, [0.02] * 3, [0.0005] * 3]


class OCO2(Problem):
    """An OCO-2-like spectrum of 3048 noisy radiances to CO2 in ppm at 20 pressure levels."""

    noise: float = Field(1.0, gt=0, le=100)
    """Relative to the instrument's."""

    def draw(self, n: int, rng: np.random.Generator) -> OperatorData:
        states = self._states(n, rng)
        radiances = np.empty((n, 3 * spectra.CHANNELS))
        for start in range(0, n, 64):
            clean, deviation = self.radiances(states[start : start + 64])
            radiances[start : start + 64] = clean + deviation * rng.standard_normal(clean.shape)
        wavelengths = np.concatenate(
            [np.linspace(b.start, b.end, spectra.CHANNELS) for b in _BANDS]
        )
        return OperatorData(radiances, LEVELS, _MEAN_CO2 + states[:, :20], sensors=wavelengths)

    def radiances(self, states: Array, fineness: int = 12) -> tuple[Array, Array]:
        """Clean spectra and their noise's deviation, for departures from the mean state."""
        co2, (pressure, sun, aerosol) = (
            1 + states[:, :20] / _MEAN_CO2,
            states[:, 20:23].T[..., None],
        )
        cosine = np.cos(0.6 + sun)
        clean, deviations = [], []
        for index, band in enumerate(_BANDS):
            albedo, slope, own_path = states[:, 23 + index :: 3].T[..., None]
            depth, broadening, response = spectra.tables(band, fineness)
            gas = np.ones_like(co2) if band is spectra.OXYGEN else co2
            column = gas * (1 + pressure) * (1 + 1 / cosine) * np.exp(aerosol + own_path)
            slant = np.vstack([depth, broadening]).T @ np.hstack([column, column * pressure]).T
            transmitted = (response @ np.exp(-np.minimum(slant, 100))).T
            continuum = cosine * np.exp(albedo + slope * np.linspace(-1, 1, spectra.CHANNELS))
            clean.append(continuum * transmitted)
            # Photon noise over a detector floor, at the stated ratio for the mean continuum.
            variance = np.cos(0.6) * (0.9 * clean[-1] + 0.1 * np.cos(0.6))
            deviations.append(self.noise * np.sqrt(variance) / band.signal_to_noise)
        return np.hstack(clean), np.hstack(deviations)

    def floor(self, scenes: int = 20, seed: int = 0) -> dict[str, float]:
        """The errors of linearised optimal estimation, which no learned model should beat."""
        root = self._prior_root()
        variances, freedom = [], []
        for state in self._states(scenes, np.random.default_rng(seed)):
            clean, deviation = self.radiances(np.vstack([state, state + 1e-4 * root.T]))
            jacobian = (clean[1:] - clean[0]) / 1e-4 / deviation[0]
            unknown = np.linalg.inv(jacobian @ jacobian.T + np.eye(len(root)))
            posterior = (root @ unknown @ root.T)[:20, :20]
            variances.append(
                [COLUMN_WEIGHTS @ posterior @ COLUMN_WEIGHTS, np.trace(posterior) / 20]
            )
            freedom.append(20 - np.trace(unknown[:20, :20]))
        column, profile = np.sqrt(np.mean(variances, axis=0))
        return {"xco2": column, "profile": profile, "degrees_of_freedom": float(np.mean(freedom))}

    def _states(self, n: int, rng: np.random.Generator) -> Array:
        root = self._prior_root()
        return rng.standard_normal((n, len(root))) @ root.T

    @staticmethod
    def _prior_root() -> Array:
        height = np.r_[0, np.cumsum(-np.log(_NEIGHBOUR_CORRELATIONS))]
        correlation = np.exp(-np.abs(height - height[:, None]))
        profile = _CO2_DEVIATIONS[:, None] * np.linalg.cholesky(correlation)
        return block_diag(profile, np.diag(_NUISANCES))


def xco2(profiles: Array) -> Array:
    """The pressure-weighted column mean of `(N, 20)` profiles."""
    return profiles @ COLUMN_WEIGHTS
