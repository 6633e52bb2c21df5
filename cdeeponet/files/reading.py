"""`read`: from a file of simulator runs to `OperatorData`."""

from cdeeponet.data.dataset import Names, OperatorData
from cdeeponet.data.domain import Coords
from cdeeponet.errors import DataError
from cdeeponet.files.contents import Contents, Keys
from cdeeponet.files.paths import PathLike


def read(
    path: PathLike,
    outputs_path: PathLike | None = None,
    *,
    inputs: Keys = None,
    outputs: str | None = None,
    coords: Keys = None,
    mask: str | None = None,
    groups: str | None = None,
    clusters: str | None = None,
    weights: str | None = None,
    low_fidelity: OperatorData | None = None,
) -> OperatorData:
    """Read runs from one file, or inputs from one and outputs from another.

    Keys are needed only where the file is ambiguous.

    Args:
        path: A file with a row for each function.
        outputs_path: The file with the outputs, if that is another.
        inputs: The key of the inputs, or several keys.
        outputs: The key of the outputs.
        coords: The key of the coordinates, or one key for each axis of a grid.
        mask: The key of the flags that mark observed outputs.
        groups, clusters, weights: The keys of these parts of `OperatorData`.
        low_fidelity: Cheaper runs, for the `multifidelity` model.
    """
    source = Contents(path)
    target = source if outputs_path is None else Contents(outputs_path)
    labels = {"groups": groups, "clusters": clusters, "weights": weights}
    return assemble(source, target, inputs, outputs, coords, mask, low_fidelity, None, **labels)


def assemble(
    source: Contents,
    target: Contents,
    inputs: Keys,
    outputs: str | None,
    coords: Keys,
    mask: str | None,
    low_fidelity: OperatorData | None = None,
    grid: Coords = None,
    **labels: str | None,
) -> OperatorData:
    """`grid` stands in for coordinates that the file lacks."""
    if target is source:
        input_keys, output_key = source.pair(source.keys(inputs), source.keys(outputs))
        if output_key in input_keys:
            raise DataError(f"{output_key!r} is given as both the inputs and the outputs.")
    else:
        input_keys = source.keys(inputs or source.only("inputs"))
        output_key = target.spelled(outputs or target.only("outputs"))
    values = target[output_key]
    coord_keys = target.keys(coords) or target.find_coords(
        values.shape[1:], {*input_keys, output_key}
    )
    mask_keys = target.keys(mask) or target.called("mask")
    try:
        data = OperatorData(
            source.inputs(input_keys),
            target.coords(coord_keys) if coord_keys else grid,
            values,
            mask=target[mask_keys[0]] if mask_keys else None,
            low_fidelity=low_fidelity,
            **{name: target[key] for name, key in labels.items() if key},
        )
    except DataError as error:
        roles = f"inputs {', '.join(input_keys)}; outputs {output_key}"
        raise DataError(f"{target.path} ({roles}): {error}") from None
    data.names = Names(input_keys, output_key, coord_keys, **labels)
    return data
