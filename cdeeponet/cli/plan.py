"""`cdeeponet plan`: how many calibration functions a level needs."""

import click

import cdeeponet as cd
from cdeeponet.cli.arguments import guarantee_of
from cdeeponet.conformal.rank import required_mass


def plan(alpha: float, delta: float | None, guarantee: str) -> None:
    chosen = guarantee_of(guarantee)
    least = cd.plan(alpha, delta, chosen)
    click.echo(
        f"A finite band needs {least} independent calibration functions, in each group. "
        "More of them bring its coverage, and so its width, down to what was asked:"
    )
    for n in (factor * least for factor in (1, 3, 10, 30)):
        mass = float(required_mass(n, alpha, delta, chosen.averaged))
        most = mass / n if chosen.averaged else mass / (n + 1)
        click.echo(f"  {n:>8} functions: mean coverage of about {most:.1%}")
