"""The stepper on each kind of state."""

import numpy as np
import pytest
import torch
from evolving import driven, waves

import cdeeponet as cd
from cdeeponet_plugins.models.transport import transported


def error_of(data, model="stepper", steps=60):
    train, test = data.split(0.8, 0.2)
    errors = cd.fit(train, model, "point", steps=steps).predict(test.query).center - test.values
    return errors[test.observed].std() / test.values[test.observed].std()


def heat(runs, times):
    """On a rod with cold ends."""
    k = np.arange(1, 5)[:, None, None]
    modes = np.sin(np.pi * k * np.linspace(0, 1, 12)) * np.exp(
        -0.03 * k**2 * np.arange(times)[:, None]
    )
    return np.tensordot(np.random.default_rng(0).normal(size=(runs, 4)), modes, 1)


def two_fields(axis):
    first, second = waves(40, 8), waves(40, 8, seed=1)
    return np.stack([first, 1000 + 100 * second], axis=axis)


@pytest.mark.parametrize(
    "data",
    [
        lambda: cd.trajectories(waves(40, 8)),
        lambda: cd.trajectories([own[: 3 + n % 6] for n, own in enumerate(waves(40, 8))]),
        lambda: cd.trajectories(heat(40, 8)),
        lambda: cd.trajectories(two_fields(-1)),
        lambda: cd.trajectories(two_fields(2)),
        lambda: cd.trajectories(waves(40, 8)[..., None] + waves(40, 8, seed=1)[:, :, None]),
        lambda: cd.trajectories(waves(40, 8), coords=np.random.default_rng(0).random((16, 2))),
        lambda: cd.trajectories(waves(40, 12)[..., 0], past=6),
    ],
    ids=["circle", "unequal", "rod", "channels", "channels first", "torus", "scattered", "past"],
)
def test_a_linear_system_is_learned_all_but_exactly(data):
    assert error_of(data()) < 2e-3


def test_a_driving_field_enters_at_its_own_time():
    force = waves(40, 8)[:, np.random.default_rng(0).permutation(8)]
    assert error_of(cd.trajectories(force.cumsum(axis=1), driving=force)) < 1e-3


def test_the_network_learns_what_a_parameter_does():
    states, rates = waves(100, 1), np.random.default_rng(0).uniform(0, 0.3, 100)
    decaying = states * np.exp(-rates[:, None, None] * np.arange(6)[:, None])
    assert error_of(cd.trajectories(decaying, parameters={"rate": rates}), steps=200) < 0.03


def test_a_state_far_beyond_the_training_ones_does_not_blow_up():
    states = np.tanh(2 * (waves(30, 8)[..., None] * waves(30, 8, seed=1)[:, :, None]))
    operator = cd.fit(cd.trajectories(states), "stepper", "point", steps=40)
    rough = 3 * np.random.default_rng(0).normal(size=(2, 50, 16, 16))
    assert np.abs(operator.predict(cd.trajectories(rough).query).center).max() < 100


def test_auto_takes_the_stepper_for_a_long_driven_run():
    x, force = driven(60, 60)
    operator = cd.fit(cd.trajectories(x, driving=force, past=2), steps=50)
    assert operator.origin.notes["Chosen"].startswith("stepper")


@pytest.mark.parametrize("periodic", [[True, True], [False, True], [True, False, True]])
def test_a_field_is_carried_by_fractions_of_a_node(periodic):
    def field(shift):
        lines = torch.meshgrid(*[torch.arange(24.0)] * len(periodic), indexing="ij")
        lengths = [12 if wraps else 23 for wraps in periodic]
        angles = [torch.pi * (x + shift * (n + 1)) / lengths[n] for n, x in enumerate(lines)]
        return torch.stack(angles).cos().prod(0)[None, ..., None]

    shifts = 0.3 * (1 + torch.arange(len(periodic))).expand(*field(0).shape[:-1], -1)
    errors = transported(field(0), shifts, periodic) - field(0.3)
    assert errors[:, :-1, :-1].abs().max() < 5e-3
