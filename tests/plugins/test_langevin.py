import math

import pytest
import torch

from cdeeponet_plugins.heads.langevin import ReplicaExchange, stiffness


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def sample(sampler, next_losses, steps, burn_in=500):
    return torch.stack([sampler.step(next_losses(), adapt=i < burn_in) for i in range(steps)])[
        burn_in:
    ]


def test_minibatch_samples_match_a_gaussian_posterior():
    """The mean of each of 8 columns, from 40 observations of deviation 1 and a prior of 0.5."""
    data, precision = 1 + torch.randn(40, 8), 40 + 0.5**-2

    def next_losses():
        batch = data[torch.randperm(40)[:20]]
        return lambda theta: (batch - theta).square().sum(1) / 2

    sampler = ReplicaExchange(torch.zeros(8), 40, step_size=0.05 / precision, prior=0.5)
    samples = sample(sampler, next_losses, 6000)
    assert (samples.mean(0) - data.sum(0) / precision).abs().max() < 0.3 / precision**0.5
    assert samples.var(0).mean() * precision == pytest.approx(1, abs=0.15)
    assert sampler.swap_rate == pytest.approx(0.2, abs=0.12)


def test_swaps_find_both_modes_in_proportion_where_one_chain_finds_one():
    def losses(theta):
        modes = torch.tensor([0.7, 0.3]).log() - (theta - torch.tensor([-3, 3])) ** 2 / 0.5
        return -modes.logsumexp(0, keepdim=True)

    exchange, stuck = (ReplicaExchange(torch.tensor([3.0]), 1, 0.04, prior=5) for _ in range(2))
    stuck.log_gap = -20.0
    assert (sample(exchange, lambda: losses, 10_000) < 0).float().mean() == pytest.approx(
        0.7, abs=0.1
    )
    assert (sample(stuck, lambda: losses, 2000, burn_in=0) > 0).all()


def test_a_noisy_estimate_of_the_energy_gap_lowers_the_swap_chance_by_its_variance():
    sampler = ReplicaExchange(torch.zeros(1), examples=4, step_size=1, prior=1)
    assert sampler.ratio == 2
    variance = 4**2 / 2 * (1 - 2 / 4) * 2
    expected = math.exp(0.5 * (-1 - 0.5 * variance / 2))
    assert sampler.swap_chance(-1, torch.tensor([1.0, -1])) == pytest.approx(expected)


def test_stiffness_is_the_largest_curvature():
    found = stiffness(lambda theta: (torch.tensor([1, 9, 2]) * theta**2).sum()[None], torch.ones(3))
    assert found == pytest.approx(18, rel=1e-3)
