"""Validated, immutable settings: the base of every plugin."""

from abc import ABC
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from cdeeponet.errors import SettingsError, unknown


class Settings(BaseModel):
    """A pydantic model that refuses unknown keys, NaN and infinity with a `SettingsError`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            cls, first = type(self), error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                message = unknown(f"{cls.__name__} setting", key, cls.model_fields)
            else:
                reason = first["msg"].removeprefix("Value error, ").rstrip(".")
                given = f"{key}={first['input']!r} is not valid" if key else "not valid"
                message = f"{cls.__name__}: {given}. {reason}."
            raise SettingsError(message) from None


class Component(Settings, ABC):
    """A plugin. Its fields are its settings, and it holds no fitted state."""

    kind: ClassVar[str]


class Training(Settings):
    """How a network is trained by gradient."""

    steps: PositiveInt = 4000
    batch_size: PositiveInt = 256
    """Functions in each step."""
    points: PositiveInt | None = 512
    """Each step uses a random subset of this many points of a larger domain.

    None is for models that need the whole grid at once.
    """
    optimizer: Literal["soap", "adam"] = "soap"
    rate: PositiveFloat = 3e-3
    schedule: Literal["linear", "plateau"] = "linear"
    """Warm-up and linear decay with averaged weights, or halving whenever progress stalls."""
    weight_decay: float = Field(0.0, ge=0)
    held_out: float = Field(0.1, gt=0, lt=1)
    """The share of the training functions that decides when to stop."""
