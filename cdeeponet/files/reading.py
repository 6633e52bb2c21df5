"""`read`: from a file of simulator runs to `OperatorData`."""

from typing import Any

from cdeeponet.data.dataset import OperatorData
from cdeeponet.files.assembly import Assembly
from cdeeponet.files.contents import Keys
from cdeeponet.paths import PathLike


def read(
    path: PathLike | Any,
    outputs_path: PathLike | None = None,
    *,
    inputs: Keys = None,
    outputs: Keys = None,
    coords: Keys = None,
    mask: str | None = None,
    groups: str | None = None,
    clusters: str | None = None,
    equal_inputs: str | None = None,
    weights: str | None = None,
    part: str | None = None,
    channel_axis: int | None = None,
    runs_last: bool | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    low_fidelity: OperatorData | None = None,
) -> OperatorData:
    """Read runs from one file, or inputs from one and outputs from another.

    The options are needed only where the file is ambiguous, and the error then names them.

    Args:
        path: A file with a row for each function, or an `xarray.Dataset`.
        outputs_path: The file with the outputs, if that is another.
        inputs: The key of the inputs, or several keys.
        outputs: The key of the outputs, or one key for each channel.
        coords: The key of the coordinates, or one key for each axis.
        mask: The key of the flags that mark observed outputs; by default all that are not NaN.
        groups: The key of each function's group.
        clusters: The key of each function's cluster.
        equal_inputs: "replicates" or "ties", as for `OperatorData`.
        weights: The key of each function's weight.
        part: "train", "validation", "calibration" or "test", of a file that is split already.
        channel_axis: The axis of the outputs that holds channels, or 0 for none.
        runs_last: Whether the last axis counts the functions, and not the first.
        header: Whether a table's first row of numbers heads its columns.
        decimal: "," for a table in which 1,234 is less than two.
        low_fidelity: Cheaper runs, for the `multifidelity` model.
    """
    return Assembly(**locals()).data()
