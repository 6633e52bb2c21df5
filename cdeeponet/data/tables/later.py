"""A later table as runs, in the way that a model's own table was."""

from collections.abc import Iterable
from math import prod
from typing import TYPE_CHECKING

from cdeeponet.data.tables.id_column import data_columns
from cdeeponet.data.tables.runs import Runs
from cdeeponet.data.tables.table import Table

if TYPE_CHECKING:
    from cdeeponet.data.schema import Schema


def runs_like(
    schema: "Schema", table: Table, ids: str | None = None, taken: Iterable[str] = ()
) -> Runs:
    """No column that the model uses, or that is `taken`, passes for an id."""

    def present(*names: str | None) -> list[str]:
        return [own for name in names if name and (own := table.finder.get(name))]

    names = schema.names
    outputs = present(*schema.outputs.columns, *names.channels, names.outputs)
    taken = [
        *taken,
        *outputs,
        *present(*schema.input_names, *names.inputs, names.groups, names.weights),
    ]
    if names.clusters != names.ids:
        taken += present(names.clusters)
    widths = sum(map(prod, schema.shapes.values())), prod(schema.output_shape)
    goes_by_position = not (table.headed and schema.inputs)
    if goes_by_position and len(data_columns(table)) in widths:
        taken = data_columns(table)
    if not table.headed:
        return Runs.of(table, ids, taken=taken)
    coords = present(*names.coords) if names.reading.get("long") else []
    return Runs.of(
        table, ids or next(iter(present(names.ids)), None), coords, taken, outputs or coords
    )
