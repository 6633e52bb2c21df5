"""Choosing runs that leave a Gaussian process the least error, on average over the inputs."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

import cdeeponet as cd
from cdeeponet import toolkit

_MOST_OUTPUTS = 4
"""Those that are known least decide the choice."""
_MOST_POINTS = 256


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What the runs leave unknown about one output at M inputs."""

    covariance: cd.Array
    """`(M, M)`."""
    weights: cd.Array
    """`(M,)`: the size of the error for each unit of deviation."""

    @property
    def deviations(self) -> cd.Array:
        return np.asarray(np.sqrt(self.covariance.diagonal().clip(1e-300)))

    @property
    def error(self) -> float:
        return float(self.weights @ self.deviations)

    def gains(self) -> cd.Array:
        """`(M,)`: the share of the error at the other inputs that a run at each would remove."""
        deviations = self.deviations
        correlations = (self.covariance / deviations / deviations[:, None]).clip(-1, 1)
        squares = np.square(correlations, dtype=np.float32)
        np.fill_diagonal(squares, 0)
        removed = 1 - np.sqrt(1 - squares)
        return np.asarray(removed @ (self.weights * deviations).astype(np.float32) / self.error)

    def after(self, place: int) -> "Uncertainty":
        """Once the input at this place has been run. That needs no result."""
        known = self.covariance[place] / self.deviations[place]
        return Uncertainty(self.covariance - np.outer(known, known), self.weights)


def uncertainties(runs: cd.OperatorData, inputs: cd.Query, seed: int) -> list[Uncertainty]:
    """From a Gaussian process that sees these runs alone."""
    runs = _at_few_points(runs)
    process = cd.fit(runs, "gp", "point", seed=seed, progress=False)
    assert isinstance(process, toolkit.Solvable)
    observed = np.asarray(runs.observed.all(axis=1))
    # The covariance does not depend on the outputs, so any will do for the new inputs.
    both = runs[np.r_[np.arange(len(runs)), np.zeros(len(inputs), dtype=int)]]
    named = {key: np.concatenate([own, inputs.named[key]]) for key, own in runs.query.named.items()}
    both.query = inputs.with_values(named, runs.domain)
    solved = np.concatenate([observed, np.ones((len(inputs), runs.channels), dtype=bool)])
    fitted = process.solved_for(runs, observed).regressions()
    with_inputs = process.solved_for(both, solved).regressions()
    found = []
    for channel, (own, joint) in enumerate(zip(fitted, with_inputs, strict=True)):
        if len(values := runs.values[observed[:, channel], :, channel]) and np.ptp(values):
            found.append(_uncertainty(own, joint.factor, float(values.std())))
            found = sorted(found, key=lambda own: -own.error)[:_MOST_OUTPUTS]
    if not found:
        raise cd.DataError("No output varies between the runs, so no run would teach anything.")
    return found


def _at_few_points(runs: cd.OperatorData) -> cd.OperatorData:
    """With a field cut to some of the points that every run has, so that memory stays bounded."""
    if runs.domain.size == 1:
        return runs
    if not len(shared := np.flatnonzero(runs.observed.all(axis=(0, 2)))):
        raise cd.DataError("Runs can be suggested only if some point is observed in every run.")
    points = np.random.default_rng(0).permutation(shared)[:_MOST_POINTS]
    places = np.arange(len(points), dtype=np.float64)
    return cd.OperatorData(runs.query.labelled, places, runs.values[:, points])


def _uncertainty(fitted: toolkit.Regression, factor: cd.Array, size: float) -> Uncertainty:
    """`factor` is the Cholesky factor over the runs and then the new inputs."""
    count = len(fitted.factor)
    between, rest = factor[count:, :count] @ fitted.factor.T, factor[count:, count:]
    precision = cho_solve((fitted.factor, True), np.eye(count))
    # A stationary process errs more than it thinks where the output is rough. The runs' own
    # leave-one-out errors show where, each as far as it counts in a prediction. They are
    # noisy, so their mean weighs as much.
    surprises = np.square(fitted.coefficients).mean(axis=(1, 2)) / precision.diagonal()
    nearness = np.square(between @ precision)
    local = nearness @ surprises / (nearness.sum(axis=1) + 1e-300)
    mean = np.tensordot(between, fitted.coefficients, 1)
    slopes = np.abs(fitted.outputs(mean + 1e-4) - fitted.outputs(mean)).mean(axis=(1, 2)) / 1e-4
    return Uncertainty(rest @ rest.T, np.sqrt(local + surprises.mean()) * slopes / size)


def choose(unknown: list[Uncertainty], count: int) -> list[int]:
    """The places of so many inputs, each the best after those before it."""
    chosen: list[int] = []
    for _ in range(count):
        gains = np.sum([own.gains() for own in unknown], axis=0)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        unknown = [own.after(chosen[-1]) for own in unknown]
    return chosen


def share_left(unknown: list[Uncertainty], places: list[int]) -> float:
    """Of the error at the other inputs, once those at these places have been run."""
    shares = []
    for before in unknown:
        after, others = before, np.delete(np.arange(len(before.weights)), places)
        for place in places:
            after = after.after(place)
        errors = [(own.weights * own.deviations)[others].sum() for own in (after, before)]
        shares.append(errors[0] / errors[1] if len(others) else 0.0)
    return float(np.mean(shares))
