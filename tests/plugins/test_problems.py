"""Each solver against an independent solution, and against its own refinement."""

import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.stats import norm

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet_plugins.problems import oco2, spectra
from cdeeponet_plugins.problems.fields import GaussianFields


@pytest.mark.parametrize("name", registry.names(cd.Problem))
def test_a_seed_gives_one_sample(name):
    first, again, other = (cd.problem(name).sample(4, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.outputs, again.outputs)
    assert not np.array_equal(first.outputs, other.outputs)
    if not first.domain.meshes:  # which need all their points
        assert cd.problem(name).sample(4, points=1).outputs.shape == (4, 1)


def finite_differences(source, cells, times):
    x = np.linspace(0, 1, cells + 1)[1:-1]
    laplacian = 0.01 * cells**2 * sparse.diags([1.0, -2, 1], [-1, 0, 1], (len(x),) * 2).tocsr()
    u = source(x)[0]
    solution = solve_ivp(
        lambda t, s: laplacian @ s + 0.01 * s**2 + u,
        (0, 1),
        0 * x,
        t_eval=times,
        rtol=1e-10,
        atol=1e-11,
    )
    return np.pad(solution.y, ((1, 1), (0, 0)))[:: cells // 99]


def test_diffusion_agrees_with_extrapolated_finite_differences_and_with_refinement():
    source, times = GaussianFields(1, 0.2, np.random.default_rng(0)), np.linspace(0, 1, 5)
    coarse, fine = (finite_differences(source, cells, times) for cells in (198, 396))
    problem = cd.problem("diffusion")
    np.testing.assert_allclose(problem.solve(source, 5)[0], (4 * fine - coarse) / 3, atol=3e-7)
    for times in (2, 120):
        refined = problem.solve(source, times, degree=96, steps=476)
        np.testing.assert_allclose(problem.solve(source, times), refined, atol=1e-9)


def test_diffusion_is_the_last_time_of_diffusion_2d():
    line, field = (cd.problem(name).sample(3) for name in ("diffusion", "diffusion-2d"))
    np.testing.assert_allclose(line.outputs, field.outputs[..., -1], atol=1e-9)


def test_burgers_agrees_with_a_spectral_solver():
    bumps = np.array([[[3, 6.0, 0.4], [2, 2.0, 0.9]]])
    x, k = np.linspace(0, 2 * np.pi, 800, endpoint=False), np.arange(401)
    start = sum(w * norm.pdf(x + 2 * np.pi * j, m, s) for w, m, s in bumps[0] for j in range(-2, 3))

    def slope(t, s):
        return np.fft.irfft(-0.05 * k**2 * np.fft.rfft(s) - 0.5j * k * np.fft.rfft(s**2))

    end = solve_ivp(slope, (0, 0.3), start, rtol=1e-10, atol=1e-11).y[:, -1]
    np.testing.assert_allclose(
        np.vstack(cd.problem("burgers").solve(bumps, x)), [start, end], atol=1e-8
    )


@pytest.mark.parametrize(
    "settings", [{}, {"viscosity": 0.02, "time": 0.5}, {"viscosity": 0.02, "time": 0.05}]
)
def test_burgers_is_converged_for_the_sharpest_start(settings):
    bumps, x = np.array([[[5, 6.0, 0.1], [5, 6.0, 0.1]]]), np.linspace(0, 6.28, 100)
    problem = cd.problem("burgers", **settings)
    np.testing.assert_allclose(problem.solve(bumps, x), problem.solve(bumps, x, 4096), atol=1e-7)


def test_jump_follows_its_formula_at_both_fidelities():
    data = cd.problem("jump", sensors=3).sample(2)
    low = data.low_fidelity
    assert len(low) == 10
    np.testing.assert_allclose(low.outputs[:, 1], 0.5 * np.sin(low.inputs[:, 1]) - 5)
    np.testing.assert_allclose(data.outputs[:, 2], 16 * np.sin(data.inputs[:, 2]) + 6)


def test_oco2_radiances_are_converged_far_below_their_noise():
    states = np.random.default_rng(0).normal(size=(1, 32)) * np.r_[[10] * 20, [0.004] * 12]
    (clean, noise), (refined, _) = (oco2.OCO2().radiances(states, f) for f in (12, 24))
    assert (np.abs(clean - refined) / noise).max() < 0.2


def test_oco2_absorbs_as_a_direct_quadrature_of_beer_lambert_says():
    band, channel = spectra.WEAK_CO2, 300
    centre = np.linspace(band.start, band.end, 1016)[channel]
    fine = centre + np.linspace(-0.25, 0.25, 5001)
    depth = spectra._depth(band, fine, 1.004).sum(0) * 1.004 * 410 / 400
    transmitted = np.exp(-depth * (1 + 1 / np.cos(0.6)))
    response = norm.pdf(fine, centre, band.instrument_width / np.sqrt(2 * np.log(2)))
    found = oco2.OCO2().radiances(np.r_[[10] * 20, 0.004, [0] * 11][None])[0][0, 1016 + channel]
    assert found == pytest.approx(np.cos(0.6) * np.average(transmitted, weights=response), rel=1e-4)


def test_oco2_has_the_information_of_a_real_retrieval():
    floor = oco2.OCO2().floor(scenes=3)
    assert 0.5 < floor["xco2"] < 0.8
    assert 1.7 < floor["degrees_of_freedom"] < 1.9
    assert oco2.xco2(oco2.OCO2().sample(600).outputs).std() == pytest.approx(13.9, rel=0.1)
