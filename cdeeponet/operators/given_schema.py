"""Where the inputs are predictions of the outputs, they take the order of the outputs."""

from dataclasses import replace

from cdeeponet.data.matching import Finder, folded, listed, same_units
from cdeeponet.data.schema import Schema
from cdeeponet.errors import DataError


def with_predictions_as_inputs(schema: Schema) -> Schema:
    """Raises `DataError` for other units, and for columns whose names leave the order in doubt."""
    inputs, shapes, outputs = dict(schema.inputs), dict(schema.shapes), schema.outputs
    for key, own in schema.inputs.items():
        ours, theirs = own.units.get(""), outputs.units.get("")
        if not same_units(ours, theirs):
            raise DataError(f"The predictions are in {ours}, but the outputs in {theirs}.")
        if own.columns and (columns := _predicting(outputs.columns, own.columns)):
            inputs[key], shapes[key] = replace(own, columns=columns), schema.output_shape
        elif own.axes and not own.columns and len(own.axes) == len(outputs.axes):
            inputs[key], shapes[key] = replace(own, axes=outputs.axes), schema.output_shape
    return replace(schema, inputs=inputs, shapes=shapes)


def _predicting(outputs: tuple[str, ...], columns: tuple[str, ...]) -> tuple[str, ...]:
    """The column for each output: of its name, or with its name in it, as in stress_pred."""
    finder, free, found = Finder(columns), list(columns), {}
    for name in sorted(outputs, key=len, reverse=True):
        fitting = [own for own in free if folded(name) in folded(own)]
        fitting = [exact] if (exact := finder.get(name)) in free else fitting
        if len(fitting) == 1:
            found[name] = str(fitting[0])
            free.remove(found[name])
    if len(outputs) == len(columns) == len(found):
        return tuple(found[name] for name in outputs)
    if any(outputs.index(name) != columns.index(own) for name, own in found.items()):
        raise DataError(
            f"Cannot tell which of {listed(columns)} predicts which of {listed(outputs)}. Give "
            "them the same names."
        )
    return ()
