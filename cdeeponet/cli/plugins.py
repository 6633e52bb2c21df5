"""`cdeeponet plugins`: what is installed, and what is wrong with it."""

import click

from cdeeponet import registry
from cdeeponet.errors import PluginError, SettingsError, unknown
from cdeeponet.interfaces.settings import Component


def plugins(name: str | None) -> None:
    if name is None:
        _list()
        return
    kinds = [interface for interface in registry.HOOKS if name in registry.names(interface)]
    if not kinds:
        known = {known for interface in registry.HOOKS for known in registry.names(interface)}
        raise SettingsError(unknown("plugin", name, known))
    for interface in kinds:
        cls = registry.owner(interface, name).load(interface)
        click.echo(f"{interface.kind} {name}: {(cls.__doc__ or '').strip()}")
        if not issubclass(cls, Component):
            continue
        for key, field in cls.model_fields.items():
            default = "(required)"
            if not field.is_required():
                default = repr(field.get_default(call_default_factory=True))
            click.echo(f"  {interface.kind}.{key} = {default}")


def _list() -> None:
    for interface in registry.HOOKS:
        click.echo(f"{interface.kind}")
        for name in registry.names(interface):
            for line in _about(interface, name):
                click.echo(f"  {name:<14} {line}")
    for package, reason in registry.catalogue().broken.items():
        click.echo(f"UNUSABLE: {package} failed to load: {reason}")


def _about(interface: type[registry.Plugin], name: str) -> list[str]:
    """A line for the class that has the name, and one for each package that wanted it too."""
    try:
        owner = registry.owner(interface, name)
        about = (owner.load(interface).__doc__ or "").partition("\n")[0]
    except PluginError as error:
        return [f"UNUSABLE: {error}"]
    lines = [about if owner.package == registry.BUILT_IN else f"{about} [{owner.package}]"]
    for entry in registry.catalogue().entries[interface.kind][name]:
        if entry is not owner:
            lines.append(f"IGNORED: {entry.package} claims this built-in name")
    return lines
