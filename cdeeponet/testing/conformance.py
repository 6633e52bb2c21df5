"""Checks that a model, a head or a problem keeps its contract. Each raises `AssertionError`."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import InstanceOf

import cdeeponet as cd
from cdeeponet import registry

_STEPS = 8


def check_model(
    model: str | cd.OperatorModel,
    data: cd.OperatorData | None = None,
    heads: Sequence[str] = ("point", "prob"),
    base: cd.Operator | None = None,
) -> None:
    """Assert that it trains under each head, repeats, treats each function alone, and saves.

    Args:
        model: A name or an instance.
        data: About 60 functions that it suits; by default curves with two channels.
        heads: To train it under.
        base: For a model that is a later stage: the frozen operator under it.
    """
    own, data = cd.resolve(cd.OperatorModel, model), data or _curves()
    with _step("suits(data)"):
        assert isinstance(own.suits(data), bool), "suits must return True or False."
    with _named(own):
        for head in heads:
            _check_pipeline(_OnBase(model=own, base=base) if base else own, head, data)


def check_head(head: str | cd.UncertaintyHead, model: str | cd.OperatorModel = "deeponet") -> None:
    """Assert that `loss` and `read` agree with its declarations, and that it trains and saves."""
    import torch

    own, random = cd.resolve(cd.UncertaintyHead, head), torch.Generator().manual_seed(0)
    output = torch.randn(5, 4, 2, own.slots, generator=random, dtype=torch.float64)
    shape, target = output.shape[:3], output[..., 0]
    with _step("loss and read"):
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
    with _step(f"its score, {own.score!r},"):
        needed = cd.resolve(cd.ScoreFunction, own.score).needs_spread
        assert own.has_spread or not needed, f"The {own.score} score needs a spread."
    with _named(own):
        _check_pipeline(model, own, _curves())


def check_problem(problem: str | cd.Problem, n: int = 60) -> None:
    """Assert that it draws `n` independent functions, from its generator alone."""
    with _step("draw"):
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
    assert (first.query.shapes, first.shape[1:]) == (single.query.shapes, single.shape[1:]), (
        "The shape of a function must not depend on n."
    )
    for name, part in (("inputs", lambda d: d.query.flat()), ("outputs", lambda d: d.values)):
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


def _order_in(rows: cd.Array) -> float:
    """How much closer neighbours are than other pairs, in deviations under a shuffle."""
    centred = rows - rows.mean(axis=0)
    products, rng = centred @ centred.T, np.random.default_rng(0)
    orders = [np.arange(len(rows)), *(rng.permutation(len(rows)) for _ in range(300))]
    own, *shuffled = (products[order[1:], order[:-1]].mean() for order in orders)
    return float((own - np.mean(shuffled)) / (np.std(shuffled) + 1e-300))


def _check_pipeline(model: Any, head: Any, data: cd.OperatorData) -> None:
    train, cal = data.split(0.6, 0.4)
    with _step(f"training with the head {head!r}"):
        first, again = (cd.fit(train, model, head, steps=_STEPS, progress=False) for _ in range(2))
        whole = first.predict(cal.query)
        alone = [first.predict(cal.query.take(slice(i, i + 1))) for i in range(3)]
        repeated = again.predict(cal.query)
    for name in ("center", "below", "above") if whole.below is not None else ("center",):
        found, size = getattr(whole, name), 1e-6 * np.abs(getattr(whole, name)).max()
        assert np.allclose([getattr(p, name)[0] for p in alone], found[:3], 0, size), (
            f"A function's {name} depends on the others in its batch, which voids the guarantee. "
            "In evaluation mode, use no randomness and no statistics over axis 0."
        )
        assert np.allclose(getattr(repeated, name), found, 0, size), (
            "One seed gave two operators: use no randomness but torch's, and keep no state."
        )
    with _step("saving and loading"), tempfile.TemporaryDirectory() as folder:
        calibrated, path = cd.calibrate(first, cal), Path(folder, "model.zarr.zip")
        calibrated.save(path)
        with warnings.catch_warnings(action="ignore", category=cd.CdeeponetWarning):
            before, after = (
                c.predict(cal.inputs, cal.coords, 0.2) for c in (calibrated, cd.load(path))
            )
    assert np.allclose(before.upper, after.upper, 0, 1e-9 * np.abs(before.center).max()), (
        "The loaded model differs: keep all that is fitted in facts, parameters or buffers."
    )


class _OnBase(cd.OperatorModel):
    model: InstanceOf[cd.OperatorModel]
    base: InstanceOf[cd.Operator]

    def fit(self, data: Any, head: Any, trainer: Any, base: Any = None) -> cd.Fit:
        return self.model.fit(data, head, trainer, self.base)


def _curves() -> cd.OperatorData:
    def draw(n: int, seed: int, **more: Any) -> cd.OperatorData:
        u = np.random.default_rng(seed).normal(size=(n, 12, 2))
        return cd.OperatorData(u, np.arange(12), np.sin(u.cumsum(axis=1) / 3), **more)

    return draw(60, 0, low_fidelity=draw(40, 1))


@contextmanager
def _step(what: str) -> Iterator[None]:
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"The plugin failed in {what}: {error!r}") from error


@contextmanager
def _named(component: Any) -> Iterator[None]:
    """A class that no package offers yet gets a name to be saved under."""
    entries, name = registry.catalogue().entries[component.kind], "under test"
    entries[name] = [registry.Entry("this check", type(component))]
    try:
        yield
    finally:
        del entries[name]
