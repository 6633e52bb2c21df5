import numpy as np
from scipy.integrate import solve_ivp

import cdeeponet as cd
from cdeeponet_plugins.problems.fields import GaussianFields

T = np.linspace(0, 1, 100)


def test_fields_have_the_stated_covariance():
    fields = GaussianFields(1, 0.2, np.random.default_rng(0))
    fields.coefficients = np.diag(fields.deviations)
    basis = fields(T)
    np.testing.assert_allclose(basis.T @ basis, np.exp(-((T - T[:, None]) ** 2) / 0.08), atol=1e-14)


def test_the_solver_agrees_with_an_adaptive_one_and_with_its_own_refinement():
    pendulum, forcing = cd.problem("pendulum"), GaussianFields(3, 0.2, np.random.default_rng(0))

    def slope(t, state):
        return np.r_[state[3:], forcing(np.array([t]))[:, 0] - np.sin(state[:3])]

    reference = solve_ivp(slope, (0, 1), np.zeros(6), "DOP853", T, rtol=1e-12, atol=1e-14).y[:3]
    np.testing.assert_allclose(pendulum.solve(forcing), reference, atol=1e-10)
    np.testing.assert_allclose(pendulum.solve(forcing), pendulum.solve(forcing, 1200), atol=1e-10)


def test_one_point_per_function_is_a_point_of_the_whole_solution():
    whole, single = (cd.problem("pendulum").sample(20, seed=4, points=p) for p in (None, 1))
    columns = np.rint(single.coords[:, 0, 0] * 99).astype(int)
    assert len(set(columns)) > 10
    np.testing.assert_array_equal(single.outputs[:, 0], whole.outputs[np.arange(20), columns])
