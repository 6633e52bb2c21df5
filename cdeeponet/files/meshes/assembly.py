"""`read` for mesh files."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cdeeponet.data.dataset import OperatorData
from cdeeponet.data.labelled import Labelled
from cdeeponet.data.matching import folded, listed
from cdeeponet.data.meshes.layout import require_same_times, times_in_words
from cdeeponet.data.meshes.mesh import Mesh
from cdeeponet.data.names import Names
from cdeeponet.data.schema import Schema
from cdeeponet.data.stored import derived
from cdeeponet.errors import DataError, warn
from cdeeponet.files import notes
from cdeeponet.files.meshes.study import Study, causes
from cdeeponet.files.options import Options


def assemble(options: Options) -> OperatorData:
    """Runs whose files cannot be used are left out, with a warning that names them."""
    study = Study.of(options, with_outputs=True)
    data, schema = _data(study), options.schema
    unused, left_out = _unused(study), _left_out(study)
    lacks_some = left_out or (study.design and study.design.side.lacks_failed_runs())
    data.names = _names(study, data, tuple(unused), finished_only=bool(lacks_some))
    data = data.aligned_to(schema)
    data.notes = notes.of_schema(Schema.of(data))
    if study.design:
        data.notes["Paired"] = f"with {study.design.side.name} on {study.design.side.options.ids}"
    data.notes |= {role.capitalize(): key for role, key in study.label_keys.items()}
    if unused:
        data.notes["Not used"] = notes.with_reasons(unused)
    if left_out:
        data.notes["Left out"] = left_out
        warn(f"Left out {left_out}.")
    if missing := sum(header.missing for header in study.folder.headers.values()):
        warn(f"{missing} values of {data.names.outputs} in {study.source} are missing, and masked.")
    _warn_of_times(study)
    if unasked := {name: why for name, why in unused.items() if why}:
        warn(f"Not used: {notes.with_reasons(unasked)}.")
    return data


def read_query(options: Options) -> tuple[Any, Any, dict[str, Any]]:
    """The inputs, the coordinates and the labels in files that need hold no outputs."""
    study = Study.of(options, with_outputs=False)
    return study.offer(), study.space, study.labels()


def listing(options: Options) -> tuple[str, dict[str, str]]:
    """What the first file is called and what it holds, for people."""
    study = Study.of(options, with_outputs=False)
    example = study.example
    found = {"mesh": example.mesh}
    if len(example.times) > 1:
        found["times"] = times_in_words(np.array(example.times))
    found |= example.arrays
    files = f"The first of {len(study.paths)} runs in " if len(study.paths) > 1 else ""
    return f"{files}{study.source}", found


def _data(study: Study) -> OperatorData:
    folder, space, options, schema = study.folder, study.space, study.options, study.schema
    times = folder.first.times
    if schema:
        require_same_times(times, (schema.meshes or schema.grid).times)  # type: ignore[union-attr]
    inputs = schema.aligned_inputs(study.offer())[0] if schema else study.inputs()
    if inputs is None and isinstance(space, Mesh):
        runs = f"All {len(folder.headers)} runs in {study.source} have the same mesh"
        if len(folder.headers) == 1:
            runs = f"{study.source} holds one run that can be used"
        tables = "".join(f" Of {name}: {why}." for name, why in study.passed_over.items() if why)
        raise DataError(
            f"{runs}, and nothing says what went into them. Name input fields among "
            f"{listed(study.example.names, 40)} with inputs= or --inputs, or give a table of "
            f"parameters first.{tables}"
        )
    outputs = folder.outputs(len(space) if isinstance(space, Mesh) else space.size)
    has_gaps = any(header.missing for header in folder.headers.values())
    return OperatorData(
        inputs,
        space if times is None else (times, space),
        Labelled(outputs, ids=study.folder.ids),
        mask=derived(lambda part: ~np.isnan(part), [outputs]) if has_gaps else None,
        equal_inputs=options.equal_inputs or (schema.equal_inputs if schema else None),
        low_fidelity=options.low_fidelity,
        trains_only=study.marked_to_train(),
        **study.labels(),
    )


def _names(study: Study, data: OperatorData, unused: tuple[str, ...], finished_only: bool) -> Names:
    header, labels = study.folder.first, study.label_keys
    fields, named = header.widths, header.components
    channels = [own for key, width in fields for own in _channels(key, width, named.get(key, ()))]
    inputs = [*(study.design.keys if study.design else ()), *study.keys_in_files]
    return replace(
        Names(**labels),  # type: ignore[arg-type]
        inputs=study.schema.names.inputs if study.schema else tuple(inputs),
        outputs=",".join(key.rpartition("/")[2] for key, _ in fields),
        coords=("t", "x", "y", "z")[data.domain.times is None :][: data.domain.dimension],
        channels=tuple(channels) if len(channels) > 1 else (),
        ids=study.folder.ids.name,
        unused=unused,
        finished_only=finished_only,
        reading={
            "fields": fields,
            "components": tuple(named.items()),
            "times": study.options.times,
        },
    )


def _channels(key: str, width: int, components: tuple[str, ...]) -> list[str]:
    name = key.rpartition("/")[2]
    if width == 1:
        return [name]
    if components:
        return [own if own.startswith(name) else f"{name}_{own}" for own in components]
    return [f"{name}_{own}" for own in ("xyz"[:width] if width <= 3 else range(width))]


def _warn_of_times(study: Study) -> None:
    """Of runs that may have stopped early, and of inputs that may only start later."""
    headers = study.folder.headers
    if len(headers) < 2 or all(len(own.file_times) < 2 for own in headers.values()):
        return
    ends = {name: max(own.file_times, default=0.0) for name, own in headers.items()}
    ((usual, count),) = Counter(ends.values()).most_common(1)
    if 2 * count > len(ends) and (early := [name for name, end in ends.items() if end < usual]):
        warn(f"Most runs end at the time {usual:g}, but these end earlier: {listed(early, 20)}.")
    for key in study.keys_in_files:
        if (values := study.folder.numbers(key)) is not None and (values == values[0]).all():
            warn(f"{key} is the same in every run at the first time, which is when it is read.")


def _unused(study: Study) -> dict[str, str]:
    used = {folded(key.rpartition("/")[2]) for key in (*study.wanted.inputs, *study.wanted.outputs)}
    found = {name: "" for name in study.example.names if folded(name) not in used}
    if study.design and (study.design.keys or not study.options.inputs):
        found = {name: why for name, why in found.items() if not study.design.side.has(name)}
        found |= study.design.side.unused()
    return found | study.passed_over


def _left_out(study: Study) -> str:
    failures = dict(study.folder.failures)
    if study.design and study.lists_every_run:
        failures |= dict.fromkeys(study.design.without_a_file(), "it has no mesh file")
    count = f"{len(failures)} run{'s' * (len(failures) > 1)}"
    return f"{count}: {causes(failures)}" if failures else ""
