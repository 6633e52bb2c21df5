"""The hooks that a plugin package implements.

Each returns names and what they stand for: a class, or a "module:Class" reference that is
imported only when the name is used.
"""

from collections.abc import Mapping

import pluggy

hookspec = pluggy.HookspecMarker("cdeeponet")
hookimpl = pluggy.HookimplMarker("cdeeponet")
"""Marks a function of a plugin package as one of the hooks."""

Offer = Mapping[str, str | type]


@hookspec
def cdeeponet_models() -> Offer | None:
    """Subclasses of `OperatorModel`."""


@hookspec
def cdeeponet_heads() -> Offer | None:
    """Subclasses of `UncertaintyHead`."""


@hookspec
def cdeeponet_scores() -> Offer | None:
    """Subclasses of `ScoreFunction`."""


@hookspec
def cdeeponet_problems() -> Offer | None:
    """Subclasses of `Problem`."""


@hookspec
def cdeeponet_studies() -> Offer | None:
    """Subclasses of `Study`."""


@hookspec
def cdeeponet_operators() -> Offer | None:
    """Subclasses of `Operator`, so that what a model's `fit` returns can be saved."""
