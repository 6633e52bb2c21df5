"""Groups of options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path)


def _all(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _key(name: str, help: str) -> Decorator:
    return click.option(name, metavar="KEY", help=help)


def _keys(name: str, help: str) -> Decorator:
    def split(_: Any, __: Any, given: tuple[str, ...]) -> list[str]:
        return [key for keys in given for key in keys.split(",")]

    return click.option(name, metavar="KEY[,KEY]", multiple=True, callback=split, help=help)


def out(metavar: str, help: str) -> Decorator:
    return click.option("--out", metavar=metavar, required=True, type=PATH, help=help)


device = click.option("--device", help="cpu, cuda or cuda:N; by default a GPU if there is one.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the metrics and no more.")
weights = _key("--weights", "The array with each function's likelihood ratio, under a shift.")
outputs_file = click.argument("outputs_path", metavar="[FILE]", required=False, type=PATH)
model_and_file = _all(click.argument("model", type=PATH), click.argument("file", type=PATH), device)

input_keys = _all(
    _keys("--inputs", "The array, or arrays, with the input functions."),
    _keys("--coords", "The array with the coordinates, or one for each axis."),
    _key("--groups", "The array with each function's regime, for a guarantee in each."),
)
data_keys = _all(
    input_keys,
    _key("--outputs", "The array with the output functions."),
    _key("--mask", "The array that marks observed outputs."),
    _key("--clusters", "The array with the run or site that functions share."),
)
level = _all(
    click.option("--alpha", default=0.05, help="How often the band may miss."),
    click.option("--delta", type=float, help="Keep the level with confidence 1 - DELTA."),
)
guarantee = click.option(
    "--guarantee",
    default="pointwise",
    help="pointwise, per-location, simultaneous, or a fraction of the points such as 0.9.",
)
calibration = _all(
    click.option("--score", help="By default the one that suits the head."),
    guarantee,
    click.option("--functional", help="max, min, mean, integral, or the key of weights to sum by."),
    click.option("--lowest", type=float, help="A bound that the output never goes below."),
    click.option("--highest", type=float, help="A bound that the output never goes above."),
)
