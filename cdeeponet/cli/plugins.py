"""`cdeeponet plugins`: what is installed, and what is wrong with it."""

import click

from cdeeponet import registry
from cdeeponet.errors import PluginError


def list_plugins() -> None:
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
