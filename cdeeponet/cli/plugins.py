"""`cdeeponet plugins`: what is installed, and what is wrong with it."""

import click

from cdeeponet import registry
from cdeeponet.errors import PluginError, SettingsError, unknown


def plugins(name: str | None) -> None:
    if name is None:
        _list()
        return
    kinds = [interface for interface in registry.HOOKS if name in registry.names(interface)]
    if not kinds:
        known = {known for interface in registry.HOOKS for known in registry.names(interface)}
        raise SettingsError(unknown("plugin", name, known))
    for interface in kinds:
        cls = registry.lookup(interface, name)
        click.echo(f"{interface.kind} {name}: {(cls.__doc__ or '').strip()}")
        for key, field in cls.model_fields.items():
            default = "(required)" if field.is_required() else repr(field.default)
            click.echo(f"  {interface.kind}.{key} = {default}")


def _list() -> None:
    catalogue = registry.catalogue()
    for interface in registry.HOOKS:
        click.echo(f"{interface.kind}")
        for name in registry.names(interface):
            try:
                about = (registry.lookup(interface, name).__doc__ or "").partition("\n")[0]
            except PluginError as error:
                about = f"UNUSABLE: {error}"
            package = catalogue.entries[interface.kind][name][0].package
            click.echo(
                f"  {name:<14} {about}" + ("" if package == "cdeeponet" else f" [{package}]")
            )
    for package, reason in catalogue.broken.items():
        click.echo(f"UNUSABLE: {package} failed to load: {reason}")
