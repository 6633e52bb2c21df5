"""Whether a user's model takes coordinates, judged by its signature."""

from collections.abc import Callable
from enum import Enum, auto
from inspect import Parameter, signature
from typing import Any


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

    Any other parameter is a setting, such as `scale=1.0`, and must keep its default.
    """
    try:
        more = list(signature(function).parameters.values())[1:]
    except (TypeError, ValueError):  # compiled code need not have a signature
        return CoordsPassing.NONE
    positional = bool(more) and more[0].kind <= Parameter.POSITIONAL_OR_KEYWORD
    if positional and (more[0].default is Parameter.empty or more[0].name == "coords"):
        return CoordsPassing.SECOND
    if any(parameter.name == "coords" for parameter in more):
        return CoordsPassing.BY_NAME
    return CoordsPassing.NONE
