"""Checks that a model keeps its contract, on the kinds of data that users bring."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

import cdeeponet as cd
from cdeeponet import registry
from cdeeponet.operators.operator import checked_prediction
from cdeeponet.operators.wrapped import Wrapped

_STEPS = 8


def check_model(
    model: str | cd.OperatorModel,
    data: cd.OperatorData | None = None,
    heads: Sequence[str] = ("point", "prob"),
) -> None:
    """Assert that it trains, repeats, treats each function alone, obeys coordinates and saves.

    By default it is tried on curves with two channels, on a mesh of 2000 points, on functions
    with their own points, and on masked fields. A model that `reads_meshes` is tried on meshes too.
    It may refuse those that it does not suit. One that suits only trajectories is tried on those.

    Args:
        model: A name or an instance.
        data: About 60 functions, to try in place of those.
        heads: To train it under. After the first data that it takes, only the last is used.
    """
    own, passed, refusal = cd.resolve(cd.OperatorModel, model), 0, None
    kinds = {"the given data": data} if data else _kinds_of_data()
    if own.reads_meshes and not data:
        kinds |= _meshes()
    with blaming("suits(data)"):
        if not (data or any(map(own.suits, kinds.values()))) and own.suits(_random_walks()):
            kinds = {"trajectories": _random_walks()}
    for label, functions in kinds.items():
        with blaming("suits(data)"):
            suits = own.suits(functions)
        assert isinstance(suits, bool), "suits must return True or False."
        try:
            for head in heads[-1:] if passed else heads:
                check_fit(own, cd.resolve(cd.UncertaintyHead, head), functions)
            passed += 1
        except _DoesNotTrain as error:
            if suits:
                raise AssertionError(f"On {label}, which it says it suits: {error}") from error
            refusal = refusal or error
        except AssertionError as error:
            raise AssertionError(f"On {label}: {error}") from error
    assert passed, (
        "It suits none of the data that was tried. Pass about 60 functions that it suits, as "
        f"check_model(model, data). Its first refusal was: {refusal}"
    )


def _random_walks() -> cd.OperatorData:
    return cd.trajectories(np.random.default_rng(0).normal(size=(60, 5, 12)).cumsum(axis=1))


class _DoesNotTrain(AssertionError):
    """The model failed to fit these functions or to predict for others like them."""


def check_fit(model: cd.OperatorModel, head: cd.UncertaintyHead, data: cd.OperatorData) -> None:
    """One model under one head, from training to a file and back."""
    train, cal = data.split(0.6, 0.4)
    with blaming(f"training with the head {registry.name_of(head)!r}", _DoesNotTrain):
        first, again = (cd.fit(train, model, head, steps=_STEPS, progress=False) for _ in range(2))
        whole = _values(first, cal.query)
    with blaming("predicting"):
        assert _close(_values(first, cal.query), whole), (
            "It gives other values when it is asked again. In evaluation mode, use no randomness."
        )
        alone = np.concatenate([_values(first, cal.query.take(slice(i, i + 1))) for i in range(3)])
        assert _close(alone, whole[:3]), (
            "A function's prediction depends on the others in its batch, which voids the "
            "guarantee. Use no statistics over axis 0 when predicting."
        )
        assert _close(_values(again, cal.query), whole), (
            "One seed gave two operators. A network may use no randomness but torch's, a fit none "
            "but context.seed, and neither may keep state."
        )
        _check_points(first, cal, whole)
        if cal.masked:
            _check_mask(cal, whole[..., 0])
    with blaming("saving and loading"), named(model, head, *first.components):
        _check_saving(first, cal)


def _check_points(operator: cd.Operator, cal: cd.OperatorData, whole: cd.Array) -> None:
    """At some of its points in another order, it gives the same values or refuses."""
    points, inputs = cal.domain.points, cal.inputs
    if cal.domain.meshes:  # which are asked about whole
        return
    if not cal.domain.shared:
        padded = np.pad(np.asarray(cal.coords), ((0, 0), (0, 3), (0, 0)), constant_values=np.nan)
        found = _values(operator, cd.Query(inputs, cd.Domain.of(padded)))[:, :-3]
        assert _close(found[cal.domain.real], whole[cal.domain.real]), (
            "The prediction changes with the length of the padding of a function's own points."
        )
    if operator.looks_across_points or cal.domain.size == 1:
        return
    for columns in (slice(None, None, -1), slice(None, cal.domain.size // 2)):
        coords = points[0, columns] if cal.domain.shared else points[:, columns]
        with suppress(cd.DataError):
            found = _values(operator, cd.Query(inputs, cd.Domain.of(coords)))
            assert _close(found, whole[:, columns]), (
                "The value at a point changes with the order or the number of the points. Follow "
                "the query's coordinates, or refuse others with query.require_points. An operator "
                "that pools over points must say that it looks_across_points."
            )


def _check_mask(cal: cd.OperatorData, center: cd.Array) -> None:
    """Unobserved values reach a model as zeros, which pull its predictions towards zero."""
    truth, predicted = cal.values[cal.observed], center[cal.observed]
    pulled = abs(truth.mean()) - abs(predicted.mean())
    assert pulled < 3 * truth.std(), (
        "It seems to learn from the zeros that stand for unobserved values. Use data.observed, "
        "or let suits return False for masked data."
    )


def _check_saving(operator: cd.Operator, cal: cd.OperatorData) -> None:
    quiet = warnings.catch_warnings(action="ignore", category=cd.CdeeponetWarning)
    with tempfile.TemporaryDirectory() as folder, quiet:
        path = Path(folder, "model.zarr.zip")
        cd.calibrate(operator, cal).save(path)
        wrapped: list[Any] = [own.model for own in operator.components if isinstance(own, Wrapped)]
        reopened = cd.load(path, wrapped).operator
    assert _close(_values(reopened, cal.query), _values(operator, cal.query)), (
        "The loaded model differs. Keep all that is fitted in facts, parameters, buffers or state."
    )


def _values(operator: cd.Operator, query: cd.Query) -> cd.Array:
    """`(N, P, C, 1 or 3)`: the centre and any spreads."""
    found = checked_prediction(operator, query)
    return np.stack([found.center, *(() if found.below is None else found.spreads)], axis=-1)


def _close(found: cd.Array, expected: cd.Array) -> bool:
    """Within the rounding of a model that computes in single precision."""
    tolerance = 1e-5 * np.abs(expected).max()
    return found.shape == expected.shape and np.allclose(found, expected, 0, tolerance)


def curves() -> cd.OperatorData:
    """With two channels in and out, and cheaper runs beside them."""

    def draw(n: int, seed: int, **more: Any) -> cd.OperatorData:
        u = np.random.default_rng(seed).normal(size=(n, 12, 2))
        return cd.OperatorData(u, np.arange(12), np.sin(u.cumsum(axis=1) / 3), **more)

    return draw(60, 0, low_fidelity=draw(40, 1))


def _meshes() -> dict[str, cd.OperatorData]:
    """Triangles on a square whose nodes move, and then each run with its own number of them."""
    from scipy.spatial import Delaunay

    rng, found = np.random.default_rng(0), {}
    square, sizes = rng.random((60, 2)), rng.uniform(1, 2, size=(40, 2))
    kinds: dict[str, Any] = {
        "moving nodes": [60] * 40,
        "own meshes": rng.integers(30, 60, 40),
    }
    for label, counts in kinds.items():
        meshes = [
            cd.Mesh(square[:count] * size, Delaunay(square[:count]).simplices)
            for count, size in zip(counts, sizes, strict=True)
        ]
        outputs = [np.sin(mesh.nodes.sum(axis=1)) for mesh in meshes]
        found[label] = cd.OperatorData(sizes[:, 0], meshes, outputs)
    return found


def _kinds_of_data() -> dict[str, cd.OperatorData]:
    rng = np.random.default_rng(0)
    parameters, mesh, own = rng.normal(size=(40, 3)), rng.random((2000, 2)), rng.random((40, 9, 2))
    present = np.arange(9) < rng.integers(5, 10, size=(40, 1))
    fields = rng.normal(size=(40, 6, 7))

    def wave(points: cd.Array) -> cd.Array:
        return np.sin(parameters[:, :1] + (parameters[:, None, 1:] * points).sum(axis=2))

    padded = np.where(present[..., None], own, np.nan)
    observed = rng.random(fields.shape) < 0.8
    return {
        "curves with two channels": curves(),
        "a mesh of 2000 points": cd.OperatorData(parameters, mesh, wave(mesh)),
        "own points, padded": cd.OperatorData(parameters, padded, wave(own), mask=present),
        "masked fields": cd.OperatorData(fields, None, 100 + fields.cumsum(axis=1), mask=observed),
    }


@contextmanager
def blaming(what: str, failure: type[AssertionError] = AssertionError) -> Iterator[None]:
    """Any other error in the block becomes a failed check that says what was being done."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise failure(f"The plugin failed in {what}: {error!r}") from error


@contextmanager
def named(*plugins: registry.Plugin) -> Iterator[None]:
    """Classes that no package offers yet get names to be saved under, for the block."""
    with ExitStack() as stack:
        for plugin in plugins:
            if not registry.is_registered(plugin):
                name = f"{type(plugin).__name__} under test"
                registry.register(name, type(plugin))
                stack.callback(
                    registry.catalogue().entries[registry.kind_of(type(plugin))].pop, name
                )
        yield
