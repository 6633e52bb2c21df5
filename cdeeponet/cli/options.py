"""Groups of options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cdeeponet.cli.config import read_config, read_settings
from cdeeponet.cli.limits import read_limits

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path)


def _all(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def key(name: str, help: str) -> Decorator:
    return click.option(name, metavar="KEY", help=help)


def _keys(name: str, help: str) -> Decorator:
    def split(_: Any, __: Any, given: tuple[str, ...]) -> list[str]:
        return [key for keys in given for key in keys.split(",")]

    return click.option(name, metavar="KEY[,KEY]", multiple=True, callback=split, help=help)


def limit(name: str, help: str) -> Decorator:
    return click.option(
        name, metavar="[NAME=]VALUE", multiple=True, callback=read_limits, help=help
    )


def out(metavar: str, help: str) -> Decorator:
    return click.option("--out", metavar=metavar, required=True, type=PATH, help=help)


device = click.option("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the metrics and no more.")
weights = key("--weights", "The array with each function's likelihood ratio, under a shift.")
clusters = key("--clusters", "The array with the run or site that functions share.")
outputs_file = click.argument("outputs_path", metavar="[FILE]", required=False, type=PATH)
model_and_file = _all(click.argument("model", type=PATH), click.argument("file", type=PATH), device)


def _sizes(_: Any, __: Any, text: str | None) -> tuple[float, ...] | None:
    try:
        return text and tuple(int(s) if s.strip().isdigit() else float(s) for s in text.split(","))  # type: ignore[return-value]
    except ValueError:
        raise click.BadParameter(f"{text!r} is no list of numbers such as 0.6,0.2,0.2.") from None


def _apart(part: str) -> Decorator:
    help = f"The {part} runs, if they come apart; twice for inputs and outputs."
    return click.option(
        f"--{part}", f"{part}_files", metavar="FILE", multiple=True, type=PATH, help=help
    )


inputs = _keys("--inputs", "The arrays or columns with the inputs.")
layout = _all(
    _keys("--coords", "The arrays, columns or files with the coordinates."),
    key("--cells", "The array or file with a row of node numbers for each cell of a mesh."),
    key("--groups", "The array with each function's regime, for a guarantee in each."),
    click.option("--part", help="train, calibration or test, of a file that is split already."),
    click.option("--runs-last/--runs-first", default=None, help="Which axis counts the runs."),
    click.option("--header/--no-header", default=None, help="Whether numbers head a table."),
    click.option("--decimal", metavar=",|.", help="For a table in which 1,234 is in doubt."),
    key("--ids", "The column with each run's id, on which two tables are joined."),
    _keys("--sheets", "The sheet of a workbook, or the inputs' and then the outputs'."),
)
outputs = _all(
    _keys("--outputs", "The arrays or columns with the outputs."),
    click.option("--channel-axis", type=int, help="The axis of the outputs' channels, or 0."),
    click.option("--times", metavar="all|last", help="Of mesh files with several; by default all."),
    key("--mask", "The array that marks observed outputs."),
    clusters,
    click.option(
        "--equal-inputs",
        metavar="replicates|ties",
        help="Whether they are runs of one design or independent draws; by default bands hold "
        "for both, but equal predictions are ties.",
    ),
)
evolution = _all(
    click.option(
        "--trajectories",
        is_flag=True,
        help="The runs evolve in time: --outputs are their states, and --inputs any parameters.",
    ),
    _keys("--driving", "Of trajectories: a signal that is known in advance."),
    click.option("--past", type=int, help="Of trajectories: how many states are given; else 1."),
    click.option("--window", type=int, help="Cut one long record into forecasts of this length."),
    click.option("--time-axis", type=int, help="Of trajectories, if it does not follow the runs'."),
)
data_keys = _all(inputs, outputs, layout, evolution)
splitting = _all(
    _apart("calibration"),
    _apart("test"),
    click.option(
        "--split",
        metavar="A,B[,C]",
        callback=_sizes,
        help="Shares or counts to train, calibrate and test; the last may be left out.",
    ),
    click.option("--in-order", is_flag=True, help="Train on the first runs and test on the last."),
    click.option("--seed", default=0),
)
settings = click.option(
    "--set",
    "settings",
    metavar="KIND.NAME=VALUE",
    multiple=True,
    callback=read_settings,
    help="A setting of the problem, model, head or score, such as model.width=128.",
)
config = click.option(
    "--config",
    type=PATH,
    is_eager=True,
    callback=read_config,
    help="A TOML file of options, such as the run.toml of an earlier run. Flags override it.",
)
level = _all(
    click.option("--alpha", default=0.05, help="How often the band may miss."),
    click.option("--delta", type=float, help="Keep the level with confidence 1 - DELTA."),
)
guarantee = click.option(
    "--guarantee",
    default="pointwise",
    help="pointwise, per-location, simultaneous, or a fraction of the points such as 0.9. On a "
    "mesh also area or volume, or a fraction of that such as area:0.9.",
)
calibration = _all(
    click.option("--score", help="By default the one that suits the head."),
    guarantee,
    click.option("--functional", help="max, min, mean, integral, or the key of weights to sum by."),
    limit("--lowest", "A bound that the output never goes below."),
    limit("--highest", "A bound that the output never goes above."),
)
question = _all(
    model_and_file,
    outputs_file,
    click.option(
        "--vary",
        metavar="NAME=HOW",
        multiple=True,
        help="How a parameter is drawn: LOW:HIGH, a number, categories such as steel,brass, "
        "normal(MEAN,SD), lognormal(MEAN,SD) of its logarithm, or loguniform(LOW,HIGH).",
    ),
    click.option("--candidates", metavar="FILE", type=PATH, help="Inputs, in place of --vary."),
    click.option("--plot", metavar="FILE", type=PATH, help="Also draw the answer, as .png."),
    click.option("--seed", default=0),
)
table_out = click.option("--out", metavar="FILE", type=PATH, help="Also write the answer, as .csv.")
functional = click.option(
    "--functional", help="max, min, mean or integral; by default the model's."
)
