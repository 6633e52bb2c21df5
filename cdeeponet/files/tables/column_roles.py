"""Which columns of a table are the inputs, and which the outputs."""

from collections.abc import Callable, Collection
from functools import cached_property

from cdeeponet.data.matching import folded, listed, series_among
from cdeeponet.data.tables import selection
from cdeeponet.data.tables.functions import series_of
from cdeeponet.data.tables.runs import Runs
from cdeeponet.errors import DataError, warn
from cdeeponet.files import roles
from cdeeponet.files.tables.keys import Groups, NamedColumns, flat
from cdeeponet.files.tables.status import status_in

_LONGEST_LIST_OF_PARAMETERS = 8
"""More numbered columns than this are an input function of their own."""


class ColumnRoles:
    """Those that are named, and otherwise all that can serve."""

    def __init__(self, runs: Runs, named: NamedColumns) -> None:
        self.runs, self.named, self.schema = runs, named, named.options.schema
        self.holds_both = len(named.plays) == 2
        others = (name for name in runs.table.columns if name not in named.data)
        self.status = {name: own for name in others if (own := status_in(runs.table, name))}
        self.passed_over = {name: own.remark for name, own in self.status.items()}
        """Why some columns are not to be used."""

    @cached_property
    def outputs(self) -> list[str]:
        if found := flat(self.named.outputs) or self._outputs_of_the_model():
            return found
        found = self._free(selection.why_no_output, [*self.named.labels, *self.named.data])
        if self.holds_both and self.schema:
            found = [name for name in found if not self.is_input_of_the_model(name)]
        elif self.holds_both:
            found = self._outputs_beside_inputs(found)
        if not found:
            raise self._ambiguous("outputs")
        return found

    @cached_property
    def inputs(self) -> Groups:
        """One matrix, unless there are functions among them."""
        if self.named.inputs:
            return self.named.inputs
        free = self._free_inputs()
        series = series_of(free) if self.holds_both else {}
        functions = {name: [name] for name in free if name in self.runs.varying}
        functions |= {k: own for k, own in series.items() if len(own) > _LONGEST_LIST_OF_PARAMETERS}
        if functions:
            within = set(flat(functions))
            return functions | {name: [name] for name in free if name not in within}
        stems = [
            stem for stem, own in series_among(free).items() if own == free and self.holds_both
        ]
        return {stems[0] if stems else self.named.whole: free}

    def is_input_of_the_model(self, name: str) -> bool:
        return bool(self.schema and self.schema.input_finder.get(name))

    def why_unused(self, name: str) -> str:
        """Empty where the user, or the model, has chosen other columns."""
        options, plays = self.named.options, self.named.plays
        if name in self.runs.id_columns:
            return ""
        if name in self.status:
            return self.status[name].remark
        if self.schema or all(getattr(options, role) for role in plays):
            return ""
        why_not = selection.why_no_input if "inputs" in plays else selection.why_no_output
        if self.holds_both and options.inputs:
            why_not = selection.why_no_output
        reason = self.passed_over.get(name) or why_not(self.runs, name)
        return reason or "beside the numbered outputs"

    def _free(
        self, why_not: Callable[[Runs, str], str | None], taken: Collection[str]
    ) -> list[str]:
        """The columns that can serve, and have no use yet."""
        taken = {*taken, *self.named.mask, *self.passed_over}
        return [
            name for name in self.runs.names if name not in taken and not why_not(self.runs, name)
        ]

    def _free_inputs(self) -> list[str]:
        """A column of groups is a parameter too, unless it stands beside a function."""
        outputs = self.outputs if self.holds_both else []
        free = self._free(selection.why_no_input, outputs)
        groups = self.named.present(self.named.options.groups)
        if self.holds_both and series_of(free):
            groups = []
        free = [name for name in free if name in groups or name not in self.named.labels]
        if not free:
            raise self._ambiguous("inputs")
        places = {name: place for place, name in enumerate(self.runs.names)}
        start = min((places[name] for name in outputs), default=len(places))
        if places[free[0]] < start and (later := [name for name in free if places[name] > start]):
            warn(
                f"Taken as inputs, although they stand after the outputs: {listed(later)}. If they "
                "are results too, name the inputs with inputs= or --inputs."
            )
        return free

    def _outputs_of_the_model(self) -> list[str]:
        if not (schema := self.schema):
            return []
        for keys in (schema.outputs.columns, schema.names.channels, [schema.names.outputs]):
            if keys and all(map(self.named.has, keys)):
                return flat(self.named.groups(keys))
        return []

    def _outputs_beside_inputs(self, free: list[str]) -> list[str]:
        """In a table that holds both. Empty where more than one reading fits."""
        if self.runs.pivot is not None:
            if (pair := roles.pair_among(free)) and not self.named.inputs:
                return [name for name in free if name != pair[0]]
            return free if len(free) < len(self.runs.names) else []
        if self.named.inputs:
            functions = list(series_of(free).values())
            return functions[0] if len(functions) == 1 else free
        found, beyond = _outputs_by_their_names(free)
        self.passed_over |= dict.fromkeys(beyond, "it stands after the outputs, and may be one")
        return found

    def _ambiguous(self, role: str) -> DataError:
        table = self.runs.table
        if not table.headed and self.holds_both:
            return DataError(
                f"{table.source} has no header. Give two files: the inputs, then the outputs."
            )
        return DataError(
            f"Cannot tell which columns of {table.source} hold the {role}. It has "
            f"{listed(list(table.columns), 40)}. Name them with inputs= and outputs= in Python, or "
            "--inputs and --outputs on the command line."
        )


def _outputs_by_their_names(free: list[str]) -> tuple[list[str], list[str]]:
    """u1, u2, … or the like, and the columns beyond them, which may be further results."""
    series = series_among(free)
    within = set(flat(series))
    groups = series | {name: [name] for name in free if name not in within}
    pair = roles.pair_among(groups)
    if pair and len(groups[pair[0]]) > 1:
        found = groups[pair[1]]
    else:
        found = next(
            (series[stem] for stem in series_of(free) if folded(stem) in roles.OUTPUTS), []
        )
    if not found or free[: len(found)] == found:
        return found, []
    inputs = groups[pair[0]] if pair else []
    return found, [name for name in free[free.index(found[-1]) + 1 :] if name not in inputs]
