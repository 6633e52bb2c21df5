"""Finds plugins through entry points, and turns their names into configured instances."""

import pkgutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

import pluggy

from cdeeponet import hooks
from cdeeponet.errors import PluginError, SettingsError, unknown
from cdeeponet.interfaces.head import UncertaintyHead
from cdeeponet.interfaces.model import OperatorModel
from cdeeponet.interfaces.problem import Problem
from cdeeponet.interfaces.score import ScoreFunction
from cdeeponet.interfaces.settings import Component
from cdeeponet.interfaces.study import Study

C = TypeVar("C", bound=Component)

HOOKS: dict[type[Component], str] = {
    OperatorModel: "cdeeponet_models",
    UncertaintyHead: "cdeeponet_heads",
    ScoreFunction: "cdeeponet_scores",
    Problem: "cdeeponet_problems",
    Study: "cdeeponet_studies",
}


@dataclass(frozen=True)
class Entry:
    """One package's offer for a name."""

    package: str
    target: str | type

    def load(self, interface: type[C]) -> type[C]:
        try:
            found = self.target
            cls = pkgutil.resolve_name(found) if isinstance(found, str) else found
        except Exception as error:
            raise PluginError(f"{self.package} cannot load {self.target}: {error!r}") from error
        if not (isinstance(cls, type) and issubclass(cls, interface)):
            raise PluginError(f"{self.target} of {self.package} is no {interface.__name__}.")
        return cls

    def is_class(self, cls: type) -> bool:
        if isinstance(self.target, str) and self.target.endswith(f":{cls.__qualname__}"):
            return self.load(Component) is cls
        return self.target is cls


@dataclass
class Catalogue:
    """Every offer by kind and name, and why some packages failed to load."""

    entries: dict[str, dict[str, list[Entry]]] = field(default_factory=lambda: defaultdict(dict))
    broken: dict[str, str] = field(default_factory=dict)

    def add(self, kind: str, name: str, entry: Entry) -> None:
        self.entries[kind].setdefault(name, []).append(entry)


@cache
def catalogue() -> Catalogue:
    # pluggy's own loader stops at the first broken entry point, so each is loaded alone.
    found = Catalogue()
    for point in metadata.entry_points(group="cdeeponet"):
        package = point.dist.name if point.dist else point.name
        manager = pluggy.PluginManager("cdeeponet")
        manager.add_hookspecs(hooks)
        try:
            manager.register(point.load())
            manager.check_pending()
            offers = [
                (interface.kind, name, Entry(package, target))
                for interface, hook in HOOKS.items()
                for offer in getattr(manager.hook, hook)()
                for name, target in offer.items()
            ]
        except Exception as error:
            found.broken[package] = repr(error)
        else:
            for offer in offers:
                found.add(*offer)
    return found


def register(name: str, cls: type[Component]) -> None:
    """Name a class for this process, so that a script can save and load with it."""
    entries = catalogue().entries[cls.kind]
    others = [entry for entry in entries.pop(name, []) if entry.package != cls.__module__]
    entries[name] = [*others, Entry(cls.__module__, cls)]


def names(interface: type[Component]) -> list[str]:
    """Every registered name of this kind."""
    return sorted(catalogue().entries[interface.kind])


def lookup(interface: type[C], name: str) -> type[C]:
    entries = catalogue().entries[interface.kind].get(name)
    if not entries:
        raise SettingsError(unknown(interface.kind, name, names(interface)))
    if len(entries) > 1:
        packages = " and ".join(entry.package for entry in entries)
        raise PluginError(
            f"The {interface.kind} name {name!r} is claimed by {packages}. "
            "Uninstall one, or pass an instance of the class you want."
        )
    return entries[0].load(interface)


def resolve(interface: type[C], choice: str | C, /, **params: Any) -> C:
    """The instance that a name stands for; an instance stands for itself."""
    if isinstance(choice, str):
        return lookup(interface, choice)(**params)
    if not isinstance(choice, interface):
        raise SettingsError(
            f"A {interface.kind} must be an instance of {interface.__name__} or one of "
            f"{', '.join(names(interface))}; got {choice!r}."
        )
    return choice


def problem(name: str | Problem, /, **params: Any) -> Problem:
    """The registered problem of that name, with these settings."""
    return resolve(Problem, name, **params)


def _registration(component: Component) -> tuple[str, str] | None:
    for name, entries in catalogue().entries[component.kind].items():
        for entry in entries:
            if entry.is_class(type(component)):
                return name, entry.package
    return None


def name_of(component: Component) -> str:
    """What to call a component in a message."""
    found = _registration(component)
    return found[0] if found else type(component).__name__


def record(component: Component) -> dict[str, Any]:
    """How a file names a component: by its registered name, never by an import path."""
    found = _registration(component)
    if found is None:
        cls = type(component).__name__
        raise PluginError(
            f"The {component.kind} {cls} has no name to be saved under. Ship it in a plugin, "
            f"or call cdeeponet.register('my-name', {cls}) before saving and before loading."
        )
    return {"name": found[0], "package": found[1], "params": component.model_dump(mode="json")}


def restore(interface: type[C], stored: Mapping[str, Any]) -> C:
    if stored["name"] not in names(interface):
        raise PluginError(
            f"This file needs the {interface.kind} {stored['name']!r} from "
            f"{stored['package']!r}, which is not installed or registered."
        )
    return resolve(interface, stored["name"], **stored["params"])
