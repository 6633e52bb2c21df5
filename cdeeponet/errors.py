"""Every error that a user can cause, and the one warning category."""

import difflib
import warnings
from collections.abc import Iterable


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


class CdeeponetWarning(UserWarning):
    """The result is valid, but probably not what the user hoped for."""


def warn(message: str) -> None:
    warnings.warn(message, CdeeponetWarning, stacklevel=3)


def unknown(what: str, name: object, choices: Iterable[str]) -> str:
    """The message for a name that is not among the choices."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices) or '(none)'}."
