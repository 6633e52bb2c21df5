"""How a user's model is called: whether it takes coordinates, and where its channels are."""

from collections.abc import Callable
from enum import Enum, auto
from inspect import Parameter, signature
from typing import Any

import numpy as np

from cdeeponet.data.arrays import as_array
from cdeeponet.data.tensors import library_of
from cdeeponet.errors import DataError, SettingsError
from cdeeponet.operators.prediction import Prediction


class CoordsPassing(Enum):
    NONE = auto()
    SECOND = auto()
    BY_NAME = auto()

    def call(self, model: Callable[..., Any], inputs: Any, coords: Any) -> Any:
        if self is CoordsPassing.SECOND:
            return model(inputs, coords)
        if self is CoordsPassing.BY_NAME:
            return model(inputs, coords=coords)
        return model(inputs)


def coords_passing(function: Callable[..., Any]) -> CoordsPassing:
    """Coordinates go to a second parameter without a default, or to one called `coords`.

    Any other parameter is a setting, such as `scale=1.0`, and must keep its default. Raises
    `SettingsError` if one has none.
    """
    try:
        more = list(signature(function).parameters.values())[1:]
    except (TypeError, ValueError):  # compiled code need not have a signature
        return CoordsPassing.NONE
    variable = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
    needed = [
        parameter.name
        for number, parameter in enumerate(more)
        if parameter.default is Parameter.empty
        and parameter.kind not in variable
        and parameter.name != "coords"
        and (number > 0 or parameter.kind is Parameter.KEYWORD_ONLY)
    ]
    if needed:
        raise SettingsError(
            f"A wrapped model is given inputs and coordinates, but this one also needs "
            f"{', '.join(needed)}. Wrap a function or a module of (inputs, coords) that calls it."
        )
    positional = bool(more) and more[0].kind <= Parameter.POSITIONAL_OR_KEYWORD
    if positional and (more[0].default is Parameter.empty or more[0].name == "coords"):
        return CoordsPassing.SECOND
    if any(parameter.name == "coords" for parameter in more):
        return CoordsPassing.BY_NAME
    return CoordsPassing.NONE


def with_channels_first(inputs: Any, grid_axes: int) -> Any:
    """From `(N, *grid)` or `(N, *grid, C)` to `(N, C, *grid)`."""
    if isinstance(inputs, dict):
        return {name: with_channels_first(part, grid_axes) for name, part in inputs.items()}
    if inputs.ndim == 1 + grid_axes:
        return inputs[:, None]
    if inputs.ndim != 2 + grid_axes:
        raise DataError(
            f"channels_first needs inputs on a grid of {grid_axes} axes, as the outputs are, with "
            f"any channels last; got shape {inputs.shape}. Do the outputs need coords=?"
        )
    return library_of(inputs).moveaxis(inputs, -1, 1)


def with_channels_last(answer: Any) -> Any:
    """For each array in a model's answer: from `(N, C, *grid)` to `(N, *grid, C)`."""
    if isinstance(answer, Prediction):
        sides = (None, None) if answer.below is None else with_channels_last(answer.spreads)
        return Prediction(with_channels_last(answer.center), *sides)
    if isinstance(answer, tuple):
        return tuple(map(with_channels_last, answer))
    array = as_array(answer, "The model's prediction")
    return np.moveaxis(array, 1, -1) if array.ndim > 1 else array
