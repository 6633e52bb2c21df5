"""Commands and their options. The work is imported only once a command runs."""

import errno
import os
import pkgutil
import sys
import warnings
from typing import Any

import click

from cdeeponet.cli import options
from cdeeponet.cli.limits import read_limits
from cdeeponet.errors import CdeeponetError, unknown


class _Commands(click.Group):
    """Errors and warnings reach the user as one line each."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().main(*arguments, **options)
        except OSError as error:  # every file has errors of its own, so it is standard output
            if error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
                raise
            # Python would try again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(f"Error: Cannot write to standard output: {error.strerror}.")

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except CdeeponetError as error:
                raise click.ClickException(str(error)) from error

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not args[0].startswith("-"):
            ctx.fail(unknown("command", args[0], self.commands))
        return super().resolve_command(ctx, args)


def _do(work: str, given: dict[str, Any]) -> None:
    pkgutil.resolve_name(f"cdeeponet.cli.{work}")(**given)


@click.group(cls=_Commands, context_settings={"show_default": True})
@click.version_option(package_name="cdeeponet")
def main() -> None:
    """Error bars with a finite-sample guarantee for learned operators."""


@main.command()
@click.argument("source", metavar="PROBLEM|FILE|FOLDER")
@options.outputs_file
@options.out("DIR", "The folder for results.")
@options.data_keys
@click.option("--low-fidelity", type=options.PATH, help="Cheaper runs, with the same keys.")
@click.option("--points", type=int, help="Of a problem: so many random points of each function.")
@options.splitting
@click.option("--model", default="auto", help="See `cdeeponet plugins`.")
@click.option("--head", default="scale", help="How the model gets its spread.")
@click.option("--seconds", type=float, help="Train against the clock, for at most this long.")
@click.option("--steps", type=int, help="Gradient steps, in place of the model's own number.")
@click.option("--folds", type=int, help="Use CV+ in place of a calibration set.")
@click.option("--batch-size", type=int, help="Functions in each step.")
@options.level
@options.calibration
@options.settings
@options.config
@options.device
@options.as_json
def run(**given: Any) -> None:
    """Share out the runs, fit, calibrate and evaluate.

    Takes a built-in problem, a file of runs, a file of inputs and a file of outputs, a folder
    of tables or arrays, or a folder or a quoted pattern with a mesh file for each run. Writes
    model.zarr.zip, metrics.json, report.html and run.toml. If it is stopped, the same command
    resumes.
    """
    _do("run:run", given)


@main.command()
@click.argument("source", metavar="FILE")
@options.outputs_file
@options.out("DIR", "The folder for results.")
@options.key("--predictions", "The array with another model's predictions.")
@options.key("--spread", "The array with its own estimate of their errors.")
@options.key("--lower", "The array with its lower quantile.")
@options.key("--upper", "The array with its upper quantile.")
@options.outputs
@options.layout
@options.splitting
@options.level
@options.calibration
@options.settings
@options.config
@options.as_json
def wrap(**given: Any) -> None:
    """Calibrate another model's predictions.

    Takes predictions and the true outputs of runs that the model was not trained on. Writes what
    `run` writes; `predict` then takes new predictions.
    """
    _do("run:wrap", given)


@main.command()
@click.argument("file", type=options.PATH)
@options.outputs_file
@options.data_keys
def inspect(**given: Any) -> None:
    """Show how a FILE will be read, or describe a saved model."""
    _do("inspection:inspect", given)


@main.command()
@options.model_and_file
@options.outputs_file
@options.out("FILE", "For the bands: .csv, .xlsx, .parquet, .npz, .mat, .nc, .zarr or .vtu.")
@options.inputs
@options.layout
@options.weights
@options.level
@options.key("--mask", "The array that marks the values that will be observed.")
@options.clusters
@options.limit("--exceeds", "Also answer whether each output, or the one named, is above this.")
@options.limit("--falls-below", "Likewise, whether it is below this.")
def predict(**given: Any) -> None:
    """Write the bands of a saved MODEL for the inputs in FILE.

    FILE may be a folder or a quoted pattern of mesh files, after any table of their parameters.
    For several runs or times, NAME.vtu becomes the folder NAME.
    """
    _do("saved:predict", given)


@main.command()
@options.model_and_file
@options.outputs_file
@options.data_keys
@options.weights
@options.level
@click.option("--report", metavar="FILE", type=options.PATH, help="Also write an HTML report.")
@options.as_json
def evaluate(**given: Any) -> None:
    """Compare the bands of a saved MODEL with the runs in FILE."""
    _do("saved:evaluate", given)


@main.command()
@options.model_and_file
@options.outputs_file
@options.out("MODEL", "The file for the recalibrated model.")
@options.data_keys
@options.weights
@click.option("--shift-to", type=options.PATH, help="Inputs like those to come, to weight by.")
@options.calibration
@options.settings
def calibrate(**given: Any) -> None:
    """Calibrate a saved MODEL anew on those runs in FILE that it was not trained on."""
    _do("saved:calibrate", given)


@main.command()
@options.model_and_file
@options.outputs_file
@options.out("MODEL", "The file for the updated model, which may be MODEL itself.")
@options.data_keys
@click.option(
    "--alpha",
    type=float,
    help="The level of the bands given, fixed at the first update; else 0.05.",
)
@click.option("--rate", type=float, help="The step of the threshold after one run misses.")
@click.option(
    "--issued-by",
    metavar="MODEL",
    type=options.PATH,
    help="The earlier model that gave these runs their bands, if it has been updated since.",
)
def update(**given: Any) -> None:
    """Let a saved MODEL learn from the bands that it gave the runs in FILE."""
    _do("saved:update", given)


@main.command()
@click.argument("model", type=options.PATH)
@options.out("FILE", "For the graph: .onnx.")
@options.level
def export(**given: Any) -> None:
    """Write a saved MODEL as ONNX, with the outputs center, lower and upper."""
    _do("saved:export", given)


@main.command()
@options.question
@click.option("--output", metavar="NAME", help="The one output to answer for; by default all.")
@options.functional
@options.table_out
@options.data_keys
def sensitivity(**given: Any) -> None:
    """Say which parameters of a MODEL matter. FILE holds its runs."""
    _do("questions:sensitivity", given)


@main.command()
@options.question
@options.limit("--exceeds", "A run fails if any output, or the one named, is above this anywhere.")
@options.limit("--falls-below", "Likewise, if it is below this.")
@options.functional
@click.option("--delta", default=0.05, help="How often the interval may miss.")
@options.table_out
@options.data_keys
def failure(**given: Any) -> None:
    """Bound the probability of a failure, from a MODEL and the runs in FILE."""
    _do("questions:failure", given)


@main.command()
@options.question
@click.option(
    "--measured",
    metavar="FILE|NAME=VALUE",
    multiple=True,
    required=True,
    help="A table with columns of outputs and any coordinates, a .npy array like one run's "
    "outputs, or a value for each output.",
)
@click.option(
    "--noise",
    metavar="[NAME=]VALUE",
    multiple=True,
    required=True,
    callback=read_limits,
    help="The standard deviation of the measurement's errors.",
)
@click.option("--alpha", default=0.05, help="How often the set may miss.")
@options.table_out
@options.data_keys
def explain(**given: Any) -> None:
    """Find the inputs of a MODEL that explain a measurement. FILE holds its runs."""
    _do("questions:explain", given)


@main.command()
@options.question
@click.option("--count", default=10, help="How many runs to suggest.")
@click.option("--alpha", default=0.05, help="The level that bands will be asked for.")
@options.out("FILE", "For the table to fill in, with the runs so far: .csv.")
@options.data_keys
def suggest(**given: Any) -> None:
    """Suggest the runs to add to those in FILE, from which MODEL was made."""
    _do("questions:suggest", given)


@main.command()
@options.level
@options.guarantee
def plan(**given: Any) -> None:
    """Say how many calibration functions a level needs."""
    _do("plan:plan", given)


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--out", metavar="DIR", default="reproduction", type=options.PATH, help="For results."
)
@click.option("--quick", is_flag=True, help="Small sizes and few steps.")
@click.option("--again", is_flag=True, help="Rerun studies that have finished before.")
def reproduce(**given: Any) -> None:
    """Rerun the papers' studies, or those named, beside the published figures."""
    _do("reproduce:reproduce", given)


@main.command()
@click.argument("name", required=False)
def plugins(**given: Any) -> None:
    """List the installed plugins, or the settings of the one called NAME."""
    _do("plugins:plugins", given)
