"""Finds plugins through entry points, and turns their names into classes and instances."""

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
from cdeeponet.operators.operator import Operator

Plugin = Component | Operator
C = TypeVar("C", bound=Component)
P = TypeVar("P", bound=Plugin)

BUILT_IN = "cdeeponet"
HOOKS: dict[type[Plugin], str] = {
    OperatorModel: "cdeeponet_models",
    UncertaintyHead: "cdeeponet_heads",
    ScoreFunction: "cdeeponet_scores",
    Problem: "cdeeponet_problems",
    Study: "cdeeponet_studies",
    Operator: "cdeeponet_operators",
}


@dataclass(frozen=True)
class Entry:
    """One package's offer for a name."""

    package: str
    """The distribution that offers it, or the module of a class that was given to `register`."""
    target: str | type
    by_hand: bool = False
    """Whether it came from `register`."""

    def load(self, interface: type[P]) -> type[P]:
        try:
            found = self.target
            cls = pkgutil.resolve_name(found) if isinstance(found, str) else found
        except Exception as error:
            raise PluginError(f"{self.package} cannot load {self.target}: {error!r}") from error
        if not (isinstance(cls, type) and issubclass(cls, interface)):
            raise PluginError(f"{self.target} of {self.package} is no {interface.__name__}.")
        return cls

    def is_class(self, cls: type) -> bool:
        """An offer that cannot be loaded is no class at all, and harms no other."""
        if not (isinstance(self.target, str) and self.target.endswith(f":{cls.__qualname__}")):
            return self.target is cls
        try:
            return self.load(cls) is cls
        except PluginError:
            return False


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


def kind_of(cls: type[Plugin]) -> str:
    """That of its interface, whatever its own settings are called."""
    return next(interface.kind for interface in HOOKS if issubclass(cls, interface))


def register(name: str, cls: type[Plugin]) -> None:
    """Name a model, head, score, problem or operator class for this process, so that a script
    can choose it by name, and can save and load with it. Built-in names are refused."""
    if not (isinstance(cls, type) and issubclass(cls, tuple(HOOKS))):
        raise SettingsError(f"register takes a subclass of a plugin interface; got {cls!r}.")
    entries = catalogue().entries[kind_of(cls)]
    if any(entry.package == BUILT_IN for entry in entries.get(name, [])):
        raise SettingsError(f"The {kind_of(cls)} name {name!r} is built in. Choose another.")
    installed = [entry for entry in entries.get(name, []) if not entry.by_hand]
    if not any(entry.is_class(cls) for entry in installed):
        installed.append(Entry(cls.__module__, cls, by_hand=True))
    entries[name] = installed


def names(interface: type[Plugin]) -> list[str]:
    """Every registered name of this kind, such as `names(OperatorModel)`."""
    return sorted(catalogue().entries[interface.kind])


def owner(interface: type[Plugin], name: str) -> Entry:
    """The offer that a name stands for. No package can take a built-in name."""
    entries = catalogue().entries[interface.kind].get(name)
    if not entries:
        raise SettingsError(unknown(interface.kind, name, names(interface)))
    entries = [entry for entry in entries if entry.package == BUILT_IN] or entries
    if len(entries) > 1:
        packages = " and ".join(entry.package for entry in entries)
        raise PluginError(
            f"The {interface.kind} name {name!r} is claimed by {packages}. "
            "Uninstall one, or pass an instance of the class you want."
        )
    return entries[0]


def resolve(interface: type[C], choice: str | C, /, **params: Any) -> C:
    """The instance that a name stands for, with these settings. An instance stands for itself.

    For example, `resolve(OperatorModel, "deeponet", width=128)`.
    """
    if isinstance(choice, str):
        return owner(interface, choice).load(interface)(**params)
    if not isinstance(choice, interface):
        raise SettingsError(
            f"A {interface.kind} must be an instance of {interface.__name__} or one of "
            f"{', '.join(names(interface))}; got {choice!r}."
        )
    return choice


def problem(name: str | Problem, /, **params: Any) -> Problem:
    """The registered problem of that name, with these settings."""
    return resolve(Problem, name, **params)


def _registration(plugin: Plugin) -> tuple[str, str] | None:
    """Its name and package. A built-in class keeps its own, whoever else offers it."""
    offers = [
        (name, entry)
        for name, entries in catalogue().entries[kind_of(type(plugin))].items()
        for entry in entries
    ]
    for name, entry in sorted(offers, key=lambda offer: offer[1].package != BUILT_IN):
        if entry.is_class(type(plugin)):
            return name, entry.package
    return None


def is_registered(plugin: Plugin) -> bool:
    return _registration(plugin) is not None


def is_built_in(plugin: Plugin) -> bool:
    found = _registration(plugin)
    return found is not None and found[1] == BUILT_IN


def name_of(plugin: Plugin) -> str:
    """What to call a plugin in a message."""
    found = _registration(plugin)
    return found[0] if found else type(plugin).__name__


def reference_to(plugin: Plugin) -> dict[str, Any]:
    """How a file names a class: by its registered name and package, never by an import path."""
    found = _registration(plugin)
    if found is None:
        cls = type(plugin).__name__
        raise PluginError(
            f"The {kind_of(type(plugin))} {cls} has no name to be saved under. Ship it in a "
            f"plugin, or call cdeeponet.register('my-name', {cls}) before saving and loading."
        )
    return {"name": found[0], "package": found[1]}


def class_for(interface: type[P], reference: Mapping[str, Any]) -> type[P]:
    """The inverse of `reference_to`. Another package's class of the same name is refused.

    A class that was given to `register` counts as the user's word that it is the same one. So
    does the only class of its name, for a file that a script saved with a class of its own.
    """
    name, package = reference["name"], reference["package"]
    entries = catalogue().entries[interface.kind].get(name, [])
    for entry in entries:
        if entry.package == package:
            return entry.load(interface)
    for entry in sorted(entries, key=lambda entry: not entry.by_hand):
        if entry.by_hand or (len(entries) == 1 and _has_moved(entry, interface, package)):
            return entry.load(interface)
    others = " and ".join(entry.package for entry in entries)
    raise PluginError(
        f"This file needs the {interface.kind} {name!r} from {package!r}, which is not installed "
        "or registered." + (f" The one of that name from {others} is another." if others else "")
    )


def _has_moved(entry: Entry, interface: type[P], module: str) -> bool:
    """Whether a class that was once registered by hand in `module` may now be in this package."""
    return entry.package != BUILT_IN and module in ("__main__", entry.load(interface).__module__)


def record(component: Component) -> dict[str, Any]:
    """A model, head or score for a file: the reference to its class, and its settings."""
    try:
        params = component.model_dump(mode="json")
    except ValueError as error:
        raise PluginError(
            f"The settings of {type(component).__name__} cannot be saved: {error}. Use numbers, "
            "text and lists, such as the name of a class in place of the class."
        ) from error
    return reference_to(component) | {"params": params}


def restore(interface: type[C], stored: Mapping[str, Any]) -> C:
    """The inverse of `record`."""
    return class_for(interface, stored)(**stored["params"])


def packages_in(tree: Any) -> set[str]:
    """The package of every reference in a stored tree."""
    if isinstance(tree, dict):
        own = {tree["package"]} if {"name", "package"} <= tree.keys() else set()
        return own.union(*map(packages_in, tree.values()))
    if isinstance(tree, list | tuple):
        return set().union(*map(packages_in, tree))
    return set()
