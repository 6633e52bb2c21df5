"""Every error that a user can cause, and the one warning category."""

import difflib
import warnings
from collections.abc import Iterable
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

_MOST_CHOICES = 40


class CdeeponetError(Exception):
    """Base of the errors whose message is meant for the user."""


class DataError(CdeeponetError, ValueError):
    """Arrays have the wrong shape or hold unusable values."""


class SettingsError(CdeeponetError, ValueError):
    """A name, a setting or a combination of them is not valid."""


class GuaranteeError(CdeeponetError, ValueError):
    """The request would give a band whose promise is not true."""


class FileError(CdeeponetError):
    """A file is missing, damaged or cannot be written."""


class PluginError(CdeeponetError):
    """A plugin is missing, broken or breaks its contract."""


class TrainingError(CdeeponetError):
    """Training could not reach a usable model."""


class WorkerError(CdeeponetError):
    """Another process of the same job is gone."""


class CdeeponetWarning(UserWarning):
    """The result is valid, but probably not what the user hoped for."""


def warn(message: str) -> None:
    """At the user's own line, since Python shows a warning only once for each line."""
    callers = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda package: package.partition(".")[0] == "cdeeponet", callers)
    warnings.warn(message, CdeeponetWarning, stacklevel=1 + len(list(inside)))


def unknown(what: str, name: object, choices: Iterable[str]) -> str:
    """The message for a name that is not among the choices."""
    choices = sorted(choices)
    spelled = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), spelled, n=1)
    hint = f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(choices[:_MOST_CHOICES]) + (", …" if len(choices) > _MOST_CHOICES else "")
    return f"Unknown {what} {name!r}.{hint} Choose from: {listed or '(none)'}."
