"""`cdeeponet plan`: how many calibration functions a level needs."""

import click

import cdeeponet as cd
from cdeeponet.cli.arguments import guarantee_of


def plan(alpha: float, delta: float | None, guarantee: str) -> None:
    chosen = guarantee_of(guarantee)
    least = cd.plan(alpha, delta, chosen)
    click.echo(
        f"A finite band needs {least} independent calibration functions, in each group. "
        "More of them bring its coverage, and so its width, down to what was asked:"
    )
    for n in (factor * least for factor in (1, 3, 10, 30)):
        k = cd.rank(n, alpha, delta, chosen.averaged)
        most = k / n if chosen.averaged else k / (n + 1)
        click.echo(f"  {n:>8} functions: mean coverage of about {most:.1%}")
