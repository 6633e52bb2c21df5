"""Limits on the command line: one for all outputs, or NAME=VALUE for some."""

from typing import Any

import click

Limits = float | dict[str, float] | None


def read_limits(_: Any, __: Any, given: tuple[str, ...]) -> tuple[str, ...]:
    """For click, which then names the option whose value is at fault."""
    limits_of(given)
    return given


def limits_of(given: tuple[str, ...]) -> Limits:
    found = {}
    for text in given:
        name, _, value = text.rpartition("=")
        try:
            found[name.strip()] = float(value)
        except ValueError:
            raise click.BadParameter(f"{text!r} is neither a number nor NAME=VALUE.") from None
    if len(found) < len(given) or ("" in found and len(found) > 1):
        raise click.BadParameter("give one number for all outputs, or NAME=VALUE once for each.")
    return found.get("", found or None)
