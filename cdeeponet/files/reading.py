"""`read`: from a file of simulator runs to `OperatorData`."""

from typing import TYPE_CHECKING, Any

from cdeeponet.data.dataset import OperatorData
from cdeeponet.files.assembly import assemble
from cdeeponet.files.options import Keys, Options
from cdeeponet.paths import PathLike

if TYPE_CHECKING:
    from cdeeponet.conformal.calibrated import Calibrated


def read(
    path: PathLike | Any,
    outputs_path: PathLike | Any = None,
    *,
    inputs: Keys = None,
    outputs: Keys = None,
    coords: Keys = None,
    cells: str | None = None,
    times: str | None = None,
    mask: str | None = None,
    ids: str | None = None,
    groups: str | None = None,
    clusters: str | None = None,
    equal_inputs: str | None = None,
    weights: str | None = None,
    part: str | None = None,
    sheets: Keys = None,
    channel_axis: int | None = None,
    runs_last: bool | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    trajectories: bool = False,
    driving: Keys = None,
    past: int | None = None,
    window: int | None = None,
    time_axis: int | None = None,
    low_fidelity: OperatorData | None = None,
    like: "Calibrated | None" = None,
) -> OperatorData:
    """Read runs from one file, or inputs from one and outputs from another.

    The options are needed only where the file is ambiguous, and the error then names them.
    The result's `notes` say what each column or array was used for. Runs that failed, or that have
    no partner, are left out with a warning.

    Args:
        path: A file, a data frame or an `xarray.Dataset`; a folder of tables or of arrays; or a
            folder or a pattern with a mesh file for each run.
        outputs_path: Likewise for the outputs, if they come apart.
        inputs: The key of the inputs, or several. In a table, a key is a header or the stem of
            numbered headers, as `u` is of u1, u2, … In a mesh file it is the name of a field.
        outputs: The key of the outputs, or one key for each channel.
        coords: The key of the coordinates, or one key for each axis; or a file that has them.
        cells: The key of the table of a mesh's cells, or a file that has it.
        times: For mesh files with several times: "all", which is the default, or "last".
        mask: The key of the flags that mark observed outputs; by default all that are not NaN.
        ids: The key of each run's id, on which two tables are joined.
        groups: The key of each function's group.
        clusters: The key of each function's cluster.
        equal_inputs: "replicates" or "ties", as for `OperatorData`.
        weights: The key of each function's weight.
        part: "train", "validation", "calibration" or "test", of a file that is split already.
        sheets: The sheet of a workbook, or that of the inputs and that of the outputs.
        channel_axis: The axis of the outputs that holds channels, or 0 for none. For a table, 1
            makes each column an output of its own, and 0 makes them one function.
        runs_last: Whether the last axis counts the functions, and not the first.
        header: Whether a table's first row of numbers heads its columns.
        decimal: "," for a table in which 1,234 is less than two, and "." for one in which it
            is above a thousand.
        trajectories: Whether the runs evolve in time. `outputs` are then the states, `inputs` any
            parameters, and `coords` the times and any axes. The next four imply it.
        driving: The keys of a signal that drives them.
        past: As for `cd.trajectories`.
        window: As for `cd.trajectories`.
        time_axis: Of an array whose axes have no names, if it does not follow that of the runs.
        low_fidelity: Cheaper runs, for the `multifidelity` model.
        like: A calibrated model, to read the file as that model's own was read. The command
            line always does so.
    """
    options = {name: value for name, value in locals().items() if name != "like"}
    return assemble(Options(**options, schema=like.scorer.schema if like else None))
