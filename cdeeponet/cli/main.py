"""Commands and their options. The work is imported only once a command runs."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cdeeponet.errors import CdeeponetError


class _Commands(click.Group):
    """Errors and warnings reach the user as one line each."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except CdeeponetError as error:
                raise click.ClickException(str(error)) from error


def _keys(name: str, help: str) -> Callable[[Any], Any]:
    def split(_: Any, __: Any, given: tuple[str, ...]) -> list[str]:
        return [key for keys in given for key in keys.split(",")]

    return click.option(name, metavar="KEY[,KEY]", multiple=True, callback=split, help=help)


_PATH = click.Path(path_type=Path)
_inputs = _keys("--inputs", "The array, or arrays, with the input functions.")
_coords = _keys("--coords", "The array with the coordinates, or one for each axis.")
_alpha = click.option("--alpha", default=0.05, help="How often the band may miss.")
_device = click.option("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one.")


@click.group(cls=_Commands, context_settings={"show_default": True})
@click.version_option(package_name="cdeeponet")
def main() -> None:
    """Error bars with a finite-sample guarantee for learned operators."""


@main.command()
@click.argument("source", metavar="PROBLEM|FILE")
@click.argument("outputs_path", metavar="[FILE]", required=False, type=_PATH)
@click.option("--out", metavar="DIR", required=True, type=_PATH, help="The folder for results.")
@_inputs
@click.option("--outputs", metavar="KEY", help="The array with the output functions.")
@_coords
@click.option("--mask", metavar="KEY", help="The array that marks observed outputs.")
@click.option(
    "--low-fidelity", metavar="FILE", type=_PATH, help="Cheaper runs, with the same keys."
)
@_alpha
@click.option("--model", default="deeponet", help="See `cdeeponet plugins`.")
@click.option("--head", default="scale", help="How the model gets its spread.")
@click.option("--score", help="By default the one that suits the head.")
@click.option("--seconds", type=float, help="Train against the clock, for at most this long.")
@click.option("--steps", type=int, help="Gradient steps, in place of the model's own number.")
@click.option("--seed", default=0)
@_device
@click.option("--json", "as_json", is_flag=True, help="Print the metrics and nothing else.")
def run(**options: Any) -> None:
    """Split, fit, calibrate and evaluate.

    Takes a built-in problem, a file of runs, or a file of inputs and a file of outputs. Writes
    model.zarr.zip, metrics.json and report.html.
    """
    from cdeeponet.cli.run import Run

    Run(**options).execute()


@main.command()
@click.argument("model", type=_PATH)
@click.argument("file", type=_PATH)
@click.option("--out", metavar="FILE", required=True, type=_PATH, help="The file for the bands.")
@_inputs
@_coords
@_alpha
@_device
def predict(**options: Any) -> None:
    """Write the bands of a saved MODEL for the inputs in FILE."""
    from cdeeponet.cli.predict import predict_file

    predict_file(**options)


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--out", metavar="DIR", default="reproduction", type=_PATH, help="For results.")
@click.option("--quick", is_flag=True, help="Small sizes and few steps.")
@click.option("--again", is_flag=True, help="Rerun studies that have finished before.")
def reproduce(**options: Any) -> None:
    """Rerun the papers' studies, or those named, beside the published figures."""
    from cdeeponet.cli.reproduce import reproduce

    reproduce(**options)


@main.command()
def plugins() -> None:
    """List the installed models, heads, scores, problems and studies."""
    from cdeeponet.cli.plugins import list_plugins

    list_plugins()
