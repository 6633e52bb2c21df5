"""Inputs that are a few separate quantities: recognising them, and taking their logarithms."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

import cdeeponet as cd
from cdeeponet import toolkit

MOST_PARAMETERS = 64
_LEAST = 0.5
"""The share of the smallest training value down to which a logarithm is taken."""
_SHORT_AXIS, _FEW_PARAMETERS, _FEWEST_POINTS = 8, 24, 16


def are_parameters(query: cd.Query) -> bool:
    """Whether the inputs are named parameters, single numbers or short rows of numbers."""
    return query.width <= MOST_PARAMETERS and all(
        np.prod(shape) <= _SHORT_AXIS or (key in query.labels and query.labels[key].separate)
        for key, shape in query.shapes.items()
    )


def may_be_parameters(query: cd.Query) -> bool:
    """Also a longer row whose neighbours are unrelated, as the samples of a function are not."""
    if are_parameters(query):
        return True
    if query.width > MOST_PARAMETERS:
        return False
    x = query.take(slice(1000)).flat()
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)
    return bool(np.abs((x[:, 1:] * x[:, :-1]).mean(axis=0)).mean() < 0.3)


def is_study_of_fields(data: cd.OperatorData) -> bool:
    """Whether a few parameters decide outputs that have enough points for a feature to move."""
    is_field = data.domain.size >= _FEWEST_POINTS or not data.domain.shared
    return is_field and data.query.width <= _FEW_PARAMETERS and may_be_parameters(data.query)


def names_of(query: cd.Query) -> list[str]:
    """Of each value of `query.flat()`."""
    names: list[str] = []
    for key, shape in query.shapes.items():
        count = int(np.prod(shape))
        columns = _held_columns(query.labels[key]) if key in query.labels else []
        numbered = [key] if count == 1 else [f"{key}[{place}]" for place in range(count)]
        names += columns if len(columns) == count else numbered
    return names


def _held_columns(labels: Any) -> list[str]:
    """A column of text is held as one for each category."""
    return [name for name in labels.columns for _ in labels.categories.get(name, [name])]


def unshifted(normaliser: toolkit.Normaliser, targets: bool) -> toolkit.Normaliser:
    """One that only scales the inputs, and if asked the targets. A logarithm needs their zero."""
    found = replace(
        normaliser, inputs=replace(normaliser.inputs, shift=0 * normaliser.inputs.shift)
    )
    if targets:
        return replace(found, targets=replace(found.targets, shift=0 * found.targets.shift))
    return found


def feature_facts(parameters: Tensor) -> cd.Facts:
    """For `standardised`. A parameter that is positive in every run enters as its logarithm."""
    low, high = parameters.aminmax(dim=0)
    # Nothing is known of a parameter that never varied, so it may not take a run far away.
    room = torch.ones_like(low).where(low == high, torch.inf)
    facts = {
        "columns": torch.arange(len(low)).to(low.device),
        "least": _LEAST * low.clamp_min(0),
        "range": torch.stack([low - room, high + room]),
    }
    features = _with_logarithms(facts, parameters)
    scale = features.std(0, correction=0)
    varies = scale > 1e-14 * features.abs().amax(0).clamp_min(1)
    size = parameters.square().mean(0).sqrt()
    return facts | {
        "feature_mean": features.mean(0),
        "feature_scale": scale.where(varies, 1),
        "feature_size": size.where(size > 0, 1),
    }


def standardised(facts: cd.Facts, parameters: Tensor) -> Tensor:
    """`(N, F)`, with mean 0 and deviation 1 in training."""
    return (_with_logarithms(facts, parameters) - facts["feature_mean"]) / facts["feature_scale"]


def bounded(facts: cd.Facts, parameters: Tensor) -> Tensor:
    """`(N, F)`, as they are but for their range."""
    return parameters[:, facts["columns"]].clamp(*facts["range"])


def _with_logarithms(facts: cd.Facts, parameters: Tensor) -> Tensor:
    """Below `least` the logarithm goes on as its tangent, or a run near zero would be far away."""
    chosen, least = bounded(facts, parameters), facts["least"]
    knee = least.where(least > 0, 1)  # a branch that is not taken must still have a gradient
    inner = chosen.maximum(knee)
    return torch.where(least > 0, inner.log() + (chosen - inner) / knee, chosen)
