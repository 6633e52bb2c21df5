"""Checks that a head or a problem keeps its contract. Each raises `AssertionError`."""

import numpy as np

import cdeeponet as cd
from cdeeponet.testing.model_checks import blaming, check_fit, curves, named


def check_head(head: str | cd.UncertaintyHead, model: str | cd.OperatorModel = "deeponet") -> None:
    """Assert that `loss` and `read` agree with its declarations, and that it trains and saves."""
    import torch

    own, random = cd.resolve(cd.UncertaintyHead, head), torch.Generator().manual_seed(0)
    output = torch.randn(5, 4, 2, own.slots, generator=random, dtype=torch.float64)
    shape, target = output.shape[:3], output[..., 0]
    with blaming("loss and read"):
        near, far = (own.loss(output.clone().requires_grad_(), target + d) for d in (0.01, 100))
        assert near.shape == shape, f"loss must give (N, P, C) = {shape}, not {near.shape}."
        assert near.requires_grad, "loss must be differentiable in the output."
        assert (near < far).all(), "loss must be lower for a target near slot 0, the centre."
        for scale in (1, 30):
            parts = own.read(scale * output[None])
            count = 3 if own.has_spread else 1
            assert len(parts) == count, f"With has_spread={own.has_spread}, read gives {count}."
            assert all(p.shape == shape for p in parts), f"read must give arrays of {shape}."
            assert all(p.isfinite().all() for p in parts), "read must stay finite."
            assert all((p >= 0).all() for p in parts[1:]), "A spread must not be negative."
    with blaming(f"its score, {own.score!r},"):
        needed = cd.resolve(cd.ScoreFunction, own.score).needs_spread
        assert own.has_spread or not needed, f"The {own.score} score needs a spread."
    with named(own):
        check_fit(cd.resolve(cd.OperatorModel, model), own, curves())


def check_problem(problem: str | cd.Problem, n: int = 60) -> None:
    """Assert that it draws `n` independent functions, from its generator alone."""
    with blaming("draw"):
        first, again, other = (cd.problem(problem).sample(n, seed) for seed in (0, 0, 1))
        single = cd.problem(problem).sample(1)
    assert isinstance(first, cd.OperatorData), "draw must return an OperatorData."
    assert (len(first), len(single)) == (n, 1), "draw must return exactly n functions."
    assert np.array_equal(first.query.flat(), again.query.flat()) and np.array_equal(
        first.values, again.values
    ), "One seed gave two results: use no randomness but the rng that draw is given."
    assert not np.isin(first.query.fingerprints, other.query.fingerprints).all(), (
        "Two seeds gave the same inputs: draw them from rng."
    )
    assert (first.query.shapes, _outputs_of(first).shape[1:]) == (
        single.query.shapes,
        _outputs_of(single).shape[1:],
    ), "The shape of a function must not depend on n."
    for name, part in (("inputs", _inputs_of), ("outputs", _outputs_of)):
        rows = [part(data).reshape(n, -1) for data in (first, other)]
        means = [values.mean(axis=0) for values in rows]
        assert (
            not rows[0].std(axis=0).any()
            or np.abs(means[0] - means[1]).max() > 1e-9 * rows[0].std()
        ), f"Every sample's {name} have one mean, so its functions depend on each other."
        assert max(map(_order_in, rows)) < 4.5, (
            f"Neighbouring functions have alike {name}, but they must be exchangeable: do not "
            "sort them, sweep a parameter or continue one run from the last."
        )


def _inputs_of(data: cd.OperatorData) -> cd.Array:
    return data.query.with_traits_of_meshes().flat()


def _outputs_of(data: cd.OperatorData) -> cd.Array:
    """Their means, where the runs have their own meshes and so no points in common."""
    if data.domain.meshes:
        return np.asarray(data.values.mean(axis=1, where=data.observed))
    return data.values.reshape(data.shape)


def _order_in(rows: cd.Array) -> float:
    """How much closer neighbours are than other pairs, in deviations under a shuffle."""
    centred = rows - rows.mean(axis=0)
    products, rng = centred @ centred.T, np.random.default_rng(0)
    orders = [np.arange(len(rows)), *(rng.permutation(len(rows)) for _ in range(300))]
    own, *shuffled = (products[order[1:], order[:-1]].mean() for order in orders)
    return float((own - np.mean(shuffled)) / (np.std(shuffled) + 1e-300))
